"""The heat map: how many of each night's cells passed, by platform and family."""

from collections import Counter, defaultdict
from datetime import date

from bot.policy.refs import version_order
from bot.status.board import Board

WHOLE_CELLS = ""
"""The placeholder family name of the heat map's row that counts whole cells of a platform."""

Row = dict[date, Counter[str]]
"""A heat map row: for each night, the number of cells by outcome. Bypassed ones are left out."""


def heat_map(board: Board) -> list[tuple[str, str, Row]]:
    """Return the heat map as (platform, family, row). An always bypassed family's row is empty."""
    rows: dict[tuple[str, str], Row] = defaultdict(lambda: defaultdict(Counter))
    for night in board.nights:
        for cell, _, result, _, fate in board.cells_of(night):
            unjudged = {"running": "pending", "without_run": "missing"}.get(fate, "passed")
            rows[cell.platform, WHOLE_CELLS][night][result.state if result else unjudged] += 1
            for family, outcome in result.outcomes.items() if result else ():
                row = rows[cell.platform, family]
                if outcome != "bypassed":
                    row[night][outcome] += 1
    return [(*key, rows[key]) for key in sorted(rows, key=lambda k: (k[0], version_order(k[1])))]


def level(square: Counter[str]) -> str:
    """Choose the colour level of a heat map square, by the share of its cells that passed."""
    passed, total = square["passed"], square.total()
    if passed + square["pending"] == total:
        return "all" if passed == total else "open"
    if square["missing"] + square["untested"] == total:
        return "untried"
    return "most" if 2 * passed >= total else "few" if passed else "none"
