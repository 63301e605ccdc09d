"""One family's recent results."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from bot.gate.verdict import Outcome
from bot.policy.cell import Cell
from bot.policy.refs import version_order
from bot.retries.report import BreakGroup, group_breaks, shared_notes
from bot.status.board import Board
from bot.status.summary import Obstacle

MAX_FAULTS = 10


@dataclass(frozen=True)
class FamilyView:
    results: dict[str, dict[date, tuple[Outcome, int | None]]]
    """For each cell and night, the latest outcome and its run."""
    outcomes: Counter[str]
    faults: list[tuple[Obstacle, int]]
    to_retry: list[int]
    """The runs with a failure of it that advises a retry, newest first."""
    breaks: list[BreakGroup]

    @property
    def notes_on_breaks(self) -> list[str]:
        return shared_notes(self.breaks)


def family_view(board: Board, family: str) -> FamilyView:
    results: dict[Cell, dict[date, tuple[Outcome, int | None]]] = {}
    outcomes: Counter[str] = Counter()
    faults: Counter[tuple[str, str | None]] = Counter()
    latest: dict[tuple[str, str | None], Obstacle] = {}
    to_retry: dict[int, None] = {}
    for build in board.gating:
        for result in build.cells:
            if outcome := result.outcomes.get(family):
                row = results.setdefault(result.cell, {})
                row.setdefault(build.night, (outcome, build.run_id))
                outcomes[outcome] += 1
            for each in result.obstacles:
                if each.cause == family:
                    faults[each.message, each.label] += 1
                    latest.setdefault((each.message, each.label), each)
                    if each.retryable and build.run_id:
                        to_retry[build.run_id] = None
    rows = {_row_label(cell): row for cell, row in results.items()}
    return FamilyView(
        {label: rows[label] for label in sorted(rows, key=version_order)},
        outcomes,
        [(latest[key], cells) for key, cells in faults.most_common(MAX_FAULTS)],
        list(to_retry),
        group_breaks(each for each in board.broken if each.family == family),
    )


def _row_label(cell: Cell) -> str:
    """`Cell.label` with the ref before the Python, since the rows are grouped by ref."""
    python, ref, *axes = cell.key
    return " ".join([cell.platform, ref, f"py{python}", *axes])
