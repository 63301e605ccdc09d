"""Work that must stay linear: known-good indexes and their records, and /status.json.

python -m tests.benchmarks growth
"""

import time

import aiohttp

from bot.known_good import indexes
from bot.sandbox.pipeline import Pipeline
from bot.wheels.metadata import parse_name
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import report, run
from tests.support.known_good_history import history, one_build, record_bytes, site_with
from tests.support.policies import POLICY

CHANNELS = 7
CHANNEL = """
[workflows.{name}]
file = "{name}.yml"
platform = "linux"

[channels.{name}]
observe = ["push"]
workflows = ["{name}"]
python = ["3.12"]
refs = ["nightly"]
"""


def refresh_seconds(root, builds):
    """The CPU time of a refresh that adds one night to an index."""
    site = site_with(root, 1)
    entries = history(*one_build(site, root / "dist"), builds)
    for part in (entries[:-26], entries[-26:]):
        indexes.add(site, part)
        parse_name.cache_clear()  # A small index would otherwise gain from its set-up.
        began = time.process_time()
        indexes.refresh(site)
    seconds = time.process_time() - began
    assert (root / "good/gfx2000/torch/index.html").read_text().count("<a ") == builds
    return seconds


async def status_seconds(root, counts):
    """The CPU time of a warm /status.json, for each number of builds in view."""
    names = ["fanout", *(f"more{number}" for number in range(1, CHANNELS))]
    policy = POLICY + "".join(CHANNEL.format(name=name) for name in names[1:])
    async with open_rig(root, record=False) as rig:
        rig.push_policy(rig.localise(policy))
        await rig.start()
        terms = rig.terms("fanout", "fanout")
        started = rig.repo.start_run(terms.workflow.file)
        families = terms.expect(terms.cell("3.12", "nightly")).families
        Pipeline(started, terms, rig.clock, "3.12", "nightly", families).play(failing=["gfx1151"])
        started.finish()
        await rig.settle()
        builds, found = rig.context.db.builds, []
        build = await builds.first(run_id=started.id)
        for count in counts:
            new = range(await builds.count(), count)
            await builds.add(
                *(build.replace(id=str(n), run_id=n, channel=names[n % CHANNELS]) for n in new)
            )
            times = []
            for _ in range(4):
                began, url = time.process_time(), f"{rig.server.url}/status.json"
                async with aiohttp.request("GET", url, raise_for_status=True) as answer:
                    await answer.read()
                times.append(time.process_time() - began)
            found.append(min(times[1:]))
        return found


async def main(root):
    few, half, many = (refresh_seconds(root / f"builds-{n}", n) for n in (780, 3900, 7800))
    figure = f"Refreshing 780, 3,900, 7,800 builds: {few:.2f}, {half:.2f}, {many:.2f} s of CPU"
    # The names of the smallest fit into the cache of parsed names, so each is parsed only once.
    report(figure, "twice the builds take at most 2.5 times as long", many <= 2.5 * half)
    few, many = (record_bytes(root / f"families-{count:02}", count) for count in (9, 90))
    figure = f"Records for 9 and 90 families: {few / 1000:.0f} KB and {many / 1000:.0f} KB"
    report(figure, "at most 10 times as large", many <= 10 * few)
    (root / "status").mkdir()
    few, many = await status_seconds(root / "status", (9800, 10_500))
    figure = f"A warm /status.json, 9,800 and 10,500 builds: {few:.2f} s and {many:.2f} s of CPU"
    report(figure, "at most 1.5 times as long", many <= 1.5 * few)


if __name__ == "__main__":
    run(main)
