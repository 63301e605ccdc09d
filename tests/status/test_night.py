import random
from dataclasses import replace
from datetime import date, timedelta

import pytest

from bot.policy.cell import Cell
from bot.releases.model import Decision
from bot.status.family import family_view
from bot.status.headline import headlines
from bot.status.heat import WHOLE_CELLS
from bot.status.public_json import channel_json
from tests.status.test_board import CELL, FAILED, NOON, board_of, heat_rows, promotion
from tests.support.recorded import BY_CELL, builds_of, cell

GREEN = cell() + cell(python="3.12")
MIXED = cell() + cell(python="3.12", gfx1151="failure")
BOTH = (CELL, Cell("linux", "3.12", "release/2.14"))
YANK = Decision(actor="ada", reason="Bad.", at=NOON)


def said(board, now=NOON, until=None):
    return [headline.sentence for headline in headlines(board, now, until)]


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
            "shipped 1 of its 2 cells: 1 is blocked. Of those that shipped, a later build blocks 1",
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


def test_the_previous_night_is_shown_too_while_last_night_still_runs():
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


def test_a_cell_that_passed_in_a_blocked_run_is_counted_apart():
    whole = BY_CELL.replace('scope = "cell"', "")

    assert said(board_of(builds_of(MIXED, whole)))[0].endswith(
        "of its 2 cells, 1 is blocked and 1 passed in a blocked run."
    )


def test_a_channel_without_a_release_store_says_passed_instead_of_shipped():
    board = board_of(builds_of(MIXED))
    policy = board.policy.replace(channels={"fanout": board.channel.replace(release=None)})

    assert "passed 1 of its 2 cells" in said(replace(board, policy=policy))[0]


@pytest.mark.parametrize("seed", range(10))
def test_every_view_counts_a_cell_once_however_often_it_was_built(seed):
    chance = random.Random(seed)
    ends = [[chance.choice(["success", "failure"]) for _ in BOTH] for _ in range(3)]
    rows = "".join(
        cell(run=run, python=built.python, gfx1151=end)
        for run, pair in enumerate(ends, 1)
        for built, end in zip(BOTH, pair, strict=True)
    )
    released = [
        promotion(run, "released").replace(cells=(built,))
        for run, pair in enumerate(ends, 1)
        for built, end in zip(BOTH, pair, strict=True)
        if end == "success"
    ]
    board, shipped = board_of(builds_of(rows), *released), len({p.cells for p in released})

    night = channel_json(board, NOON)["latest_night"]
    assert (night["cells"], night["shipped"], night["blocked"]) == (2, shipped, 2 - shipped)
    rows = heat_rows(board)
    squares = [rows[name][NOON.date()] for name in (WHOLE_CELLS, "gfx1151")]
    for counts in (*squares, family_view(board, "gfx1151").outcomes):
        assert (counts["passed"], counts.total()) == (shipped, 2)
    assert f"shipped {['nothing', '1 of its 2', 'all its 2'][shipped]}" in said(board)[0]


def test_a_run_is_not_advised_for_a_retry_once_a_later_one_builds_its_cells():
    running = cell("2026-08-15", 2, gfx1151="in_progress")

    [before, _], [after, _] = (
        board_of(builds_of(FAILED + more)).blockers for more in ("", running)
    )

    assert (before.retry_runs, before.retryable) == ((1,), True)
    assert (after.cells, after.retry_runs, after.retryable) == (2, (), False)


def test_the_headline_names_the_worst_family_even_if_more_builds_failed():
    unbuilt = cell(build="failure", gfx94X=None, gfx1151=None)
    rows = unbuilt + unbuilt.replace("2.14", "2.13") + cell(python="3.12", gfx1151="failure")

    [headline] = headlines(board_of(builds_of(rows)), NOON)

    assert [cause for cause, _ in headline.worst] == ["the build", "gfx1151"]
