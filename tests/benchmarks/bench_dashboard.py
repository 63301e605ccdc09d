"""The cost of each page with 90 nights of 50 runs, every one a real build of the example policy.

From the repository's root: python -m tests.benchmarks.bench_dashboard
"""

import asyncio
import logging
import resource
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import aiohttp

from bot.examples import example
from bot.logs import configure_logs
from bot.sandbox.history import observing
from bot.sandbox.pipeline import Pipeline
from handlers.cli.demo.rig import open_rig

NIGHTS, RUNS = 90, 50
CHANNEL = "/r/acme/wheels/channels/nightly"


async def fill(rig):
    terms = rig.terms("nightly", "linux-fanout")
    run, key = rig.repo.start_run(terms.workflow.file), ("3.12", "nightly")
    Pipeline(run, terms, rig.clock, *key, terms.expect(terms.cell(*key)).families).play(
        failing=["gfx1151"]
    )
    run.finish()
    await rig.settle()
    build = await rig.context.db.builds.first(run_id=run.id)
    for night in range(NIGHTS):
        at = build.created_at - timedelta(days=night)
        ids = (10**9 + night * RUNS + each for each in range(RUNS))
        await rig.context.db.builds.add(
            *(build.replace(id=str(each), run_id=each, created_at=at) for each in ids)
        )
    print(f"{NIGHTS * RUNS} builds of {len(build.model_dump_json()) // 1024} KiB")


async def main(root):
    async with open_rig(root, record=False) as rig:
        rig.push_policy(rig.localise(observing(example("therock.toml"), "nightly")))
        await rig.start()
        await fill(rig)
        family, run = f"{CHANNEL}/families/gfx1151", f"/r/acme/wheels/runs/{10**9}"
        for path in ("/", "/", "/status.json", CHANNEL, family, run):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            wall, cpu = time.perf_counter(), time.process_time()
            async with aiohttp.request("GET", rig.server.url + path, raise_for_status=True) as got:
                size = len(await got.read())
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) // 1024
            print(f"{path}: {wall:.2f} s, {cpu:.2f} s of CPU, {size} bytes, peak +{grown} MiB")


if __name__ == "__main__":
    configure_logs(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
