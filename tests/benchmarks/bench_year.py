"""A store with a year of nightlies beside a new one: a promotion, a poll and a yank.

python -m tests.benchmarks year

A year is 3,650 links on each of 32 pages, and 3,650 receipts. The CPU is that of a real server.
The old wheels are not in the store.
"""

import asyncio
import os
import subprocess
import sys
import time
from statistics import median

import pytest

from bot.db.database import Database
from bot.index.pages import Pages
from bot.index.staging import write_page
from bot.store.urls import open_store
from bot.wheels.pages import Link
from bot.work.keys import ReleaseKey
from bot.work.queue import Wake
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import keep_bytecode, note, report, run
from tests.benchmarks.year import FILES, YEAR, age, almost_passed, caught_up, passed, policy_with
from tests.support.minio import running_minio, use_environment
from tests.support.servers import ServerProcess

ROUNDS, WAITING = 3, 10
PEAK = "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()))"


async def cpu_of(server, work):
    before = server.cpu_seconds
    await work
    return server.cpu_seconds - before


async def promotions(rig, server, db):
    times = {"new": [], "old": []}
    for _ in range(ROUNDS):
        for channel, seconds in times.items():
            cell = await almost_passed(rig, channel)
            seconds.append(await cpu_of(server, passed(rig, cell)))
            build = await db.builds.first(run_id=cell.run.id)
            assert await db.promotions.count(build_id=build.id, state="released")
    new, old = map(median, times.values())
    figure = f"CPU of a promotion of {FILES} files: new {new:.2f} s, a year {old:.2f} s"
    report(f"{figure}, {old / new:.1f} times", "under 3", old / new < 3)
    return cell.run.id


async def polls(rig, server, db, policy):
    store = rig.policy.channels["old"].release
    links = (Link(f"rocm-7.1.0a{20200000 + number}.tar.gz") for number in range(YEAR))
    write_page(open_store(store), "rocm/", links)
    for number in range(WAITING):
        await passed(rig, await almost_passed(rig, "old", [f"rocm==7.1.0a{20260000 + number}"]))

    async def poll():
        await db.work.wake(Wake(ReleaseKey(store)))
        await caught_up(rig)
        assert await db.promotions.count(state="waiting") == WAITING

    seconds = median([await cpu_of(server, poll()) for _ in range(ROUNDS)])
    report(f"CPU of a poll of {WAITING} that wait: {seconds:.2f} s", "0.2 s", seconds <= 0.2)
    before = server.cpu_seconds
    rig.push_policy(f"{policy}# changed\n")
    await caught_up(rig)
    await poll()
    note(f"A new policy, and every check of the ten: {server.cpu_seconds - before:.2f} s")


def yank(rig, run_id):
    start = f"{PEAK}; runpy.run_module('handlers.cli', run_name='__main__')"
    command = [sys.executable, "-c", start, "yank", str(run_id), "--reason=Broken.", "--actor=acme"]
    began, cpu = time.perf_counter(), sum(os.times()[2:4])
    said = subprocess.check_output(command, env=os.environ | rig.environ, text=True)
    seconds = time.perf_counter() - began
    cpu = sum(os.times()[2:4]) - cpu
    megabytes = int(said.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    links = Pages(open_store(rig.policy.channels["old"].release)).links("torch/")
    assert [link.yanked for link in links] == [None] * (YEAR + ROUNDS - 1) + ["Broken."]
    report(f"wheelgate yank, to its exit: {seconds:.2f} s, CPU {cpu:.2f} s", "2 s", seconds <= 2)
    report(f"wheelgate yank, peak memory: {megabytes:.0f} MB", "150 MB", megabytes <= 150)


async def measure(root, store=None):
    root.mkdir()
    async with open_rig(root, record=False) as rig:
        store = store or f"{rig.stores.as_uri()}/"
        rig.configure(store=store)
        rig.push_policy(policy := policy_with(["new", "old"]).replace("s3://wheels/", store))
        with ServerProcess(rig, WHEELGATE_SWEEP_SECONDS="3600") as server:
            await server.listening()
            rig.github.webhook_url = f"{server.url}/webhook"
            await caught_up(rig)
            db = Database(rig.environ["DATABASE_URL"], time.time)
            for channel in rig.policy.channels:
                await passed(rig, await almost_passed(rig, channel))
            await asyncio.to_thread(age, rig, "old")
            await caught_up(rig)
            last = await promotions(rig, server, db)
            await polls(rig, server, db, policy)
            db.connections.close()
        await asyncio.to_thread(yank, rig, last)


async def main(root):
    keep_bytecode(root / "bytecode")
    if "minio" not in sys.argv:
        note("A directory:")
        await measure(root / "directory")
    if "directory" not in sys.argv:
        note("MinIO:")
        with running_minio() as minio, pytest.MonkeyPatch.context() as patch:
            use_environment(minio, patch)
            await measure(root / "minio", minio.new_bucket().store)


if __name__ == "__main__":
    run(main)
