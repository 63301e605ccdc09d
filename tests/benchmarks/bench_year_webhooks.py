"""How long a webhook waits while eight stores, each with a year of nightlies, promote at once.

python -m tests.benchmarks year_webhooks
"""

import asyncio
import hmac
import json
import time
from statistics import median
from uuid import uuid4

import aiohttp

from bot.db.database import Database
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import note, report, run
from tests.benchmarks.year import age, almost_passed, caught_up, passed, policy_with
from tests.support.servers import ServerProcess

CHANNELS = [f"store{number}" for number in range(8)]
ROUNDS = 2


async def keep_sending(rig, latencies):
    """Repeat a job's event under new delivery ids, so that the server must store each."""
    event = next(each for each in rig.github.webhooks.log if each.event == "workflow_job")
    body = json.dumps(event.payload).encode()
    signature = hmac.digest(rig.github.webhook_secret.encode(), body, "sha256").hex()
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": event.event,
        "X-Hub-Signature-256": f"sha256={signature}",
    }
    async with aiohttp.ClientSession(headers=headers) as http:
        while True:
            began, delivery = time.perf_counter(), {"X-GitHub-Delivery": str(uuid4())}
            async with http.post(rig.github.webhook_url, data=body, headers=delivery) as answer:
                assert answer.status == 202
            latencies.append(time.perf_counter() - began)
            await asyncio.sleep(0.02)


async def promote_all(rig, db, latencies):
    cells = [await almost_passed(rig, channel) for channel in CHANNELS]
    builds = [(await db.builds.first(run_id=cell.run.id)).id for cell in cells]
    sender, began = asyncio.create_task(keep_sending(rig, latencies)), time.perf_counter()
    for cell in cells:
        cell.test("gfx1151")
        cell.run.finish()
    while await db.promotions.count(build_id=builds, state="released") < len(cells):
        assert not sender.done(), sender.exception()
        assert time.perf_counter() - began < 300
        await asyncio.sleep(0.2)
    sender.cancel()
    return time.perf_counter() - began


async def main(root):
    async with open_rig(root, record=False) as rig:
        rig.push_policy(rig.localise(policy_with(CHANNELS)))
        with ServerProcess(rig, WHEELGATE_SWEEP_SECONDS="3600") as server:
            await server.listening()
            rig.github.webhook_url = f"{server.url}/webhook"
            await caught_up(rig)
            await passed(rig, *[await almost_passed(rig, channel) for channel in CHANNELS])
            for channel in CHANNELS:
                await asyncio.to_thread(age, rig, channel)
            db, latencies = Database(rig.environ["DATABASE_URL"], time.time), []
            seconds = [await promote_all(rig, db, latencies) for _ in range(ROUNDS)]
            db.connections.close()
            note(f"All eight in {median(seconds):.1f} s. The server has {server.memory_mb:.0f} MB.")
    worst, usual = max(latencies), median(latencies)
    figure = f"Slowest of {len(latencies)} webhooks: {worst:.2f} s; median {usual:.3f} s"
    report(figure, "under 0.5 s", worst < 0.5)


if __name__ == "__main__":
    run(main)
