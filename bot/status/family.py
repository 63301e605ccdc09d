"""One family's recent results, and what was released for it."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from bot.gate.verdict import Outcome
from bot.policy.cell import Cell
from bot.policy.refs import version_order
from bot.releases.model import Promotion
from bot.status.board import Board
from bot.status.summary import Obstacle

MAX_FAULTS = 10
MAX_RELEASES = 6


@dataclass(frozen=True)
class FamilyView:
    results: dict[str, dict[date, tuple[Outcome, int | None]]]
    """For each cell and night, the latest outcome and its run."""
    outcomes: Counter[str]
    faults: list[tuple[Obstacle, int]]
    releases: list[Promotion]
    """The latest that hold the family."""


def family_view(board: Board, family: str) -> FamilyView:
    results: dict[Cell, dict[date, tuple[Outcome, int | None]]] = {}
    outcomes: Counter[str] = Counter()
    faults: Counter[tuple[str, str | None]] = Counter()
    latest: dict[tuple[str, str | None], Obstacle] = {}
    holding = set()
    for build in board.gating:
        for result in build.cells:
            if outcome := result.outcomes.get(family):
                row = results.setdefault(result.cell, {})
                row.setdefault(build.night, (outcome, build.run_id))
                outcomes[outcome] += 1
                holding.add((build.id, result.cell.key))
            for each in result.obstacles:
                if each.cause == family:
                    faults[each.message, each.label] += 1
                    latest.setdefault((each.message, each.label), each)
    releases = [
        each
        for each in board.promotions
        if each.state == "released" and not each.yanked
        if any((each.build_id, cell.key) in holding for cell in each.cells)
    ]
    rows = {_row_label(cell): row for cell, row in results.items()}
    return FamilyView(
        {label: rows[label] for label in sorted(rows, key=version_order)},
        outcomes,
        [(latest[key], cells) for key, cells in faults.most_common(MAX_FAULTS)],
        releases[:MAX_RELEASES],
    )


def _row_label(cell: Cell) -> str:
    """`Cell.label` with the ref before the Python, since the rows are grouped by ref."""
    python, ref, *axes = cell.key
    return " ".join([cell.platform, ref, f"py{python}", *axes])
