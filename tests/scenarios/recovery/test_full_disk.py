"""The server's files cannot grow for a while."""

import asyncio
import os
import resource
import sqlite3
import sys

import pytest
from dbos._sys_db import SystemDatabase

from bot.files import MIB
from tests.support.policies import POLICY
from tests.support.servers import ServerProcess, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")


def limit_files(server, size):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("full", ["log", "log and database"])
async def test_work_catches_up_after_a_full_disk(idle_world, full):
    world = idle_world
    world.push_policy(world.localise(POLICY))
    with ServerProcess(world.rig, WHEELGATE_SWEEP_SECONDS="1") as server:
        await server.listening()
        world.github.webhook_url = f"{server.url}/webhook"
        await until(lambda: any(c.path.endswith("release.yml/runs") for c in world.github.calls))
        [log] = world.root.glob("server-*.log")
        os.truncate(log, 64 * MIB)
        # The disk fills up during a turn. Then a sweep fails, which is logged.
        fault = world.github.faults.fail("POST", "*/dispatches", "hang", after=True, seconds=1)
        world.source.push("release/2.14")
        await until(lambda: fault.hits)
        limit_files(server, 64 * MIB if full == "log" else 0)
        world.github.faults.fail("GET", "*/release.yml/runs", 422)
        world.source.push("release/2.15")
        await asyncio.sleep(4)
        if full == "log":
            await until(lambda: len(world.repo.runs) == 2, 30)
            assert all(each.status < 500 for each in world.github.webhooks.log)

        limit_files(server, resource.RLIM_INFINITY)
        os.truncate(log, 0)
        world.source.push("release/2.16")
        await until(lambda: len(world.repo.runs) == 3)
        # Only the timer starts a sweep.
        sweeps = len(world.github.calls)
        await until(
            lambda: sum(c.path.endswith("yml/runs") for c in world.github.calls[sweeps:]) > 5
        )
        server.process.terminate()

        assert await server.exited() == 0
        assert server.logs[-1]["event"] == "stopped"
    world.github.webhook_url = None


@pytest.mark.parametrize(
    "failing",
    [
        ["update_workflow_outcome"],
        ["check_operation_execution"],
        ["check_operation_execution", "update_workflow_outcome"],
    ],
    ids=["after the turn", "before the turn", "both"],
)
async def test_a_workflow_that_dbos_could_not_record_does_not_block_its_key(
    idle_world, monkeypatch, failing
):
    def full(*_arguments, **_options):
        writes.append(None)
        raise sqlite3.OperationalError("database or disk is full")

    idle_world.environ["WHEELGATE_LEASE_SECONDS"] = "2"
    world, writes = await idle_world.start(), []
    with monkeypatch.context() as patch:
        for name in failing:
            patch.setattr(SystemDatabase, name, full)
        world.source.push("release/2.14")
        await until(lambda: len(writes) >= len(failing))
        await asyncio.sleep(0.2)
    world.source.push("release/2.15")
    await world.rig.settle(patience=15)

    assert len(world.repo.runs) == 2
