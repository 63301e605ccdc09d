"""Real server processes: takeover, draining, the lock on SQLite, and their logs."""

import asyncio
import time
from unittest.mock import AsyncMock

import pytest

from bot.errors import Refused
from bot.settings import Settings
from bot.tracking import sweep
from handlers.web.server import running
from tests.support.policies import POLICY
from tests.support.servers import ServerProcess, until

pytestmark = pytest.mark.slow

# A server whose sweep of a repository hangs in a store, with a shorter drain to wait through.
_HUNG = """
import logging, time
from bot.work import engine, keys
from handlers.cli.serve import serve
from handlers.work import FLOWS

async def hang(context, subject, messages):
    logging.getLogger("botocore").warning("hanging")
    await context.blocking(time.sleep, 600)

FLOWS[keys.RepositoryKey], engine.DRAIN_SECONDS = hang, 1
serve()
"""


async def hang_at_dispatch(world, server, seconds=3600):
    """Have a server send a dispatch that GitHub carries out, and is slow to answer."""
    # The first sweep ends with this list. While it goes on, it could find the run.
    await until(lambda: any(call.path.endswith("release.yml/runs") for call in world.github.calls))
    await server.listening()
    world.github.webhook_url = f"{server.url}/webhook"
    # The run's own event would tie it to its build.
    world.github.events.remove("workflow_run")
    fault = world.github.faults.fail("POST", "*/dispatches", "hang", after=True, seconds=seconds)
    world.source.push("release/2.14")
    await until(lambda: fault.hits)


async def test_work_is_taken_over_from_a_dead_replica_but_not_a_live_one(
    idle_world, postgres, monkeypatch
):
    world = idle_world
    # The second replica's sweep would find the run too, without taking any work over.
    monkeypatch.setattr(sweep, "_catch_up", AsyncMock())
    world.environ |= {"DATABASE_URL": postgres.new_database(), "WHEELGATE_LEASE_SECONDS": "3"}
    world.push_policy(world.localise(POLICY))
    with ServerProcess(world.rig) as first:
        await hang_at_dispatch(world, first)
        world.github.webhook_url = None
        async with running(Settings(world.environ)) as second:
            builds = second.context.db.builds
            await asyncio.sleep(4)
            assert await builds.count(state="sending") == 1

            first.kill()
            await until(lambda: builds.count(state="running"), 30)

    assert len(world.repo.runs) == 1


async def test_sigterm_exits_cleanly_and_the_next_server_finishes_the_work(
    idle_world, database_url
):
    world = idle_world
    world.environ["DATABASE_URL"] = database_url
    world.push_policy(world.localise(POLICY))
    with ServerProcess(world.rig) as server:
        await hang_at_dispatch(world, server, seconds=1)
        server.process.terminate()
        assert await server.exited() == 0

    events = [line["event"] for line in server.logs]
    assert events.index("dispatch unanswered") < events.index("stopped")
    assert next(line for line in server.logs if line["event"] == "dispatch unanswered")["work"]
    for secret in (world.github.webhook_secret, "PRIVATE KEY", "ghs_", "Bearer"):
        assert secret not in server.output

    await world.rig.start()
    await world.skip(10)
    [started] = world.repo.runs
    await (await world.story(started)).finish()
    assert world.released()


async def test_a_hung_store_does_not_hold_up_the_exit_or_the_next_server(idle_world, postgres):
    world = idle_world
    world.environ["DATABASE_URL"] = postgres.new_database()
    world.push_policy(world.localise(POLICY))
    with ServerProcess(world.rig, command=["-c", _HUNG]) as server:
        await until(lambda: "hanging" in server.output)
        server.process.terminate()
        assert await server.exited(25) == 0
    assert {"event": "hanging", "logger": "botocore"}.items() <= next(
        line for line in server.logs if "logger" in line
    ).items()

    began = time.monotonic()
    await world.rig.start()
    assert time.monotonic() - began < world.context.settings.lease_seconds
    assert (await world.new_ref()).check.status == "in_progress"


async def test_sqlite_refuses_a_second_server_but_not_a_command(world):
    with pytest.raises(Refused, match=r"Another server is using .*wheelgate\.sqlite"):
        async with running(Settings(world.environ)):
            pass

    assert await world.wheelgate("parked") == (0, "Nothing is parked.\n")
    assert (await world.new_ref()).check.status == "in_progress"
