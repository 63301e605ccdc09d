from dataclasses import replace
from datetime import date, timedelta

import pytest

from bot.policy.cell import Cell
from bot.releases.model import Decision
from bot.status.night import headlines
from tests.status.test_board import CELL, FAILED, NOON, board_of, promotion
from tests.support.recorded import BY_CELL, builds_of, cell

GREEN = cell() + cell(python="3.12")
MIXED = cell() + cell(python="3.12", gfx1151="failure")
BOTH = (CELL, Cell("linux", "3.12", "release/2.14"))
YANK = Decision(actor="ada", reason="Bad.", at=NOON)


def said(board, now=NOON, until=None):
    return [sentence for _, sentence in headlines(board, now, until)]


@pytest.mark.parametrize(
    ("rows", "promotions", "expected"),
    [
        (FAILED, [], "shipped nothing: all its 2 cells are blocked"),
        (MIXED, [promotion(1, "released")], "shipped 1 of its 2 cells: 1 is blocked"),
        (GREEN, [promotion(1, "released").replace(cells=BOTH)], "shipped all its 2 cells"),
        (
            MIXED,
            [promotion(1, "held")],
            "shipped nothing: of its 2 cells, 1 passed and is not released and 1 is blocked",
        ),
        (
            MIXED,
            [promotion(1, "released", YANK)],
            "shipped nothing: of its 2 cells, 1 was yanked and 1 is blocked",
        ),
        (
            MIXED,
            [promotion(1, "shadow")],
            "shipped nothing: of its 2 cells, 1 would have shipped and 1 is blocked",
        ),
        (
            MIXED + cell(run=2, gfx1151="failure") + cell(run=2, python="3.12", gfx94X="failure"),
            [promotion(1, "released")],
            "shipped 1 of its 2 cells: 1 is blocked",
        ),
    ],
)
def test_a_sentence_says_how_much_of_last_night_shipped(rows, promotions, expected):
    assert said(board_of(builds_of(rows), *promotions)) == [f"Last night (2026-08-14) {expected}."]


def test_a_late_release_counts_for_the_night_of_its_build():
    failed = FAILED.replace("2026-08-14,1", "2026-08-15,2")
    late = promotion(1, "released").replace(created_at=NOON + timedelta(days=1))

    assert said(board_of(builds_of(MIXED + failed), late), late.created_at) == [
        "Last night (2026-08-15) shipped nothing: all its 2 cells are blocked."
    ]


def test_while_a_night_runs_the_one_before_is_told_too():
    running = cell("2026-08-15", 2, gfx1151="in_progress")
    board = board_of(builds_of(MIXED + running), promotion(1, "released"))

    assert said(board, NOON + timedelta(days=1)) == [
        "Last night (2026-08-15) has shipped nothing so far: all its 2 cells are still running.",
        "The night of 2026-08-14 shipped 1 of its 2 cells: 1 is blocked.",
    ]


def test_an_older_night_is_not_called_last_night():
    board = board_of(builds_of(FAILED))

    [stale], [past] = said(board, NOON + timedelta(days=1)), said(board, until=date(2026, 8, 16))

    assert stale.startswith("Nothing was built last night, or for 34 h. The night of 2026-08-14 ")
    assert past.startswith("No build started on 2026-08-16. The night of 2026-08-14 ")


def test_a_cell_that_passed_is_blocked_with_its_run():
    whole = BY_CELL.replace('scope = "cell"', "")

    assert said(board_of(builds_of(MIXED, whole)))[0].endswith("all its 2 cells are blocked.")


def test_a_channel_without_a_store_only_passes():
    board = board_of(builds_of(MIXED))
    policy = board.policy.replace(channels={"fanout": board.channel.replace(release=None)})

    assert "passed 1 of its 2 cells" in said(replace(board, policy=policy))[0]
