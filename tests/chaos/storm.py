"""Real servers under everything that can go wrong at once.

The seed fixes which cells fail, the faults' order and the pauses between kills. Where a kill
lands still depends on the machine.
"""

import asyncio
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import aiohttp
import sqlalchemy as sa

from bot.db.database import Database
from bot.db.schema import delivery
from handlers.cli.demo.rig import open_rig
from tests.chaos.maintainer import Maintainer
from tests.chaos.nights import Nights
from tests.chaos.s3_proxy import faulty_s3
from tests.support.servers import ServerProcess, SharedClock, until

FAULT_RATE = 0.1
SPEED = 20
"""Of the clock. The two minutes before an unanswered dispatch is sent again take six seconds."""


@dataclass
class Outcome:
    counts: dict
    violations: list


async def storm(root, minio, postgres, *, kills, seed):
    """Two replicas on `postgres`, or without it one server on SQLite. Four cells for each kill."""
    began, dice, pip_dice = time.monotonic(), random.Random(seed), random.Random(seed)
    aimed = 0
    async with AsyncExitStack() as stack:
        clock = SharedClock(root / "clock", SPEED)
        rig = await stack.enter_async_context(open_rig(root, clock, record=False))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        nights = Nights(rig, minio.new_bucket(), http, seed)
        if postgres:
            rig.environ["DATABASE_URL"] = postgres.new_database()
        maintainer = Maintainer(rig, nights, rig.environ | minio.environment, postgres, seed)
        s3 = faulty_s3(minio.endpoint, FAULT_RATE, seed, maintainer.on_write)
        s3 = await stack.enter_async_context(s3)
        rig.environ |= server_settings(minio) | {"AWS_ENDPOINT_URL": s3.url}
        servers = [stack.enter_context(ServerProcess(rig)) for _ in range(2 if postgres else 1)]
        await asyncio.gather(*(server.listening() for server in servers))
        db = Database(rig.environ["DATABASE_URL"], clock)
        stack.callback(db.connections.close)
        await until(lambda: _idle(db))

        github = rig.github
        github.webhook_url = [f"{server.url}/webhook" for server in servers]
        github.webhooks.disturb(drop=0.2, repeat=0.2, shuffle=True, seed=seed)
        lags = random.Random(seed)
        rig.repo.lag = lambda: (lags.choice([0, 0, 10]), lags.choice([0, 0, 30, 120]))
        github.faults.fail_randomly(FAULT_RATE, seed=seed)
        undone = set()
        for number in range(kills):
            if number == kills // 3:
                await maintainer.back_up()
            nights.push()
            await asyncio.sleep(dice.uniform(0.3, 3))
            # Left to chance, the kills would come faster than any run reaches its release.
            if number % 2:
                aimed += await _amid_a_release(nights, dice.randint(1, 10))
            if postgres and number == kills // 2:
                await _restart(postgres)
            if number == 2 * kills // 3:
                await maintainer.restore(servers)
                undone = {each.guid for each in github.webhooks.log}
                await asyncio.gather(*(server.listening() for server in servers))
            victim = dice.choice(servers)
            victim.kill()
            victim.start()
            await asyncio.gather(victim.listening(), nights.install(pip_dice))

        async def settled():
            idle = all(task.done() for task in maintainer.tasks) and not nights.unfinished()
            return idle and not await _lost(db, github) - undone

        with suppress(TimeoutError):
            await until(settled, 120 + 10 * kills, pause=0.5)
        await asyncio.gather(*nights.tasks, *maintainer.tasks, nights.install(pip_dice))
        violations = [f"delivery {guid} was lost" for guid in await _lost(db, github) - undone]
        violations += [*await faults_of_servers(servers, db, github), *nights.final_violations()]
        with suppress(TimeoutError):
            await until(lambda: not minio.open_uploads(nights.bucket), 60, pause=1)
        violations += [f"the upload of {key} is open" for key in minio.open_uploads(nights.bucket)]
        answers = Counter(each.status for each in github.webhooks.log)
        counts = {
            "cells": len(nights.cells),
            "green": sum(map(nights.is_green, nights.cells)),
            "kills": kills,
            "kills amid a release": aimed,
            **maintainer.counts,
            "takeovers": sum(server.output.count('"taking over"') for server in servers),
            "deliveries acknowledged": answers[202],
            "deliveries that failed": answers[0] + answers[503],
            "GitHub faults": sum(call.faulted for call in github.calls),
            "S3 faults": s3.faults,
            "pip installs": nights.installs,
            "seconds": round(time.monotonic() - began),
        }
        return Outcome(counts, violations)


def server_settings(minio):
    return minio.environment | {"WHEELGATE_LEASE_SECONDS": "4", "WHEELGATE_SWEEP_SECONDS": "120"}


async def faults_of_servers(servers, db, github):
    found = [f"{s.url} exited" for s in servers if s.process.poll() is not None]
    found += [f"{each.key} is parked: {each.error}" for each in await db.work.failing()]
    found += ["a delivery was answered with 500" for x in github.webhooks.log if x.status == 500]
    secrets = (github.webhook_secret, "ghs_", "PRIVATE KEY", "Bearer ")
    return found + [f"a log holds {x!r}" for x in secrets for s in servers if x in s.output]


async def _amid_a_release(nights, writes):
    """Wait for one more build to be offered, then for so many writes. False if they don't come."""

    async def grows(count, by):
        wanted = count() + by
        with suppress(TimeoutError):
            await until(lambda: count() >= wanted or not nights.unfinished(), 60, pause=0.02)
        return count() >= wanted

    return await grows(lambda: nights.offers, 1) and await grows(lambda: nights.writes, writes)


async def _restart(postgres):
    await asyncio.to_thread(postgres.crash)
    await asyncio.sleep(1)
    await asyncio.to_thread(postgres.start)


async def _idle(db):
    return not await db.work.busy()


async def _lost(db, github):
    """The deliveries that were acknowledged, and have not been worked on."""
    acknowledged = {each.guid for each in github.webhooks.log if each.status == 202}
    query = sa.select(delivery.c.id).where(delivery.c.handled)
    return acknowledged - await db.connections.read(lambda c: set(c.scalars(query)))
