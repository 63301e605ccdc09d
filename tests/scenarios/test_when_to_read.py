"""Job events are shown at once. The run is fetched only when the verdict may change."""

import aiohttp
import pytest

from tests.support.known_good import versions, with_known_good
from tests.support.policies import POLICY, adding, changed

BY_CELL = adding("channels.fanout", 'scope = "cell"')
DEAD_POOL = changed('runners = { linux = "" }', 'runners.linux = "dead"')


def without_patterns(policy):
    keys = ("build_job", "test_job", "test_steps")
    return "\n".join(line for line in policy.splitlines() if not line.startswith(keys))


def readings(world):
    return sum(call.path.endswith("/jobs") for call in world.github.calls)


async def built(world):
    """A fan-out run whose builds have been read, and whose tests are queued."""
    run = await world.fan_out()
    for cell in run.cells:
        cell.build()
        for family in cell.tested:
            cell.job(family)
    await world.settle()
    return run


async def test_job_progress_is_shown_without_an_api_call_and_does_not_change_the_verdict(world):
    run = await built(world)
    verdict, before = (await run.build()).verdict, readings(world)
    run.cells[0].test("gfx94X")
    run.cells[0].job("gfx1151").start()
    await world.skip(11)

    address = f"{world.server.url}/r/acme/wheels/runs/{run.run.id}"
    async with aiohttp.request("GET", address) as answer:
        page = await answer.text()
    assert ("ended</" in page, "running</" in page) == (True, True)
    assert ((await run.build()).verdict, readings(world)) == (verdict, before)

    await world.skip(300)
    await world.skip(300)
    assert run.check.output["title"] == "Pending: 1 of 4 targets passed so far"
    assert ((await run.build()).progress, readings(world)) == ((), before + 1)


@pytest.mark.parametrize("policy", [POLICY, without_patterns(POLICY)], ids=["patterns", "none"])
async def test_each_failure_reaches_the_check_at_once_and_only_the_first_causes_an_api_read(
    idle_world, policy
):
    world = await idle_world.start(policy)
    run = await built(world)
    before = readings(world)
    run.cells[0].test("gfx94X", "failure")
    await world.settle()
    assert (run.check.conclusion, readings(world)) == ("failure", before + 1)

    second = run.cells[1].test("gfx1151", "failure")
    await world.settle()

    assert (f"/job/{second.id})" in run.summary, readings(world)) == (True, before + 1)
    assert "Ended, and yet to be judged: 1 job." in run.summary


@pytest.mark.parametrize("policy", [POLICY, without_patterns(POLICY)], ids=["patterns", "none"])
async def test_a_passing_target_is_known_good_at_once_and_is_withdrawn_if_another_job_fails(
    idle_world, policy
):
    world = await idle_world.start(with_known_good("fanout", policy))
    run = await built(world)
    sdist = run.run.add_job("sdist")
    run.cells[0].test("gfx94X")
    await world.settle()
    assert len(versions(world, "gfx94X")) == 1

    run.cells[1].test("gfx1151", "failure", evidence=run.cells[1].evidence("gfx1151"))
    await world.settle()
    assert len(versions(world, "gfx94X")) == 1
    sdist.finish("failure")
    await world.settle()

    assert versions(world, "gfx94X") == []


@pytest.mark.parametrize("policy", [POLICY, BY_CELL], ids=["run", "cell"])
@pytest.mark.parametrize(("appears", "ending"), [(0, "success"), (60, "failure")])
async def test_a_release_waits_for_a_late_job(idle_world, policy, appears, ending):
    world = await idle_world.start(policy)
    run = await world.fan_out()
    for cell in run.cells:
        cell.play()
    if appears:
        await world.settle()
        await world.skip(appears)
    late = run.run.add_job("Audit")
    for seconds in (11, 120, 600):
        await world.skip(seconds)
        assert (run.check.conclusion, world.released("fanout")) == (None, [])

    late.start().finish(ending)
    await run.finish()

    assert (run.check.conclusion, bool(world.released("fanout"))) == (ending, ending == "success")


async def test_a_cell_ships_two_minutes_after_its_last_job_with_no_further_event(idle_world):
    world = await idle_world.start(BY_CELL)
    run = await built(world)
    run.cells[0].play()
    await world.settle()
    await world.skip(100)
    assert world.receipts("fanout") == []

    await world.skip(21)

    assert [cell.python for each in world.receipts("fanout") for cell in each.cells] == ["3.12"]


@pytest.mark.parametrize("named", [True, False], ids=["patterns", "none"])
@pytest.mark.parametrize("queued_last", [False, True])
async def test_a_run_ships_two_minutes_after_only_bypassed_jobs_remain_queued(
    idle_world, named, queued_last
):
    world = await idle_world.start(DEAD_POOL if named else without_patterns(DEAD_POOL))
    run = await world.new_ref()
    run.cell.build()
    if queued_last:
        run.cell.play(only=["gfx94X", "gfx1151"])
        await world.settle()
    dead = run.cell.job("gfx906") if named else run.run.add_job("Test on gfx906")
    run.cell.play(only=["gfx94X", "gfx1151"])
    await world.settle()
    await world.skip(100)
    assert world.released() == []

    await world.skip(21)

    [receipt] = world.receipts()
    assert (receipt.cells[0].targets[2].outcome, run.check.conclusion) == ("bypassed", "success")
    assert (dead.status, run.run.status) == ("queued", "in_progress")

    dead.interrupt("queue")
    run.run.finish()
    await world.settle()
    assert (run.run.attempt, run.check.conclusion, len(world.receipts())) == (1, "success", 1)


async def test_a_run_that_ends_twice_is_released_once(world):
    run = await world.new_ref()
    await run.finish()
    ended = next(x for x in world.github.webhooks.log[::-1] if x.event == "workflow_run").payload
    reopened = ended["workflow_run"] | {"status": "in_progress", "conclusion": None}
    for payload in (ended | {"action": "in_progress", "workflow_run": reopened}, ended):
        world.github.webhooks.send("workflow_run", payload)
        await world.settle()

    assert ([check.conclusion for check in run.checks], len(world.receipts())) == (["success"], 1)


@pytest.mark.parametrize("named", [True, False], ids=["patterns", "none"])
async def test_a_follow_up_starts_once_its_builds_steps_are_written(idle_world, named):
    idle_world.repo.add_workflow("full.yml", [])
    rule = '\n[[channels.nightly.follow_ups]]\nname = "full"\nfile = "full.yml"\nafter = "build"\n'
    world = await idle_world.start((POLICY if named else without_patterns(POLICY)) + rule)
    run = await world.new_ref()
    run.run.add_job("Lint")
    world.repo.lag = lambda: (0, 15)
    run.cell.build()
    await world.settle()

    for seconds in (5, 5, 10):
        await world.skip(seconds)

    assert len(world.repo.runs) == 2


@pytest.mark.slow
async def test_reads_of_a_run_are_capped_while_its_build_job_never_finishes(idle_world):
    world = await idle_world.start(without_patterns(POLICY))
    run = await world.new_ref()
    run.cell.job()
    before = readings(world)
    for number in range(25):
        run.run.add_job(f"Lint {number}").finish()
        await world.settle()

    assert readings(world) == before + 12
