import math
import threading

import pytest

from bot.work import worker
from bot.work.keys import CommandKey, PullsKey, ReleaseKey
from bot.work.queue import Wake
from handlers.work import FLOWS
from tests.support.servers import until


@pytest.mark.slow
async def test_a_turn_that_times_out_in_a_store_ends_before_the_next_begins(world, monkeypatch):
    freed, seen = threading.Event(), []

    def copy():
        seen.append("begun")
        freed.wait(2)
        seen.append("ended")
        freed.set()

    async def release(context, *_):
        await context.blocking(copy)

    monkeypatch.setitem(FLOWS, ReleaseKey, release)
    monkeypatch.setattr(worker, "TURN_SECONDS", 0.2)
    await world.context.wake(Wake(ReleaseKey("store")))
    await until(lambda: seen)
    await world.context.wake(Wake(ReleaseKey("store")))
    await until(lambda: len(seen) >= 4)
    monkeypatch.undo()
    await world.skip(10)

    assert seen[:4] == ["begun", "ended"] * 2


async def test_the_pull_request_sweep_reads_the_policy_again_only_after_an_event(world):
    for message, readings in ((None, 0), ({}, 1)):
        before = len(world.github.calls)
        await world.context.wake(Wake(PullsKey("acme/wheels"), message))
        await world.settle()

        paths = [call.path for call in world.github.calls[before:]]
        assert paths.count("/repos/acme/wheels") == readings


async def test_a_key_that_cannot_be_read_fails_and_holds_no_slot(world):
    names = ["command:acme/wheels", "run:acme/wheels:x"]
    world.tolerates_failures = True
    await world.context.wake(*map(Wake, names))
    await world.settle()

    assert [work.key for work in await world.db.work.failing(1)] == names


async def test_during_a_webhook_flood_commands_run_and_other_work_waits(world, monkeypatch):
    async def note(_context, key, _messages):
        seen.append(key.kind)

    seen = []
    monkeypatch.setitem(FLOWS, ReleaseKey, note)
    monkeypatch.setitem(FLOWS, CommandKey, note)
    monkeypatch.setattr("bot.work.engine.FLOOD_PACE_SECONDS", 600)
    world.db.work.flooded_at = math.inf
    await world.context.wake(Wake(ReleaseKey("store")))
    await world.context.wake(Wake(CommandKey("acme/wheels", "1")))
    assert await until(lambda: seen) == ["command"]

    world.db.work.flooded_at = -math.inf
    await world.settle()
    assert seen == ["command", "release"]
