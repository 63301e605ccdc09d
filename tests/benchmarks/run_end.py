"""Copying ahead through the whole server: from a run's end, and for a cell that is blocked."""

import asyncio
import base64
import hashlib
import os
import time
import zipfile
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial

from bot.files import MIB
from bot.sandbox.pipeline import Pipeline
from bot.sandbox.wheels import build_wheels
from bot.settings import Settings
from bot.store import aws
from bot.store.urls import open_store
from bot.work.context import open_database
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.bench_latency import FILES, POLICY
from tests.benchmarks.load import worked_off
from tests.support.servers import ServerProcess, until

REAL_SIZES = [size * MIB for size in (115, 480, 160, *[45] * 26, *[1] * 35)]
"""Those of a real cell of 64 wheels."""


def build_padded(build, sizes, dist):
    """Build a cell's wheels, and add random bytes to each."""
    for path, size in zip(build(dist), sizes, strict=True):
        with zipfile.ZipFile(path) as wheel:
            files = {name: wheel.read(name) for name in wheel.namelist()}
        name, data = f"{path.name.partition('-')[0]}/kernels.bin", os.urandom(size)
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record = next(each for each in files if each.endswith("/RECORD"))
        files[record] += f"{name},sha256={digest},{size}\n".encode()
        with zipfile.ZipFile(path, "w") as wheel:
            for member, content in ({name: data} | files).items():
                wheel.writestr(member, content)


@asynccontextmanager
async def _rig_on(root, bucket):
    root.mkdir()
    async with open_rig(root, record=False) as rig:
        rig.configure(store=bucket.store)
        policy = POLICY.replace("s3://wheels/", bucket.store)
        rig.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
        yield rig


async def _built(rig, ref, sizes):
    """A new run whose build has ended."""
    count = len(rig.repo.runs)
    rig.github.repositories["acme/pytorch"].push(ref)
    [run] = await until(lambda: rig.repo.runs[count:])
    terms = rig.terms("nightly", "linux")
    cell = Pipeline(run, terms, rig.clock, "3.12", ref, run.inputs["families"].split(";"))
    devices = [device for family in terms.policy.families.values() for device in family.devices]
    wheels = {"version": cell.version, "devices": devices, "packages": terms.workflow.packages}
    build = partial(build_wheels, platform="linux", python="3.12", **wheels)
    staged = await asyncio.to_thread(cell.stage_from, partial(build_padded, build, sizes))
    cell.stage = lambda: staged
    cell.play(only=["gfx94X"])
    cell.job("gfx1151").start()
    return cell


async def _heard(rig):
    """Wait until the server has acted on every event."""
    await rig.github.delivered()
    await worked_off(rig.environ["DATABASE_URL"])


async def _one_release(rig, db, minio, bucket, ref):
    cell = await _built(rig, ref, REAL_SIZES)
    await _heard(rig)
    assert len(minio.open_uploads(bucket)) == FILES
    cell.test("gfx1151")
    await _heard(rig)
    build = await db.builds.first(run_id=cell.run.id)

    def released():
        return db.promotions.count(build_id=build.id, state="released")

    os.sync()
    began = time.perf_counter()
    cell.run.finish()
    await until(released, 300, pause=0.025)
    took = time.perf_counter() - began
    await worked_off(rig.environ["DATABASE_URL"])
    store = open_store(bucket.store)
    store.delete([key for key in store.walk("") if key.endswith(".whl")])
    return took


async def from_the_runs_end(root, minio, rounds):
    """For each round, the seconds until a real server has recorded the release of a real cell."""
    async with _rig_on(root, bucket := minio.new_bucket()) as rig:
        with ServerProcess(rig) as server:
            await server.listening()
            await worked_off(rig.environ["DATABASE_URL"])
            rig.github.webhook_url = f"{server.url}/webhook"
            async with open_database(Settings(rig.environ)) as db:
                refs = (f"release/2.{20 + number}" for number in range(rounds))
                return [await _one_release(rig, db, minio, bucket, ref) for ref in refs]


async def wasted_calls(root, minio):
    """By operation, a server's calls to S3 for a cell of small files whose last test fails."""
    async with _rig_on(root, bucket := minio.new_bucket()) as rig:
        await rig.start()
        cell, calls = await _built(rig, "release/2.20", [1] * FILES), Counter()

        def count(model, **_):
            calls[model.name] += 1

        aws.client("s3").meta.events.register("before-call.s3", count)
        await _heard(rig)
        assert len(minio.open_uploads(bucket)) == FILES
        cell.test("gfx1151", "failure")
        cell.run.finish()
        await rig.settle()
        aws.client("s3").meta.events.unregister("before-call.s3", count)
        assert minio.open_uploads(bucket) == []
        return calls
