"""GitHub refuses to re-run one job, as it may in a called workflow."""

import pytest

from tests.support.contract import violations
from tests.support.policies import adding
from tests.support.pulls import open_issue, open_pull, started
from tests.support.simulation import break_runner

BY_CELL = 'scope = "cell"'


def refuse_single_jobs(world):
    world.github.faults.fail("POST", "*/actions/jobs/*/rerun", 403, times=100)


async def fanned_out(idle_world, keys=BY_CELL):
    world = await started(idle_world, adding("channels.fanout", keys))
    refuse_single_jobs(world)
    return await world.fan_out()


async def one_real_and_one_lost(run):
    bad, good = run.cells
    bad.play(failing=["gfx94X"])
    good.play(only=[])
    break_runner(good.job("gfx1151"), "lost")
    await run.finish()


def shipped(world):
    return [cell.python for receipt in world.receipts("fanout") for cell in receipt.cells]


async def test_the_fallback_reruns_all_failed_jobs_but_does_not_clear_a_real_failure(idle_world):
    run = await fanned_out(idle_world)
    await one_real_and_one_lost(run)
    assert run.run.attempt == 2

    await run.finish()

    assert (run.run.conclusion, shipped(run.world)) == ("success", ["3.13"])
    assert "the failure stands" in run.summary
    assert "refused" not in run.summary
    assert violations(run.world.github) == []


@pytest.mark.slow
async def test_a_manual_retry_also_falls_back_to_all_failed_jobs_and_spends_no_budget(idle_world):
    run = await fanned_out(idle_world, BY_CELL + "\nretry = { per_job = 0, per_day = 0 }")
    run.cells[0].play(failing=["gfx94X"])
    await run.finish(failing=["gfx1151"])

    await open_issue(run.world).say(f"/wheelgate retry {run.run.id} gfx1151")
    assert run.run.attempt == 2
    await run.finish()

    assert shipped(run.world) == ["3.13"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ("", "other failures would still block the build"),
        (BY_CELL + "\nretry = { per_day = 1 }", "(1) does not cover them"),
    ],
)
async def test_the_fallback_is_skipped_if_it_cannot_unblock_the_run_or_exceeds_the_budget(
    idle_world, keys, why
):
    run = await fanned_out(idle_world, keys)
    await one_real_and_one_lost(run)

    assert (run.run.attempt, (await run.build()).retries) == (1, ())
    assert "The re-run was refused" in run.summary
    assert why in run.summary


@pytest.mark.slow
async def test_a_refusal_to_rerun_all_failed_jobs_is_shown(idle_world):
    run = await fanned_out(idle_world)
    run.world.github.faults.fail("POST", "*/rerun-failed-jobs", 403, times=100)
    await one_real_and_one_lost(run)

    assert (run.run.attempt, (await run.build()).retries) == (1, ())
    assert "So was a re-run of all failed jobs" in run.summary


@pytest.mark.slow
async def test_a_bypassed_job_is_not_queued_on_its_dead_pool_again(world):
    refuse_single_jobs(world)
    run = await world.new_ref()
    run.cell.play(only=[])
    run.cell.job("gfx906").interrupt("queue")
    break_runner(run.cell.job("gfx1151"), "lost")
    await run.finish()

    assert run.run.attempt == 1
    assert "would wait for a runner again" in run.summary


@pytest.mark.slow
async def test_a_failed_summary_job_in_ignore_jobs_does_not_prevent_the_fallback(idle_world):
    world = await idle_world.start(adding("workflows.linux", 'ignore_jobs = ["All green"]'))
    refuse_single_jobs(world)
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    break_runner(run.cell.job("gfx1151"), "lost")
    run.run.add_job("All green").finish("failure")
    await run.finish()
    assert run.run.attempt == 2

    run.run.job("All green").finish()
    await run.finish()
    assert len(world.receipts()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("skipped", [True, False])
async def test_a_failed_job_that_kept_a_cells_tests_from_running_is_not_run_again(
    idle_world, skipped
):
    run = await fanned_out(idle_world)
    bad, good = run.cells
    bad.build()
    run.run.add_job("Audit the wheels").finish("failure")
    for family in bad.tested if skipped else ():
        bad.job(family).finish("skipped")
    good.play(only=["gfx94X"])
    break_runner(good.job("gfx1151"), "lost")
    good.play()
    run.run.finish()
    await run.world.settle()

    assert run.run.attempt == 1
    assert "other failures would still block the build" in run.summary


@pytest.mark.slow
async def test_a_refused_family_retry_suggests_retrying_all_failed_jobs(idle_world):
    world = await started(idle_world)
    refuse_single_jobs(world)
    pull = await open_pull(world)
    await pull.finish(failing=["gfx94X", "gfx1151"])

    world.repo.check("wheelgate / gfx1151", pull.sha).press("Retry failed", "dev")
    await world.settle()

    assert pull.runs[0].attempt == 1
    for name in ("wheelgate", "wheelgate / gfx1151"):
        assert "retry with no family" in world.repo.check(name, pull.sha).output["text"]

    await pull.say("/wheelgate retry")
    await pull.finish()
    assert pull.check.conclusion == "success"
