"""A hung or overloaded repository or store does not stall the others.

Each one is still stuck when its test ends.
"""

import asyncio

import aiohttp
import pytest

from bot.releases import holds
from bot.work.keys import ReleaseKey, RepositoryKey
from bot.work.queue import Wake
from handlers.work import FLOWS
from tests.support import neighbours
from tests.support.neighbours import CROWDED, OTHER, dispatched, released, reply_to
from tests.support.policies import changed
from tests.support.servers import until

pytestmark = [pytest.mark.slow, pytest.mark.dbos]


@pytest.fixture
async def s3(idle_world, monkeypatch):
    async with neighbours.silent_s3() as s3:
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
        idle_world.tolerates_failures = True
        neighbours.serve(idle_world)
        yield s3


async def get(world, path):
    async with aiohttp.request("GET", world.server.url + path) as answer:
        assert answer.status == 200
        return await (answer.json() if "json" in answer.content_type else answer.text())


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_hung_stores_block_no_other_release_and_no_hold(
    idle_world, s3, database, request, monkeypatch
):
    if database == "postgres":
        idle_world.environ["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    monkeypatch.setattr("bot.store.aws.SILENCE_SECONDS", 600)
    monkeypatch.setattr("bot.work.shares.SLOW_SECONDS", 0.1)
    monkeypatch.setattr("bot.releases.holds.SAVE_SECONDS", 1)
    world = await idle_world.start()
    neighbours.add_hung_channels(world, 20)
    await until(lambda: s3.calls >= 20)

    await released(world, await dispatched(world))
    assert "nothing ships until" in await reply_to(world, "/wheelgate hold nightly a bad driver")
    reply = await reply_to(world, "/wheelgate hold hung0 the store is down")

    assert "This is in force, but not in the release store yet" in reply
    assert await holds.hold_of(world.db, "acme/wheels", "hung0")
    assert world.released()
    assert await world.db.work.failing(1) == []


async def test_a_hung_store_is_reported_as_stuck_and_then_times_out(idle_world, s3, monkeypatch):
    async def stuck():
        return (await get(world, "/status.json"))["stuck"]

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("bot.store.aws.SILENCE_SECONDS", 2)
    world = await idle_world.start()
    assert await get(world, "/healthz") == {"status": "ok"}
    neighbours.add_hung_channels(world, 1)
    await until(lambda: s3.calls)
    world.clock.advance(61)

    [shown] = await stuck()
    assert (shown["key"], shown["error"]) == ("release:s3://hung/0/", "")
    assert await get(world, "/healthz") == {"status": "ok", "stuck": 1}
    assert "wheelgate_work_stuck 1.0" in await get(world, "/metrics")
    assert "<code>release:s3://hung/0/</code>" in await get(world, "/")

    [failed] = await until(lambda: world.db.work.failing(1))
    assert "Cannot reach s3://hung/0/" in failed.error
    assert "Read timeout" in failed.error


async def test_a_repository_whose_reads_hang_takes_at_most_four_workers(idle_world, monkeypatch):
    monkeypatch.setattr("bot.github.client.TIMEOUT", aiohttp.ClientTimeout(total=600))
    monkeypatch.setattr("bot.work.engine.DRAIN_SECONDS", 0.1)
    other = neighbours.add_other(idle_world)
    world = await idle_world.start()
    fault = neighbours.hang_reads(world, other, runs=30)
    await world.github.delivered()
    await until(lambda: fault.hits >= 4)

    await released(world, await dispatched(world))

    hanging = [call for call in world.github.calls if call.faulted]
    assert sum("/actions/runs/" in call.path for call in hanging) == 4
    assert world.released()


async def test_a_repository_whose_reads_hang_does_not_block_another_in_the_same_store(
    idle_world, monkeypatch
):
    monkeypatch.setattr("bot.github.client.TIMEOUT", aiohttp.ClientTimeout(total=600))
    monkeypatch.setattr("bot.github.silence.SHARED_READ_SECONDS", 2)
    monkeypatch.setattr("bot.work.engine.DRAIN_SECONDS", 0.1)
    other = neighbours.add_other(idle_world, same_store=True)
    world = await idle_world.start()
    world.tolerates_failures = True
    await neighbours.hang_in_release(world, other)

    await released(world, await dispatched(world))

    found = await world.db.promotions.find()
    assert {p.repository: p.state for p in found} == {OTHER: "held", "acme/wheels": "released"}
    [failed] = await until(lambda: world.db.work.failing(1))
    assert f"GitHub does not answer for {OTHER}" in failed.error


async def test_a_replica_at_capacity_hands_work_back_to_other_replicas(
    idle_world, postgres, monkeypatch
):
    async def fill(*_):
        await freed.wait()

    async def hand_back(key):
        handed_back.append(key)
        await really_hand_back(key)

    idle_world.environ["DATABASE_URL"] = postgres.new_database()
    world, freed, handed_back = await idle_world.start(), asyncio.Event(), []
    really_hand_back = world.db.work.hand_back
    monkeypatch.setattr(world.db.work, "hand_back", hand_back)
    monkeypatch.setitem(FLOWS, ReleaseKey, fill)
    monkeypatch.setattr("bot.work.shares.SLOW_SECONDS", 600)
    monkeypatch.setattr("bot.work.shares.AT_ONCE", 1)
    monkeypatch.setattr("bot.work.engine.PASS_ON_SECONDS", 0.05)
    await world.db.replicas.beat("another")
    await world.context.wake(Wake(ReleaseKey("a"), {}), Wake(ReleaseKey("b"), {}))

    await until(lambda: handed_back)
    assert len(set(handed_back)) == 1
    freed.set()
    await world.settle()
    assert [await world.db.work.begin(f"release:{name}") for name in "ab"] == [{}, {}]


async def test_a_hung_command_is_given_up_so_that_the_next_one_runs(idle_world, s3, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("bot.store.aws.SILENCE_SECONDS", 0.3)
    monkeypatch.setattr("handlers.commands.flow.HUNG_SECONDS", 0.3)
    monkeypatch.setattr("handlers.commands.flow.MAX_TRIES", 1000)
    world = await idle_world.start()
    neighbours.add_hung_channels(world, 1)
    issue = world.repo.open_issue("acme")
    issue.comment("acme", "/wheelgate resume hung0")
    await world.github.delivered()
    issue.comment("acme", "/wheelgate hold nightly a bad driver")

    await until(lambda: len(issue.comments) == 4)
    first, second = (each.body for each in issue.comments if each.author != "acme")
    assert "**Not finished.**" in first
    assert "nothing ships until" in second


async def test_a_repository_without_the_app_blocks_no_other_and_builds_once_installed(idle_world):
    other = neighbours.add_other(idle_world, installed=False)
    world = await idle_world.start()

    await world.new_ref()
    assert [each.key for each in await world.db.work.failing(1)] == [f"repository:{OTHER}"]
    assert other.runs == []

    other.installed = True
    await world.context.wake(Wake(RepositoryKey(OTHER)))
    await world.settle()
    assert [run.inputs["torch_ref"] for run in other.runs] == ["release/2.14"]


async def test_pull_requests_leave_write_quota_for_nightlies_and_commands(idle_world):
    policy = changed('python = ["3.12"]\nsources', 'python = ["3.11", "3.12"]\nsources', CROWDED)
    world = await idle_world.start(policy)
    pulls = neighbours.open_pulls(world, 30)
    await world.settle()

    world.source.push("release/2.14")
    assert "nothing ships" in await reply_to(world, "/wheelgate hold fanout a bad driver")
    await world.settle()

    nightlies = [run for run in world.repo.runs if "python" in run.inputs]
    checked = {check.details_url for check in world.repo.checks}
    assert [run.html_url in checked for run in nightlies] == [True, True]
    assert len(world.repo.runs) - 2 < len(pulls)

    await neighbours.drain(world, pulls, step=61)
    built = sorted(run.inputs["scripts"] for run in world.repo.runs if run not in nightlies)
    assert built == sorted(pull.head_sha for pull in pulls)


async def test_an_idle_presubmit_is_polled_less_often_while_writes_are_backlogged(
    idle_world, monkeypatch
):
    async def reads_within(seconds):
        before = len(world.github.calls)
        await world.skip(seconds)
        routes = [call.route.rpartition("/")[2] for call in world.github.calls[before:]]
        return routes.count("jobs"), routes.count("{pull_number}")

    world = await idle_world.start(CROWDED)
    neighbours.open_pulls(world, 1)
    await world.skip(301)
    assert await reads_within(1201) == (1, 0)

    monkeypatch.setattr("bot.github.limits.Limits.has_backlog", True)
    assert [(await reads_within(1201))[0] for _ in range(3)] == [0, 0, 1]
