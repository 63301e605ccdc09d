import asyncio

import aiohttp
import sqlalchemy as sa

from bot.work import engine
from bot.work.engine import Engine
from bot.work.keys import SweepKey
from bot.work.queue import Wake
from tests.support.servers import until


async def get(world, path="/healthz"):
    async with aiohttp.request("GET", world.server.url + path) as answer:
        return answer.status, await answer.text()


async def test_a_dead_database_is_noticed_and_its_return_loses_nothing(idle_world, postgres):
    idle_world.environ["DATABASE_URL"] = postgres.new_database()
    world = await idle_world.start()
    assert await get(world) == (200, '{"status": "ok"}')

    await asyncio.to_thread(postgres.crash)
    try:
        world.source.push("release/2.14")
        await world.github.delivered()
        status, text = await get(world)
        assert (status, "database does not answer" in text) == (503, True)
        assert "wheelgate_database_up 0.0" in (await get(world, "/metrics"))[1]
        assert {d.status for d in world.github.webhooks.log[-3:] if d.event == "push"} == {503}
    finally:
        await asyncio.to_thread(postgres.start)
    await world.skip(301)

    assert (await get(world))[0] == 200
    assert len(world.repo.runs) == 1


async def test_a_database_that_can_only_be_read_is_noticed(idle_world, postgres, monkeypatch):
    async def refuses_writes():
        return "takes no writes" in (await get(world))[1]

    def read_only(connection):
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")

    idle_world.environ |= {"DATABASE_URL": postgres.new_database(), "WHEELGATE_LEASE_SECONDS": "2"}
    world = await idle_world.start()
    monkeypatch.setattr(engine, "STALL_SECONDS", 2)
    sa.event.listen(world.db.connections.engine, "begin", read_only)
    world.source.push("release/2.14")
    await world.github.delivered()

    assert [d.status for d in world.github.webhooks.log if d.event == "push"][-1] == 503
    await until(refuses_writes, 20)


async def test_a_queue_that_nobody_takes_work_from_is_noticed(world, monkeypatch):
    monkeypatch.setattr(Engine, "enqueue", lambda *_: None)
    await world.context.wake(Wake(SweepKey()))
    world.clock.advance(100)

    status, text = await get(world)
    assert (status, "none is running" in text) == (503, True)


async def test_the_health_check_fails_when_timers_stop_firing(world, monkeypatch):
    async def failing():
        return (await get(world))[0] == 503

    monkeypatch.setattr(engine, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(world.db.work, "wake_due", asyncio.Event().wait)
    await until(failing, 10)

    assert "not being queued" in (await get(world))[1]
