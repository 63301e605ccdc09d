"""Triage, retries and "What broke" under policies that name no job."""

import pytest

from bot.wheels.upload import ONLY_FAMILY
from handlers.cli.demo.rig import open_rig
from tests.scenarios.test_records import BARE, end, in_one_job, pythons, start
from tests.support.policies import POLICY, adding
from tests.support.pulls import PRESUBMIT, open_issue, open_pull, started
from tests.support.runs import unnamed
from tests.support.simulation import break_runner
from tests.support.world import World

BYPASS = '\n[[bypass]]\nfamilies = ["gfx1151"]\nreason = "The pool is down."\n'


def queued(run):
    return [job.name for job in run.run.jobs if job.status == "queued"]


def fail(cell, family, *, names_job=True):
    shown = cell.evidence(family, {"test_conv": "Off by one."})
    if names_job:
        return cell.test(family, "failure", evidence=shown)
    cell.upload(shown)
    return cell.job(family).interrupt("lost")


async def test_a_lost_job_is_retried_but_its_dependants_failure_still_blocks(idle_world):
    world = await idle_world.start(BARE)
    run = await start(world)
    run.cells[0].play()
    run.cells[1].build()
    lost = break_runner(run.cells[1].job(ONLY_FAMILY), "lost")
    run.run.add_job("Audit", needs=[lost]).finish("failure")
    await end(run)
    assert queued(run) == [lost.name, "Audit"]

    run.run.job("Audit").finish()
    await run.finish()
    assert (run.run.conclusion, pythons(world)) == ("success", [])
    assert "The job failed in step 'Run'. In `Audit`." in run.summary
    assert "the failure stands" in run.summary

    await run.press("Retry failed")
    assert queued(run) == ["Audit"]
    run.run.job("Audit").finish()
    await end(run)
    assert pythons(world) == ["3.12", "3.13"]


@pytest.mark.slow
@pytest.mark.parametrize("names_job", [True, False])
async def test_a_failed_test_is_reported_as_new_and_is_not_retried_automatically(
    idle_world, names_job
):
    world = await idle_world.start(BARE)
    good = await start(world)
    await good.finish()
    await world.skip(3600)
    run = await start(world)
    run.cells[0].build()
    fail(run.cells[0], ONLY_FAMILY, names_job=names_job)
    await run.finish()

    assert run.run.attempt == 1
    assert "**new**: `Off by one.` in `test_conv`" in run.summary
    assert f"Last good: [run {good.run.id}]" in run.summary
    assert ("Failing evidence names no job" in run.summary) != names_job

    await run.press("Retry failed")
    await run.finish()
    assert len(world.receipts()) == (2 if names_job else 1)
    assert ("all jobs" in run.summary) != names_job


@pytest.mark.slow
async def test_a_test_that_passed_on_a_retry_is_flaky_the_next_time(idle_world):
    world = await idle_world.start(BARE)
    for asked in (True, False):
        run = await start(world)
        run.cells[0].build()
        fail(run.cells[0], ONLY_FAMILY)
        await run.finish()
        if asked:
            await run.press("Retry failed")
        await run.finish()
        await world.skip(3600)

    assert "(flaky, failed" in (await run.build()).retries[0]
    assert len(world.receipts()) == 2


@pytest.mark.slow
async def test_a_job_that_builds_and_tests_every_python_costs_one_re_run(idle_world):
    world = await idle_world.start(adding("channels.nightly", "retry.per_day = 1", BARE))
    run = await start(world)
    in_one_job(run, 1, "failure")
    run.run.jobs[0].steps = [("Run", "success"), ("Stop containers", "failure")]
    await end(run)
    assert queued(run) == ["Wheels on ubuntu"]

    job = run.run.jobs[0].start()
    for cell in run.cells:
        cell.manifest = cell.stage().replace(check_run_id=job.id)
        cell.upload(cell.manifest)
        cell.upload(cell.evidence(ONLY_FAMILY).replace(check_run_id=job.id))
    job.finish()
    await end(run)
    assert pythons(world) == ["3.12", "3.13"]


@pytest.mark.slow
async def test_of_jobs_with_the_same_truncated_name_only_the_lost_one_is_retried(world):
    run = await world.new_ref()
    run.cell.play()
    real, lost = (run.run.add_job("x" * 120 + suffix) for suffix in "ab")
    real.finish("failure")
    lost.interrupt("lost")
    await end(run)
    [again] = [job for job in run.run.jobs if job.status == "queued"]
    assert (real.name, run.run.jobs.index(again)) == (lost.name, len(run.run.jobs) - 1)

    again.finish()
    await end(run)
    assert (run.run.attempt, world.receipts()) == (2, [])

    await run.press("Retry failed")
    run.run.jobs[-2].finish()
    await end(run)
    assert len(world.receipts()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("by_button", [True, False])
@pytest.mark.parametrize("has_record", [True, False])
async def test_retrying_a_family_reruns_only_its_job_without_name_patterns(
    idle_world, by_button, has_record
):
    world = await started(idle_world, unnamed(PRESUBMIT))
    pull = await open_pull(world)
    run = await world.story(pull.runs[0])
    run.cell.build()
    fail(run.cell, "gfx94X")
    own = fail(run.cell, "gfx1151") if has_record else run.cell.test("gfx1151", "failure")
    await end(run)

    if by_button:
        world.repo.check("wheelgate / gfx1151", pull.sha).press("Retry failed", "dev")
        await world.settle()
    else:
        await pull.say("/wheelgate retry gfx1151")
    assert queued(run) == [own.name]

    await run.finish()
    assert (pull.checks["wheelgate / gfx1151"], pull.check.conclusion) == ("success", "failure")


@pytest.mark.slow
@pytest.mark.parametrize("policy", [POLICY, unnamed(POLICY)], ids=["named", "nameless"])
async def test_a_bypass_added_after_the_run_began_stops_automatic_retries_on_that_pool(
    idle_world, policy
):
    world = await started(idle_world, policy)
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    await world.change_policy(policy + BYPASS)
    run.cell.job("gfx1151").interrupt("queue")
    await end(run)

    assert run.run.attempt == 1
    assert "the policy bypasses the runners" in run.summary
    await open_issue(world).say(f"/wheelgate retry {run.run.id} gfx1151")
    assert run.run.attempt == 2


@pytest.mark.slow
@pytest.mark.parametrize("lost", [True, False])
async def test_a_queued_job_of_a_bypassed_pool_is_cancelled_only_for_a_retry(idle_world, lost):
    keys = "retry = { queue_minutes = 60, cancel_stuck = true }"
    world = await idle_world.start(adding("channels.nightly", keys) + BYPASS)
    run = await world.new_ref()
    run.cell.play(only=[] if lost else ["gfx94X"])
    dead = run.cell.job("gfx1151")
    if lost:
        break_runner(run.cell.job("gfx94X"), "lost")
    await world.settle()
    await world.skip(3000)
    await world.skip(1300)

    assert "queue deadline" not in run.summary
    assert queued(run) == [(run.cell.job("gfx94X") if lost else dead).name]
    if lost:
        await run.finish()
    assert (run.run.attempt, len(world.receipts())) == (1 + lost, 1)


@pytest.mark.slow
async def test_on_enterprise_server_a_retry_waits_for_evidence_that_is_listed_late(tmp_path):
    async with open_rig(tmp_path, prefix="/api/v3") as rig:
        world = await World(rig).start(POLICY)
        run = await world.new_ref()
        run.cell.play(only=["gfx94X"])
        break_runner(run.cell.job("gfx1151"), "lost")
        await end(run)
        assert run.run.attempt == 1

        await world.skip(610)
        assert queued(run) == [run.cell.job("gfx1151").name]
