"""From the end of a run, whose every leg left evidence, to the updated check, and to its release.

A real server releases 64 small wheels. Each time is the median of seven.

python -m tests.benchmarks latency
"""

import asyncio
import time
from statistics import median
from urllib.parse import quote

import aiohttp
import pytest

from bot.sandbox.clients import installed_versions, pip_install
from bot.sandbox.pipeline import Pipeline
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.load import worked_off
from tests.benchmarks.targets import report, run
from tests.support.minio import running_minio, use_environment
from tests.support.policies import changed
from tests.support.postgres import running_postgres
from tests.support.servers import ServerProcess, until

RUNS, FILES = 7, 64
RUN_END_SECONDS = 1
"""After its last job. The check and the release both wait for the end of the run."""
POLICY = changed('["gfx942"]', str([f"gfx{2000 + number}" for number in range(FILES - 5)]))


async def one_run(rig, http, ref):
    """Seconds until the check has passed, and until the index offers torch."""
    count = len(rig.repo.runs)
    rig.github.repositories["acme/pytorch"].push(ref)
    [started] = await until(lambda: rig.repo.runs[count:])
    terms = rig.terms("nightly", "linux")
    cell = Pipeline(started, terms, rig.clock, "3.12", ref, started.inputs["families"].split(";"))
    cell.play(only=["gfx94X"])
    cell.job("gfx1151").start()
    assert len(cell.manifest.files) == FILES
    await rig.github.delivered()
    await worked_off(rig.environ["DATABASE_URL"])

    def passed():
        checks = [each for each in rig.repo.checks if each.details_url == started.html_url]
        return checks[-1].conclusion == "success"

    async def offered():
        async with http.get(f"{terms.channel.release_url}torch/") as page:
            return quote(cell.version) in await page.text()

    async def seconds_until(condition):
        await until(condition, pause=0.025)
        return time.perf_counter() - began

    cell.test("gfx1151")
    await asyncio.sleep(RUN_END_SECONDS)
    assert not passed()
    began = time.perf_counter()
    started.finish()
    took = await asyncio.gather(seconds_until(passed), seconds_until(offered))
    assert len(started.artifacts) == 3
    return *took, cell.version


async def measure(name, root, bucket=None, **environ):
    root.mkdir()
    async with open_rig(root, record=False) as rig, aiohttp.ClientSession() as http:
        rig.environ |= environ
        if bucket:
            rig.configure(store=bucket.store)
            policy = POLICY.replace("s3://wheels/", bucket.store)
            rig.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
        else:
            rig.push_policy(rig.localise(POLICY))
        with ServerProcess(rig) as server:
            await server.listening()
            await worked_off(rig.environ["DATABASE_URL"])
            rig.github.webhook_url = f"{server.url}/webhook"
            runs = [await one_run(rig, http, f"release/2.{20 + n}") for n in range(RUNS)]
        checks, releases, versions = zip(*runs, strict=True)
        index = rig.policy.channels["nightly"].release_url
        resolved = await asyncio.to_thread(
            pip_install, index, ["torch[device-gfx1151]"], platform="linux", python="3.12"
        )
        assert installed_versions(resolved)["torch"] == versions[-1]
    for what, times, target in (("check", checks, 1.5), ("release", releases, 4)):
        figure = f"{name}, to the {what}: median {median(times):.2f} s, worst {max(times):.2f} s"
        report(figure, f"{target} s", median(times) < target)


async def main(root):
    await measure("SQLite and a directory", root / "small")
    with running_minio() as minio, running_postgres() as db, pytest.MonkeyPatch.context() as patch:
        use_environment(minio, patch)
        name, bucket = "PostgreSQL and MinIO", minio.new_bucket()
        await measure(name, root / "large", bucket, DATABASE_URL=db.new_database())


if __name__ == "__main__":
    run(main)
