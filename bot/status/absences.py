"""Explains, for the install page, why a channel has no release for the user's GPU."""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

from bot.policy.cell import Cell
from bot.policy.plan import excluded_families
from bot.status.board import Board
from bot.status.offers import Choice, Offers, newest_ref_first
from bot.status.summary import THE_BUILD, BuildSummary, CellSummary

_BY_OUTCOME = {
    None: "The latest run did not build for it.",
    "failed": "Its tests failed.",
    "pending": "It is being built or tested.",
    "missing": "Its tests gave no result.",
    "untested": "It was not tested.",
    "passed": "Its tests passed, but other failures block the release.",
    "bypassed": "It is bypassed, so it needs no tests, but other failures block the release.",
}


class Absence(NamedTuple):
    """A reason why a family has no release, with the run or the receipt that shows it."""

    reason: str
    run_id: int | None = None
    night: date | None = None
    receipt: str = ""


def recent_cells(board: Board) -> dict[Cell, tuple[BuildSummary, CellSummary | None]]:
    """Map each recent cell of a channel to its latest judged build and that build's result.

    A cell that has no verdict yet maps to its running build and None.
    """
    running = {c: (b, None) for b in board.in_flight for c in (*b.planned, *b.built)}
    return running | {r.cell: (b, r) for b, r in reversed(board.decided.values())}


def absences(offers: Offers, board: Board, choice: Choice) -> dict[str, dict[Absence, list[Cell]]]:
    """Explain the missing releases for the GPU and filters selected in the install form.

    For each family of that GPU, map each reason to the cells that lack a release because of it.
    """
    families = choice.families(board.policy) & {*(board.channel.families or board.policy.families)}
    return {family: _of_family(offers, board, choice, family) for family in sorted(families)}


def _of_family(
    offers: Offers, board: Board, choice: Choice, family: str
) -> dict[Absence, list[Cell]]:
    policy, channel, recent = board.policy, board.channel, recent_cells(board)
    offered = offers.released if channel.release else offers.known_good
    platforms = policy.families[family].runners
    cells = newest_ref_first(filter(choice.fits, {*recent, *offers.yanked, *offers.cells(choice)}))
    found: dict[Absence, list[Cell]] = defaultdict(list)
    for cell in (cell for cell in cells if family not in offered.get(cell, ())):
        if yanked := offers.yanked.get(cell, {}).get(family):
            found[Absence("Its release was yanked.", receipt=yanked.id)].append(cell)
        elif cell.platform not in platforms:
            found[Absence(f"It is never built for {cell.platform}.")] = []
        elif family in excluded_families(policy, cell):
            found[Absence("The policy excludes it.")].append(cell)
        elif cell in recent:
            build, result = recent[cell]
            found[Absence(_reason(build, result, family), build.run_id, build.night)].append(cell)
        else:
            found[_no_run(board)].append(cell)
    if cells:
        return found
    if (platform := choice.values.get("platform")) and platform not in platforms:
        return {Absence(f"It is never built for {platform}."): []}
    return {_no_run(board): []}


def _reason(build: BuildSummary, result: CellSummary | None, family: str) -> str:
    if result is None:
        return _BY_OUTCOME["pending"]
    if any(obstacle.cause == THE_BUILD for obstacle in result.obstacles):
        return "The build failed."
    is_blocked = result.state == "blocked" or (build.verdict == "blocked" and not result.may_ship)
    if family in result.outcomes and not is_blocked:
        return "Nothing failed, but the build has not been released."
    return _BY_OUTCOME[result.outcomes.get(family)]


def _no_run(board: Board) -> Absence:
    if source := board.channel.takes_from:
        return Absence(f"This channel has taken no such release from {source}.")
    return Absence("No recent run of this channel has built it.")
