"""Webhooks that never came, limits, and work that keeps failing."""

import json

import pytest
from dbos import DBOS

from bot.work import engine
from bot.work.engine import Engine
from bot.work.keys import ServedKey, SourceKey
from bot.work.queue import PARKED_AFTER, Wake
from handlers.work import FLOWS
from tests.support.contract import violations


@pytest.fixture
def pushes(monkeypatch):
    """The refs of the pushes that reach their flow, in order."""
    refs = []

    async def record(context, key, messages):
        refs.extend(message["ref"] for message in messages)

    monkeypatch.setitem(FLOWS, SourceKey, record)
    return refs


async def test_sweeps_reach_the_same_result_when_every_webhook_is_dropped(idle_world, database_url):
    idle_world.environ["DATABASE_URL"] = database_url
    world = await idle_world.start()
    world.github.webhooks.disturb(drop=1)
    world.source.push("release/2.14")
    await world.skip(301)
    [started] = world.repo.runs
    run, observed = await world.story(started), await world.fan_out()
    await run.finish()
    await observed.finish(failing=["gfx1151"])
    await world.skip(301)

    assert (run.check.conclusion, observed.check.conclusion) == ("success", "failure")
    assert [receipt.run_id for receipt in world.receipts()] == [started.id]
    assert world.released("fanout") == []
    assert violations(world.github) == []


async def test_lost_webhooks_are_recovered_once_in_order_with_no_write_to_github(
    idle_world, pushes
):
    idle_world.configure(shadow=True)
    world = await idle_world.start()
    world.github.events.remove("create")
    world.github.webhooks.disturb(drop=1)
    refs = [f"topic-{number}" for number in range(120)]
    for ref in refs:
        world.source.push(ref)
    world.github.faults.fail("GET", f"*/deliveries/{len(world.github.webhooks.log)}", times=3)
    for _ in range(2):
        await world.skip(301)
    world.github.webhooks.disturb()
    world.github.webhooks.redeliver(world.github.webhooks.log[-2])
    await world.settle()

    assert pushes == refs
    writes = [call.path for call in world.github.calls if call.method != "GET"]
    assert all(path.endswith("/access_tokens") for path in writes)


async def test_webhooks_from_downtime_are_recovered_but_not_those_before_the_first_start(
    idle_world, pushes
):
    idle_world.github.events.remove("create")
    idle_world.repo.push("before")
    world = await idle_world.start()
    await world.stop()
    world.repo.push("meanwhile")
    world.clock.advance(86400)
    await world.rig.start()

    assert pushes == ["meanwhile"]


async def test_a_rate_limit_delays_work_and_is_no_failure(world):
    run = await world.new_ref()
    limit = world.github.faults.fail("GET", "*/jobs", "primary", retry_after=1800)
    await run.finish()
    await world.skip(600)
    assert (limit.hits, world.released(), await world.db.work.failing(1)) == (1, [], [])

    await world.skip(1300)
    assert run.check.conclusion == "success"


async def test_work_that_keeps_failing_is_parked_blocks_nothing_and_can_be_retried(idle_world):
    idle_world.environ["WHEELGATE_SWEEP_SECONDS"] = "20"
    world = await idle_world.start()
    broken = await world.new_ref("release/2.13")
    fault = world.github.faults.fail("GET", f"*/runs/{broken.run.id}/jobs", 422, times=1000)
    await broken.finish()
    while fault.hits < PARKED_AFTER:
        await world.skip(70)
    tries = fault.hits
    for _ in range(2):
        await world.skip(21)
    other = await world.new_ref("release/2.14")
    await other.finish()
    assert (fault.hits, other.check.conclusion) == (tries, "success")

    status, output = await world.wheelgate("parked", "--json")
    [parked] = json.loads(output)["parked"]
    assert (status, parked["key"]) == (0, f"run:acme/wheels:{broken.run.id}")
    assert "GitHub answered 422" in parked["error"]
    status, output = await world.wheelgate("parked", "--retry", parked["key"][:-1])
    assert (status, f"Did you mean '{parked['key']}'?" in output) == (2, True)

    world.github.faults.clear()
    assert (await world.wheelgate("parked", "--retry"))[0] == 0
    await world.settle()
    assert (broken.check.conclusion, await world.db.work.failing()) == ("success", [])


async def test_work_of_an_unknown_kind_waits_for_a_server_version_that_handles_it(
    world, monkeypatch
):
    done = []

    class NovelKey(ServedKey, kind="novel"):
        pass

    async def novel(context, key, messages):
        done.extend(messages)

    await world.context.wake(Wake("novel:acme/wheels", {"n": 1}))
    await world.settle()
    await world.stop()
    monkeypatch.setitem(FLOWS, NovelKey, novel)
    await world.rig.start()
    await world.skip(60)

    assert done == [{"n": 1}]


@pytest.mark.dbos
async def test_old_dbos_workflow_history_is_pruned(world, monkeypatch):
    assert await DBOS.list_workflows_async(status="SUCCESS")
    monkeypatch.setattr(engine, "HISTORY_SECONDS", -60)
    await Engine.current.prune()

    assert len(await DBOS.list_workflows_async(status="SUCCESS")) <= 1
