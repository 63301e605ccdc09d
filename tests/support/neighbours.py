"""Bad neighbours in a `world`: stores and repositories that hang, and crowds of pull requests."""

import asyncio
import math
from contextlib import asynccontextmanager

import sqlalchemy as sa
from aiohttp import web

from bot.db.schema import work
from bot.policy.load import DEFAULT_PATH
from bot.releases import holds
from tests.support.policies import POLICY, adding
from tests.support.pulls import CHANGE, PRESUBMIT
from tests.support.recovery import decision
from tests.support.servers import until

OTHER = "acme/other"
_PRESUBMIT = "^(pull|commit|dispatch):"
CROWDED = adding("channels.presubmit", "max_runs = 1000", PRESUBMIT)
"""Each pull request gets its run at once."""


class SilentS3:
    """It takes calls and answers none until `answering` is set. Then it denies them all."""

    def __init__(self):
        self.answering, self.buckets, self.calls = asyncio.Event(), set(), 0

    async def answer(self, request):
        self.buckets.add(request.path.split("/")[1])
        self.calls += 1
        await self.answering.wait()
        return web.Response(status=403)


@asynccontextmanager
async def silent_s3():
    s3, app = SilentS3(), web.Application()
    app.router.add_route("*", "/{path:.*}", s3.answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    s3.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield s3
    finally:
        s3.answering.set()
        await runner.cleanup()


def serve(world, *repositories):
    """Configure these before the world's own repository, each with every store."""
    stores = f'stores = ["{world.stores.as_uri()}", "s3://hung/"]'
    names = (*repositories, world.repo.full_name)
    config = "".join(f'[repositories."{name}"]\n{stores}\n' for name in names)
    (world.root / "server.toml").write_text(config)


def add_hung_channels(world, count):
    """Push a policy with channels `hung0` and so on, each with a release store on S3."""
    channels = "".join(
        f'[channels.hung{n}]\nworkflows = ["linux"]\npython = ["3.12"]\nrefs = ["main"]\n'
        f'staging = "s3://hung/staging/"\nrelease = "s3://hung/{n}/"\n'
        f'release_url = "{world.index_url}hung{n}/"\n'
        for n in range(count)
    )
    world.push_policy(world.localise(POLICY) + channels)


def add_other(world, *, installed=True, same_store=False):
    """A second repository, which follows the same source."""
    other = world.github.add_repository(OTHER, installed=installed)
    other.add_workflow("release.yml", [])
    other.add_workflow(
        "build.yml", ["families", "tested", "python", "torch_ref", "torch_sha", "build_id"]
    )
    policy = POLICY if same_store else POLICY.replace("s3://wheels/", "s3://wheels/other-")
    other.push(files={DEFAULT_PATH: world.localise(policy)})
    serve(world, OTHER)
    return other


def hang_reads(world, other, runs):
    """Have every read of a repository hang, and start runs that the server will try to read."""
    fault = world.github.faults.fail("GET", f"/repos/{OTHER}*", "hang", times=math.inf)
    for _ in range(runs):
        other.start_run("release.yml", event="schedule")
    return fault


async def hang_in_release(world, other):
    """Have a repository's run pass, and its reads hang when its promotion is being cleared."""
    world.source.push("release/2.13")
    await world.settle()
    own, (run,) = await world.story(world.repo.runs[-1]), other.runs
    pipeline = await world.pipeline(run)
    await own.finish(failing=["gfx94X"])
    await holds.hold(world.context, OTHER, "nightly", decision(world))
    pipeline.play()
    run.finish()
    await world.settle()
    fault = world.github.faults.fail("GET", f"/repos/{OTHER}*", "hang", times=math.inf)
    await holds.resume(world.context, OTHER, "nightly", decision(world))
    await until(lambda: fault.hits)


async def dispatched(world, ref="release/2.14", patience=60):
    """Push a ref, and return its run. Unlike the world's own steps, it waits for nothing else."""

    async def tied():
        return await world.db.builds.first(
            repository=world.repo.full_name, channel="nightly", state="running"
        )

    world.source.push(ref)
    build = await until(tied, patience)
    return await world.story(next(run for run in world.repo.runs if run.id == build.run_id))


async def released(world, story, patience=60):
    story.cell.play()
    story.run.finish()
    await until(lambda: world.db.promotions.count(state="released"), patience)


async def reply_to(world, command, patience=60):
    issue = world.repo.open_issue("acme")
    issue.comment("acme", command)
    return (await until(lambda: issue.comments[1:], patience))[0].body


def open_pulls(world, count):
    return [world.repo.open_pull("acme", CHANGE) for _ in range(count)]


async def drain(world, pulls, step=20):
    """Let time pass until each pull request has a run, and no work on one is left to do.

    Returns the simulated seconds.
    """
    began, left = world.clock(), sa.select(work.c.key).where(work.c.key.regexp_match(_PRESUBMIT))
    await world.settle(600)
    while await world.db.connections.read(lambda db: db.scalar(left)):
        assert world.clock() - began < 4 * 3600
        world.clock.advance(step)
        await world.settle(600)
    assert all(pull.checks for pull in pulls)
    return world.clock() - began
