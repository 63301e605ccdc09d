"""Counts a night's cells. Every figure that is shown for a night comes from `count_cells`.

Views that counted for themselves would disagree when a cell is built twice.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.releases.model import Promotion
from bot.status.summary import THE_BUILD, THE_RUN, BuildSummary, CellSummary

Fate = Literal[
    "shipped", "shadow", "yanked", "waiting", "blocked", "in_blocked_run", "running", "without_run"
]
CellKey = tuple[object, ...]


class CountedCell(NamedTuple):
    """One cell in a night's totals, with the build whose result is counted for it."""

    cell: Cell
    build: BuildSummary
    result: CellSummary | None
    """None until the build has a verdict on the cell."""
    promotion: Promotion | None
    fate: Fate


def cell_key(policy: Policy, workflow: str, cell: Cell) -> CellKey:
    """Return a key that identifies the same cell in different builds.

    If the workflow has only one platform, the key omits it, since the policy may change it.
    """
    known = policy.workflows.get(workflow)
    spans = known is None or len(known.platforms) > 1
    return workflow, cell.platform if spans else "", cell.python, cell.ref, cell.axes


def count_cells(
    policy: Policy, builds: Iterable[BuildSummary], promotions: Mapping[str, Sequence[Promotion]]
) -> list[CountedCell]:
    """List each cell of a night once, with its latest build that shipped or else its latest build.

    `builds` are the night's builds, and `promotions` are keyed by build id. Both come newest first.
    """
    counted: dict[CellKey, CountedCell] = {}
    for build in builds:
        results = {result.cell: result for result in build.cells}
        promoted = {cell: p for p in promotions.get(build.id, ())[::-1] for cell in p.cells}
        for cell in {**dict.fromkeys(build.planned), **results, **promoted}:
            result, promotion = results.get(cell), promoted.get(cell)
            fate = _fate(build, result, promotion)
            later = counted.get(key := cell_key(policy, build.workflow, cell))
            if later is None or fate == "shipped" != later.fate:
                counted[key] = CountedCell(cell, build, result, promotion, fate)
    return list(counted.values())


def _fate(build: BuildSummary, result: CellSummary | None, promotion: Promotion | None) -> Fate:
    if promotion and promotion.yanked:
        return "yanked"
    if promotion and promotion.state in ("released", "shadow"):
        return "shipped" if promotion.state == "released" else "shadow"
    if result is None:
        return "without_run" if build.error else "running"
    if result.may_ship:
        return "waiting"
    if result.state == "passed" and build.verdict == "blocked":
        return "in_blocked_run"
    return "blocked" if result.state == "blocked" else "running"


def worst_causes(results: Iterable[CellSummary]) -> list[tuple[str, int]]:
    """List the causes that block the most cells, each with its number of cells.

    The list ends at the first cause that is a family. If none is, it has only the top cause.
    """
    causes = Counter(obstacle.cause for result in results for obstacle in result.obstacles)
    ranked = sorted(causes.items(), key=lambda item: (-item[1], item[0]))
    families = (n for n, (cause, _) in enumerate(ranked) if cause not in (THE_BUILD, THE_RUN))
    return ranked[: next(families, 0) + 1]
