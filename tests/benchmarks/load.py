"""Signed job events, sent to a server on loopback as fast as it answers."""

import asyncio
import hmac
import itertools
import json
import re
import time
from uuid import uuid4

from bot.db.database import Database
from tests.benchmarks.nightly import nightly_policy, start_nightly
from tests.support.servers import until

CONNECTIONS, BODY_BYTES, RUNS = 32, 10_000, 4


def job_events(rig):
    """The 780 events of each of four nightlies, interleaved: a request's tail for each, for ever.

    The sandbox holds these runs, so the workers read, judge and show them.
    """
    rig.push_policy(rig.localise(nightly_policy()))
    runs = []
    for _ in range(RUNS):
        first = len(rig.github.webhooks.log)
        for cell in start_nightly(rig):
            cell.play(failing=["gfx900"] if cell.python == "3.10" else [])
        runs.append(
            [each for each in rig.github.webhooks.log[first:] if each.event == "workflow_job"]
        )
    secret = rig.github.webhook_secret.encode()
    events = itertools.chain.from_iterable(zip(*runs, strict=True))
    return itertools.cycle([_request_tail(each.payload, secret) for each in events])


def _request_tail(payload, secret):
    payload["padding"] = "x" * (BODY_BYTES - len(json.dumps(payload)) - 15)
    body = json.dumps(payload).encode()
    return (
        f"\r\nX-Hub-Signature-256: sha256={hmac.digest(secret, body, 'sha256').hex()}"
        "\r\nX-GitHub-Event: workflow_job\r\nContent-Type: application/json"
        f"\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode() + body


async def send(port, events, *, count=10**6, seconds=600):
    """Each delivery's latency, and the time that all took. Bare sockets spare the cores."""
    latencies, numbers, began = [], iter(range(count)), time.perf_counter()

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in numbers:
            if (start := time.perf_counter()) > began + seconds:
                break
            head = f"POST /webhook HTTP/1.1\r\nHost: 127.0.0.1\r\nX-GitHub-Delivery: {uuid4()}"
            writer.write(head.encode() + next(events))
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 202"), answer
            await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", answer)[1]))
            latencies.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return latencies, time.perf_counter() - began


async def worked_off(database_url):
    """Wait until the workers have nothing to do. Returns how long that took."""
    db, began = Database(database_url, time.time), time.perf_counter()

    async def idle():
        return not await db.work.busy()

    try:
        await until(idle, 600, pause=0.1)
        assert await db.work.failing(at_least=1) == []
    finally:
        db.connections.close()
    return time.perf_counter() - began
