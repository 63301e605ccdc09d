"""How long a dispatch, a release and a hold take alone, and beside one bad neighbour.

python -m tests.benchmarks neighbours
"""

import os
import time
from contextlib import asynccontextmanager

from bot.github.silence import SHARED_READ_SECONDS
from bot.work import engine
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import note, report, run
from tests.support import neighbours
from tests.support.servers import until
from tests.support.world import World

PATIENCE, SLACK = 45, 3


@asynccontextmanager
async def alone(world):
    yield await world.start()


@asynccontextmanager
async def eight_stores_that_hang(world):
    async with neighbours.silent_s3() as s3:
        os.environ.update(
            AWS_ENDPOINT_URL=s3.url,
            AWS_ACCESS_KEY_ID="dummykey",
            AWS_SECRET_ACCESS_KEY="dummysecret",
            AWS_EC2_METADATA_DISABLED="true",
        )
        neighbours.serve(world)
        await world.start()
        neighbours.add_hung_channels(world, 8)
        await until(lambda: s3.calls >= 8)
        yield


@asynccontextmanager
async def a_repository_whose_reads_hang(world):
    other = neighbours.add_other(world)
    await world.start()
    fault = neighbours.hang_reads(world, other, runs=30)
    await world.github.delivered()
    await until(lambda: fault.hits >= 4)
    yield
    world.github.faults.clear()


@asynccontextmanager
async def the_same_in_one_release_store(world):
    other = neighbours.add_other(world, same_store=True)
    await neighbours.hang_in_release(await world.start(), other)
    yield


@asynccontextmanager
async def a_repository_without_the_app(world):
    neighbours.add_other(world, installed=False)
    yield await world.start()


@asynccontextmanager
async def a_burst_of_150_pull_requests(world):
    await world.start(neighbours.CROWDED)
    neighbours.open_pulls(world, 150)
    await world.github.delivered()
    await until(lambda: len(world.repo.runs) >= 5)
    yield


async def measure(root, neighbour):
    """Seconds from a push to its run, from the run's end to its release, and to a hold's reply."""
    times = []

    async def timed(step):
        began = time.perf_counter()
        try:
            return await step
        except TimeoutError:
            return None
        finally:
            times.append(time.perf_counter() - began)

    root.mkdir()
    async with open_rig(root, record=False) as rig, neighbour(world := World(rig)):
        if story := await timed(neighbours.dispatched(world, patience=PATIENCE)):
            await timed(neighbours.released(world, story, PATIENCE))
            await timed(neighbours.reply_to(world, "/wheelgate hold nightly test", PATIENCE))
    return times


def shown(times):
    steps = zip(("dispatch", "release", "hold"), times, strict=False)
    return ", ".join(f"{step} {'over ' * (t >= PATIENCE)}{t:.1f} s" for step, t in steps)


async def main(root):
    # What still hangs at the end of a case is not waited for.
    engine.DRAIN_SECONDS = 3
    base = await measure(root / "alone", alone)
    note(f"alone: {shown(base)}")
    for neighbour in (
        eight_stores_that_hang,
        a_repository_whose_reads_hang,
        the_same_in_one_release_store,
        a_repository_without_the_app,
        a_burst_of_150_pull_requests,
    ):
        times = await measure(root / neighbour.__name__, neighbour)
        slack = SLACK + SHARED_READ_SECONDS * (neighbour is the_same_in_one_release_store)
        holds = all(t < usual + slack for t, usual in zip(times, base, strict=False))
        name = neighbour.__name__.replace("_", " ")
        report(f"beside {name}: {shown(times)}", f"each under {slack} s longer", holds)


if __name__ == "__main__":
    run(main)
