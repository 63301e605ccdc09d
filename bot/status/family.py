"""One family's results in a channel's recent nights."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date

from bot.gate.verdict import Outcome
from bot.policy.refs import version_order
from bot.retries.report import BreakGroup, group_breaks
from bot.status.board import Board
from bot.status.night import CellKey
from bot.status.summary import THE_BUILD, Obstacle

MAX_FAULTS = 10


@dataclass(frozen=True)
class FamilyView:
    results: dict[str, dict[date, tuple[Outcome, int | None]]]
    """The family's outcome and the run's id, by cell label and night."""
    outcomes: Counter[str]
    faults: list[tuple[str, Obstacle, int, date]]
    """The commonest failures, each as (message, example, number of cells, latest night)."""
    breaks: list[BreakGroup]


def family_view(board: Board, family: str) -> FamilyView:
    """Collect a family's outcomes and failures, counting each cell once a night."""
    rows: dict[str, dict[date, tuple[Outcome, int | None]]] = defaultdict(dict)
    for night in board.nights:
        for cell, build, result, _, _ in board.cells_of(night):
            if result and family in result.outcomes:
                python, ref, *axes = cell.key
                label = " ".join([cell.platform, ref, f"py{python}", *axes])
                rows[label][night] = result.outcomes[family], build.run_id
    return FamilyView(
        {label: rows[label] for label in sorted(rows, key=version_order)},
        Counter(outcome for row in rows.values() for outcome, _ in row.values()),
        _faults(board, family),
        group_breaks(target for target in board.broken if target.family == family),
    )


def _faults(board: Board, family: str) -> list[tuple[str, Obstacle, int, date]]:
    """List a family's commonest failures, including those in cells that another build shipped."""
    latest: dict[tuple[date, CellKey], Obstacle] = {}
    for build in board.gating:
        for result in build.cells:
            outcome = result.outcomes.get(family)
            for obstacle in result.obstacles:
                if obstacle.cause == family or (obstacle.cause, outcome) == (THE_BUILD, "missing"):
                    latest.setdefault((build.night, board.key(build, result.cell)), obstacle)
    faults: dict[tuple[str, str | None], list[tuple[Obstacle, date]]] = defaultdict(list)
    for (night, _), obstacle in latest.items():
        faults[obstacle.message, obstacle.label].append((obstacle, night))
    commonest = sorted(faults.items(), key=lambda item: -len(item[1]))[:MAX_FAULTS]
    return [(message, same[0][0], len(same), same[0][1]) for (message, _), same in commonest]
