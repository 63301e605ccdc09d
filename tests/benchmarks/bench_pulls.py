"""Calls to GitHub for 300 pull requests that are opened at once, against 30.

python -m tests.benchmarks pulls
"""

from collections import Counter

from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import note, report, run
from tests.support import neighbours
from tests.support.world import World


async def calls_for(root, count):
    """Every call, a 304 too, until each has its run and its checks. The clock is simulated."""
    root.mkdir()
    async with open_rig(root, record=False) as rig:
        world = await World(rig).start(neighbours.CROWDED)
        before, pulls = len(rig.github.calls), neighbours.open_pulls(world, count)
        seconds = await neighbours.drain(world, pulls)
        built = sorted(each.inputs["scripts"] for each in rig.repo.runs)
        assert built == sorted(pull.head_sha for pull in pulls)
        calls = rig.github.calls[before:]
    writes, counted = sum(c.method != "GET" for c in calls), sum(c.counted for c in calls)
    note(f"{count}: {len(calls)} calls, {counted} that count, {writes} writes, {seconds:.0f} s")
    routes = Counter(f"{call.method} {call.route.partition('{repo}')[2] or '/'}" for call in calls)
    note(", ".join(f"{number} {route}" for route, number in routes.most_common(8)))
    return len(calls)


async def main(root):
    few, many = await calls_for(root / "few", 30), await calls_for(root / "many", 300)
    report(f"300 pull requests: {many / few:.1f} times the calls of 30", 11, many / few < 11)


if __name__ == "__main__":
    run(main)
