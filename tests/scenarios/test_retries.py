"""Failures that are run again, and those that are not."""

import pytest

from bot.builds.dispatch import cancel_build
from bot.errors import Refused
from bot.retries import history
from bot.retries.retry import ask_retry
from tests.support.contract import violations
from tests.support.policies import adding
from tests.support.simulation import break_runner, simulate


def retrying(lines):
    return adding("channels.nightly", f"retry = {{ {lines} }}")


async def lose(story, *families, failing=()):
    """Play an attempt in which some families lose their runner."""
    story.cell.play(only=[])
    for family in families:
        break_runner(story.cell.job(family), "lost")
    await story.finish(failing)


def queued(story):
    return [job.name.rpartition(" ")[2] for job in story.run.jobs if job.status == "queued"]


async def test_a_lost_runner_is_retried_and_the_receipt_says_so(world):
    run = await world.new_ref()
    world.github.faults.fail("POST", "*/rerun*", 502, after=True)
    await lose(run, "gfx1151")
    await world.skip(5)
    assert (run.run.attempt, queued(run)) == (2, ["gfx1151"])

    await run.finish()

    [retry] = world.receipts()[0].retries
    assert retry.startswith("Attempt 2 re-ran 'Test | gfx1151")
    assert retry.endswith("(infrastructure, lost its runner).")
    assert "### Retries" in run.summary


async def test_only_the_lost_job_is_retried_and_only_until_its_budget_is_spent(world):
    run = await world.new_ref()
    await lose(run, "gfx1151", failing=["gfx94X"])
    assert queued(run) == ["gfx1151"]

    await lose(run, "gfx1151")
    await lose(run, "gfx1151")

    assert (run.run.attempt, run.run.status, world.released()) == (3, "completed", [])
    assert "**infrastructure**: The job lost its runner. On gfx1151" in run.summary
    assert "retry.per_job (2) is used up" in run.summary
    assert violations(world.github) == []

    run.run.rerun_failed()
    await run.finish()
    assert (run.check.conclusion, "is used up" in run.summary) == ("success", False)


async def test_only_rerun_jobs_spend_the_daily_budget_and_a_lost_setup_job_is_retried(idle_world):
    world = await idle_world.start(
        adding("channels.fanout", "retry = { per_run = 1, per_day = 2 }")
    )
    first = await world.fan_out()
    for cell in first.cells:
        cell.play(only=[])
        break_runner(cell.job("gfx1151"), "lost")
    await first.finish(failing=["gfx94X"])
    assert queued(first) == ["gfx1151"]

    second = await world.fan_out()
    for cell in second.cells:
        cell.build()
    break_runner(second.run.add_job("Configure"), "lost")
    second.run.finish()
    await world.settle()

    assert queued(second) == ["Configure"]
    assert "re-ran 'Configure' (infrastructure, lost its runner)" in second.summary


async def test_the_days_budget_is_shared_by_a_channels_runs(idle_world):
    world = await idle_world.start(retrying("per_day = 1"))
    first, second = await world.new_ref("release/2.13"), await world.new_ref("release/2.14")
    for run in (first, second):
        run.cell.play(only=["gfx94X"])
        break_runner(run.cell.job("gfx1151"), "set-up")
        run.run.finish()
    await world.settle()

    kept, retried = sorted([first, second], key=lambda story: story.run.attempt)
    assert (kept.run.attempt, retried.run.attempt) == (1, 2)
    assert "(1) is used up" in kept.summary


@pytest.mark.slow
async def test_a_test_that_flaked_is_retried_until_it_turns_out_chronic(world):
    async def fail(run):
        run.cell.play(only=["gfx94X"])
        proof = run.cell.evidence("gfx1151", {"test_conv": "Mismatch of 0.3"})
        run.cell.test("gfx1151", "failure", evidence=proof)
        await run.finish()
        return (await run.build()).diagnoses

    run = await world.new_ref()
    await fail(run)
    assert run.run.attempt == 1
    run.run.rerun_failed()
    await run.finish()

    for _ in range(2):
        run = await world.new_ref()
        while run.run.status != "completed":
            diagnoses = await fail(run)
        assert (run.run.attempt, diagnoses[0].label) == (3, "flaky")

    run = await world.new_ref()
    [diagnosis] = await fail(run)
    assert (run.run.attempt, diagnosis.label) == (1, "chronic")
    assert "`Mismatch of 0.3` in `test_conv`" in run.summary
    assert "3 runs in a row" in run.summary


async def test_a_failed_look_up_of_the_history_leaves_the_run_blocked(world, monkeypatch):
    await (await world.new_ref()).finish()
    released = world.released()
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    assert "new since the last promotion" in run.summary

    class Unreadable(history.RunOutcomes):
        field_that_no_row_has: int

    monkeypatch.setattr(history, "RunOutcomes", Unreadable)
    run = await world.new_ref()
    run.cell.play(failing=["gfx1151"])
    await world.settle()

    assert (run.check.conclusion, world.released()) == ("failure", released)
    assert "could not be looked up" in run.summary


async def test_a_persons_retry_waits_for_the_runs_end_and_happens_once(world):
    run = await world.new_ref()
    run.cell.play(failing=["gfx94X"], only=["gfx94X"])
    build = await run.build()
    with pytest.raises(Refused, match="No test of gfx1151 has failed"):
        await ask_retry(world.context, build, actor="ann", request_id="1", families=["gfx1151"])

    ask = {"actor": "ann", "request_id": "2", "families": ["gfx94X"]}
    assert await ask_retry(world.context, build, **ask) == "when_run_ends"
    await run.finish(failing=["gfx1151"])
    assert queued(run) == ["gfx94X"]

    await run.finish(failing=["gfx94X"])
    await ask_retry(world.context, build, **ask)
    await world.skip(10)
    assert run.run.attempt == 2

    assert await ask_retry(world.context, build, actor="bob", request_id="3") == "now"
    await world.settle()
    assert sorted(queued(run)) == ["gfx1151", "gfx94X"]
    await run.finish()

    first, second = world.receipts()[0].retries
    assert "asked by ann" in first
    assert "asked by bob" in second


async def test_a_rerun_that_github_refuses_is_shown_and_not_recorded(world):
    run = await world.new_ref()
    world.github.faults.fail("POST", "*/rerun*", 403, times=100)
    await lose(run, "gfx1151")

    assert (await run.build()).retries == ()
    assert "The re-run was refused" in run.summary


async def test_a_run_cancelled_on_purpose_is_not_retried(world):
    ours, theirs = await world.new_ref("release/2.13"), await world.new_ref("release/2.14")
    for run in (ours, theirs):
        run.cell.build()
        break_runner(run.cell.job("gfx1151"), "lost")
        run.cell.job("gfx94X")
    theirs.run.cancel()
    for _ in range(2):
        assert await cancel_build(world.context, await ours.build(), "Ann cancelled it.")
        await world.skip(10)

    assert [(r.run.attempt, r.run.conclusion) for r in (ours, theirs)] == [(1, "cancelled")] * 2
    assert "Ann cancelled it." in ours.summary


@pytest.mark.parametrize(("cancel", "attempt"), [("false", 1), ("true", 2)])
async def test_a_job_past_its_queue_deadline_is_reported_and_may_be_queued_anew(
    idle_world, cancel, attempt
):
    world = await idle_world.start(retrying(f"queue_minutes = 60, cancel_stuck = {cancel}"))
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    run.cell.job("gfx1151")
    await world.skip(3000)
    assert "queue deadline" not in run.summary

    await world.skip(1300)

    assert (run.run.attempt, queued(run)) == (attempt, ["gfx1151"])
    assert ("queue deadline of 60 min" in run.summary) == (attempt == 1)
    await run.finish()
    assert len(world.receipts()[0].retries) == attempt - 1


async def test_a_run_that_can_no_longer_pass_may_be_cancelled(idle_world):
    world = await idle_world.start(retrying("cancel_hopeless = true"))
    run = await world.new_ref()
    run.cell.build()
    run.run.add_job("Docs").start()
    break_runner(run.cell.job("gfx1151"), "lost")
    await world.settle()
    assert run.run.status == "in_progress"

    run.cell.test("gfx94X", "failure")
    await world.skip(10)

    assert (run.run.conclusion, run.run.attempt) == ("cancelled", 1)
    assert "could no longer pass" in run.summary


@pytest.mark.slow
async def test_with_unreliable_runners_every_good_cell_ships_and_no_bad_one(idle_world):
    result = await simulate(idle_world, nights=1, refs=3, pythons=5, bad_per_night=3, seed=1)

    assert (result.good, result.good_shipped, result.bad, result.bad_shipped) == (12, 12, 3, 0)
    assert result.good_at_first_try < 9
    assert 0 < result.extra_jobs < result.first_jobs / 5


@pytest.mark.parametrize("annotated", [True, False])
async def test_a_forced_cancel_of_jobs_that_had_long_queued_is_not_retried(world, annotated):
    run = await world.new_ref()
    run.cell.build()
    for family in run.cell.tested:
        run.cell.job(family)
    await world.skip(14 * 60 + 5)

    if annotated:
        run.run.cancel("ada", how="forced")
    else:
        run.run.finish("cancelled")
    await world.skip(700)

    assert (run.run.attempt, run.check.conclusion) == (1, "failure")
    assert ("may have been cancelled on purpose" in run.summary) == (not annotated)
