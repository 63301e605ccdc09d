"""GitHub's lag, time-outs and cancellations, and Enterprise Server."""

import pytest

from bot.work.keys import READ, RunKey
from bot.work.queue import Wake
from handlers.cli.demo.rig import open_rig
from tests.support.policies import POLICY, adding, changed
from tests.support.world import World

pytestmark = pytest.mark.slow

CUT = {"Set up job": "success", "Run PyTorch tests": "cancelled"}


def calls(world, ending):
    return [call for call in world.github.calls if call.path.endswith(ending)]


async def test_a_lagging_run_is_pending_and_read_again_until_it_has_settled(world):
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    world.repo.lag = lambda: (20, 200)
    await run.finish()
    ended, before = world.clock(), len(calls(world, "/jobs"))

    while world.clock() < ended + 190:
        assert (run.check.conclusion, world.released()) == (None, [])
        await world.skip(min(max(world.clock() - ended, 5), 60, ended + 190 - world.clock()))
    await world.skip(60)

    times = [ended, *(call.time for call in calls(world, "/jobs")[before:])]
    assert (run.check.conclusion, len(world.receipts())) == ("success", 1)
    assert 5 <= len([each for each in times if each < ended + 190]) <= 12


async def test_a_real_failure_whose_steps_lag_is_not_taken_for_a_lost_runner(world):
    world.repo.lag = lambda: (0, 300)
    real, lost = [await world.new_ref(ref) for ref in ("release/2.14", "release/2.13")]
    lost.cell.build()
    lost.cell.job("gfx1151").finish("failure", steps={"Run PyTorch tests": None})
    await real.finish(failing=["gfx1151"])
    await lost.finish()

    await world.skip(320)
    assert (real.check.conclusion, lost.check.conclusion, lost.run.attempt) == ("failure", None, 1)
    assert "failed in step 'Run PyTorch tests'" in real.summary

    await world.skip(300)
    assert (real.run.attempt, lost.run.attempt, world.released()) == (1, 2, [])


async def test_a_failure_is_reported_mid_run_even_if_the_api_lags_behind_its_webhook(world):
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    run.cell.job("gfx1151").start()
    await world.settle()
    world.repo.lag = lambda: (30, 0)
    run.cell.test("gfx1151", "failure")

    for seconds in (10, 10, 10, 10, 10, 30):
        await world.skip(seconds)

    assert (run.run.status, run.check.conclusion) == ("in_progress", "failure")


async def test_a_lagging_job_that_cannot_change_the_verdict_causes_no_extra_read(world):
    run = await world.fan_out()
    for cell in run.cells:
        cell.build()
        cell.job("gfx94X")
    await world.settle()
    before, world.repo.lag = len(calls(world, "/jobs")), lambda: (30, 200)
    run.cells[0].play()
    await world.settle()
    await world.context.wake(Wake(RunKey("acme/wheels", run.run.id), READ))
    await world.settle()

    for seconds in (10, 10, 20):
        await world.skip(seconds)

    assert len(calls(world, "/jobs")) == before + 1


async def test_annotations_tell_the_causes_apart_and_are_read_once(world):
    run = await world.new_ref()
    run.cell.build()
    run.cell.job("gfx94X").start().interrupt("time-out", steps=CUT)
    run.cell.job("gfx1151").interrupt("not acquired")
    await run.finish()

    assert [job.name for job in run.run.jobs if job.status == "queued"] == [
        run.cell.job("gfx1151").name
    ]
    await run.finish()
    assert (run.run.attempt, "The test of gfx94X timed out" in run.summary) == (2, True)
    assert len(calls(world, "/annotations")) == 2


@pytest.mark.parametrize("status", [403, 502])
async def test_a_failure_is_judged_by_its_steps_if_annotations_cannot_be_read(world, status):
    world.github.faults.fail("GET", "*/annotations", status, times=float("inf"))
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])

    assert (run.check.conclusion, run.run.attempt) == ("failure", 1)


async def test_fail_fast_cancellations_are_retried_and_concurrency_ones_are_only_reported(world):
    run, replaced = [await world.new_ref(ref) for ref in ("release/2.14", "release/2.13")]
    for each in (run, replaced):
        each.cell.build()
        each.cell.job("gfx1151").start()
    run.cell.job("gfx94X").interrupt("lost")
    run.cell.job("gfx1151").interrupt("fail-fast", "gfx94X", steps=CUT)
    replaced.run.cancel("wheels-main", how="concurrency")
    await run.finish()
    await run.finish()

    assert (run.run.attempt, run.check.conclusion) == (2, "success")
    assert (replaced.run.attempt, "group 'wheels-main'" in replaced.summary) == (1, True)


@pytest.mark.parametrize("failing", [[], ["gfx1151"], None])
async def test_a_run_that_never_ends_stops_counting_towards_max_runs(idle_world, failing):
    world = await idle_world.start(adding("channels.nightly", "max_runs = 1"))
    stuck = await world.new_ref()
    stuck.cell.play(failing or [], only=[] if failing is None else None)
    world.source.push("release/2.13")
    await world.skip(540)
    assert len(world.repo.runs) == 1

    await world.skip(70)

    assert (len(world.repo.runs), "no longer counts towards" in stuck.summary) == (2, True)


async def test_a_stuck_run_that_cannot_be_cancelled_stops_counting_towards_max_runs(idle_world):
    limits = "max_runs = 1\nretry.cancel_hopeless = true"
    world = await idle_world.start(adding("channels.nightly", limits))
    world.github.faults.fail("POST", "*/cancel", 500, times=1000)
    (await world.new_ref()).cell.play(["gfx1151"])
    world.source.push("release/2.13")
    await world.skip(610)

    assert len(world.repo.runs) == 2


async def test_a_bypassed_family_whose_pool_is_dead_ships_and_is_not_queued_again(idle_world):
    world = await idle_world.start(changed('runners = { linux = "" }', 'runners.linux = "dead"'))
    run = await world.new_ref()
    run.cell.build()
    run.cell.job("gfx906").interrupt("queue")
    await run.finish()

    [receipt] = world.receipts()
    assert (receipt.cells[0].targets[2].outcome, run.run.attempt) == ("bypassed", 1)


async def test_a_release_works_on_enterprise_server_also_after_a_retry(tmp_path):
    async with open_rig(tmp_path, prefix="/api/v3") as rig:
        rig.github.run_details = "rejected"
        policy = adding("workflows.linux", "require_evidence = true", POLICY)
        world = await World(rig).start(policy)
        run = await world.new_ref()
        run.cell.build()
        run.cell.test("gfx94X")
        run.cell.test("gfx1151", evidence=run.cell.evidence("gfx1151", {"test_conv": "Close."}))
        await world.skip(30)
        assert run.check.conclusion is None

        await run.finish()
        assert (run.check.conclusion, world.released()) == ("failure", [])

        await run.press("Retry failed")
        await run.finish()
        assert await world.pip_install("torch[device-gfx1151]") == run.torch_version
