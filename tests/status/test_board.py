from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from bot.builds.model import Cancellation, FollowUpRun, RunRecord
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.releases.model import Decision, Promotion
from bot.retries.model import Diagnosis
from bot.status import issue_text
from bot.status.board import Board, ignore_other_branches
from bot.status.family import family_view
from bot.status.heat import heat_map, level
from bot.status.public_json import channel_json
from bot.status.summary import summarise_build
from tests.support.recorded import BY_CELL, builds_of, cell

NOON = datetime(2026, 8, 14, 12, tzinfo=UTC)
FAILED = cell(gfx1151="failure") + cell(python="3.12", gfx1151="failure", gfx94X="cancelled")
CELL = Cell("linux", "3.10", "release/2.14")


def board_of(builds, *promotions):
    policy, summaries = load_policy(BY_CELL), list(map(summarise_build, builds))
    return Board("acme/wheels", "fanout", policy, summaries, promotions, None, None, NOON)


def promotion(run, state, yanked=None):
    where = {"repository": "acme/wheels", "channel": "fanout", "store": "file:///release/"}
    ids = {"id": f"{run}-a", "build_id": f"build-{run}", "run_id": run}
    return Promotion(**where, **ids, cells=(CELL,), state=state, created_at=NOON, yanked=yanked)


def following(build, run):
    """A run as a follow-up of a build."""
    shared = run.model_dump(include=set(RunRecord.model_fields))
    return FollowUpRun(**shared, follows=build.id, rule="full", families=())


def heat_rows(board):
    return {family: row for _, family, row in heat_map(board)}


def blockers(builds):
    return [(each.cause, each.cells) for each in board_of(builds).blockers]


def test_blockers_stand_while_the_next_run_is_pending_and_go_when_it_passes():
    pending = cell("2026-08-15", 2, gfx1151="in_progress")

    assert blockers(builds_of(FAILED + pending)) == [("gfx1151", 2), ("gfx94X", 1)]
    assert blockers(builds_of(FAILED + cell("2026-08-15", 2) + cell("2026-08-15", 2, "3.12"))) == []


def test_runs_that_cannot_ship_clear_no_blocker_and_are_never_the_latest_good():
    green, red = builds_of(FAILED + cell(run=2) + cell(run=2, python="3.12"))

    custom = green.replace(request=green.request.replace(custom=True))
    for ignored in (green.replace(commit="a" * 40), custom, following(red, green)):
        board = board_of([ignored, red])
        assert (board.blocked, board.latest_good, board.latest_run.run_id) == (2, None, 1)


def test_a_blocker_carries_its_diagnosis():
    found = Diagnosis(cell=CELL, family="gfx1151", label="chronic", evidence="Since May.")

    worst = board_of([builds_of(FAILED)[0].replace(diagnoses=(found,))]).blockers[0]

    assert (worst.labels, worst.evidence) == ({"chronic": 1}, "Since May.")


def test_a_yanked_build_is_not_the_latest_good():
    yank = Decision(actor="ada", reason="Bad.", at=NOON)
    board = board_of(builds_of(cell() + cell(run=2)), promotion(2, "released", yank))

    assert board.latest_good.run_id == 1


def test_a_build_that_was_stopped_after_the_gate_is_not_the_latest_good():
    builds = builds_of(cell() + cell(run=2))

    for state, run in {"refused": 1, "conflict": 1, "unapproved": 1, "held": 2}.items():
        assert board_of(builds, promotion(2, state)).latest_good.run_id == run


def test_a_run_on_another_branch_clears_no_blocker():
    green, red = builds_of(FAILED + cell(run=2) + cell(run=2, python="3.12"))
    board = board_of([green.replace(branch="trial"), red.replace(branch="main")])

    def blocked(default_branch, *promotions):
        builds = ignore_other_branches(board.builds, promotions, default_branch)
        return replace(board, builds=builds).blocked

    assert blocked("main") == 2
    assert blocked("main", promotion(2, "released")) == 0
    assert ignore_other_branches(board.builds, [], "renamed") == board.builds


def test_why_a_run_is_not_retried_shows_while_it_blocks():
    green, red = builds_of(FAILED + cell(run=2) + cell(run=2, python="3.12"))
    red = red.with_retry_log(not_retried="No budget.")
    red = red.replace(cancellation=Cancellation(state="cancelled", reason="Hopeless."))

    assert "Run 1: No budget." in issue_text.body(board_of([red]), None, date.min)
    assert channel_json(board_of([red]), NOON)["latest_run"]["notes"] == ("Hopeless.", "No budget.")
    assert board_of([green, red]).notes == []


def test_a_failed_follow_up_shows_until_a_later_one_takes_its_place():
    [build] = builds_of(cell())
    later = following(build, build).replace(id="b")
    failed = later.replace(id="a", state="refused", error="No such input.")

    assert "No such input." in issue_text.body(board_of([failed, build]), None, date.min)
    shown = channel_json(board_of([later, failed, build]), NOON)["follow_ups"]
    assert [(each["id"], each["result"]) for each in shown] == [("b", "pending")]


def test_a_promotion_is_shown_as_waiting_until_a_later_one_ships_its_cell():
    builds, stuck = builds_of(cell() + cell(run=2)), promotion(1, "conflict")

    assert board_of(builds, stuck).waiting == [stuck]
    assert board_of(builds, promotion(2, "released"), stuck).waiting == []


def test_a_workflow_that_changed_its_platform_clears_its_old_blockers_and_promotions():
    moved = BY_CELL.replace('platform = "linux"', 'platform = "windows"')
    moved = moved.replace("{ linux =", "{ windows =")
    rows = (cell(run=2) + cell(run=2, python="3.12")).replace(",linux,", ",windows,")
    shipped = promotion(2, "released").replace(cells=(replace(CELL, platform="windows"),))

    board = board_of(builds_of(rows, moved) + builds_of(FAILED), shipped, promotion(1, "conflict"))

    assert (board.blockers, board.waiting) == ([], [])


def test_a_familys_page_has_a_row_for_each_cell_by_ref():
    board = board_of(builds_of(cell() + cell(python="3.12", ref="release/2.13")))
    [build] = board.builds
    cuda = replace(build.cells[0], cell=replace(CELL, axes=(("cuda", "130"),)))
    board = replace(board, builds=[replace(build, cells=(*build.cells, cuda))])

    assert list(family_view(board, "gfx94X").results) == [
        "linux release/2.13 py3.10",
        "linux release/2.13 py3.12",
        "linux release/2.14 py3.10",
        "linux release/2.14 py3.10 cuda=130",
        "linux release/2.14 py3.12",
    ]


def test_untested_is_never_counted_as_passed():
    board = board_of(builds_of(cell(gfx1151=None) + cell("2026-08-16", 2, gfx1151=None)))
    counts = channel_json(board, NOON)["latest_run"]["counts"]
    heat = heat_rows(board)

    assert (counts["passed"], counts["bypassed"]) == (1, 2)
    assert [night.day for night in board.dates] == [14, 15, 16]
    assert heat["gfx906"] == {}
    assert heat["gfx1151"][date(2026, 8, 14)] == {"missing": 2}


def test_a_family_whose_build_failed_is_not_shown_as_failing_its_tests():
    board = board_of(builds_of(cell(build="failure", gfx94X=None, gfx1151=None)))

    assert level(heat_rows(board)["gfx1151"][NOON.date()]) == "untried"
    assert {fault.cause for _, fault, *_ in family_view(board, "gfx1151").faults} == {"the build"}


def test_a_channel_is_stale_after_its_hours_unless_it_is_not_meant_to_ship():
    board, later = board_of([]), NOON + timedelta(hours=48)

    assert board.is_stale(later)
    assert not board.is_stale(later - timedelta(seconds=1))
    assert not replace(board, shadow=True).is_stale(later)
    storeless = board.policy.replace(channels={"fanout": board.channel.replace(release=None)})
    assert not replace(board, policy=storeless).is_stale(later)


def test_text_in_the_tracking_issue_stays_text():
    [build] = builds_of(FAILED)
    noted = build.replace(error="@everyone\n/wheelgate resume <b>", run=None, run_id=None)

    body = issue_text.body(board_of([noted.replace(state="refused", verdict=None)]), None, date.min)

    assert body.startswith("<!-- wheelgate:tracking fanout -->\n")
    assert "@\u200beveryone /wheelgate resume \\<b\\>" in body


def test_cells_of_one_run_that_differ_in_platform_or_axis_are_told_apart():
    board = board_of(builds_of(FAILED))
    [build], workflows = board.builds, board.policy.workflows
    cells = [CELL, replace(CELL, platform="windows"), replace(CELL, axes=(("cuda", "130"),))]
    spanning = workflows["fanout"].replace(platforms=("linux", "windows"))
    board = replace(
        board,
        policy=board.policy.replace(workflows={"fanout": spanning}),
        builds=[replace(build, cells=tuple(replace(build.cells[0], cell=c) for c in cells))],
        promotions=[promotion(1, "held").replace(cells=tuple(cells))],
    )

    shown = channel_json(board, NOON)

    assert (board.blocked, shown["blockers"][0]["platforms"]) == (3, ("linux", "windows"))
    for listed in (shown["latest_run"]["cells"], shown["waiting"][0]["cells"]):
        assert [(each["platform"], each["axes"]) for each in listed] == [
            ("linux", {}),
            ("windows", {}),
            ("linux", {"cuda": "130"}),
        ]
    assert all(f"`{each.label}`" in issue_text.body(board, None, date.min) for each in cells)
