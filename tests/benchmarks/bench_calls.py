"""GitHub calls for runs of 260 jobs, whose 780 events are spread over ten simulated hours.

Each job leaves a record, which takes a call to download. The case of 25 runs takes 25 minutes.

python -m tests.benchmarks calls
"""

import asyncio
import logging
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from bot.logs import configure_logs
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.nightly import FAMILIES, nightly_policy, start_nightly
from tests.benchmarks.targets import note, report, run
from tests.support.known_good import with_known_good

HOUR = 3600


def timeline(cells, dice, failure_rate):
    """What happens in one run, by the second. Builds take up to three hours, and tests the rest."""
    for cell in cells:
        built = dice.uniform(1, 3) * HOUR
        yield 0, cell.job
        yield dice.uniform(0, HOUR), lambda cell=cell: cell.job().start()
        yield built, partial(_build, cell)
        for family in FAMILIES:
            start, end = sorted(dice.uniform(built + 5, 10 * HOUR - 1) for _ in range(2))
            conclusion = "failure" if dice.random() < failure_rate else "success"
            yield built + 1, partial(cell.job, family)
            yield start, lambda cell=cell, family=family: cell.job(family).start()
            yield end, partial(_test, cell, family, conclusion)
    yield 10 * HOUR, cells[0].run.finish


def _build(cell):
    cell.manifest = cell.stage().replace(check_run_id=cell.job().id)
    cell.upload(cell.manifest)
    cell.job().finish()


def _test(cell, family, conclusion):
    failures = {"test_conv": "Not close."} if conclusion == "failure" else None
    cell.upload(cell.evidence(family, failures).replace(check_run_id=cell.job(family).id))
    cell.job(family).finish(conclusion, steps=cell.steps(conclusion))


async def play(root, failure_rates, step, known_good=False, patterns=True):
    """One run for each failure rate, all at once. Returns the calls that GitHub got."""
    root.mkdir()
    async with open_rig(root, record=False) as rig:
        rig.github.limits.secondary = True
        lags = random.Random(2)
        rig.repo.lag = lambda: (lags.uniform(0, 10), lags.uniform(0, 300))
        policy = nightly_policy(patterns=patterns)
        policy = with_known_good(policy=policy) if known_good else policy
        rig.push_policy(rig.localise(policy))
        await rig.start()
        dice, began = random.Random(1), rig.clock()
        runs = [(start_nightly(rig), rate) for rate in failure_rates]
        events = [event for cells, rate in runs for event in timeline(cells, dice, rate)]
        events.sort(key=lambda event: -event[0])
        for now in range(0, 10 * HOUR + 900, step):
            rig.clock.advance(began + now - rig.clock())
            while events and events[-1][0] <= now:
                events.pop()[1]()
            await rig.settle(600)
        told = sum(each.event == "workflow_job" for each in rig.github.webhooks.log)
        assert told == 780 * len(runs)
        for cells, rate in runs:
            checks = [each for each in rig.repo.checks if each.details_url == cells[0].run.html_url]
            assert checks[-1].conclusion == ("failure" if rate else "success")
        released = await rig.context.db.promotions.count(state="released")
        assert released == failure_rates.count(0)
        return rig.github.calls


def busiest(calls, seconds):
    """The most calls in any stretch of this length."""
    times, first, most = [call.time for call in calls], 0, 0
    for last, time in enumerate(times):
        while times[first] <= time - seconds:
            first += 1
        most = max(most, last - first + 1)
    return most


def _played(*arguments):
    return asyncio.run(play(*arguments))


SINGLE_RUNS = {
    "all green": (0, False, True),
    "a tenth of the tests failing": (0.1, False, True),
    "failing, with known-good indexes": (0.1, True, True),
    "all green, with no name patterns": (0, False, False),
    "failing, with no name patterns": (0.1, False, False),
}
"""The failure rate, and whether there are known-good indexes and name patterns."""


def main(root):
    """The cases are counted, not timed, so they run side by side."""
    with ProcessPoolExecutor(3, initializer=configure_logs, initargs=[logging.ERROR]) as pool:
        # A step that divided five minutes would just miss each alarm, and so flatter the count.
        many = pool.submit(_played, root / "many", [0] + [0.1] * 24, 151)
        singles = {
            name: pool.submit(_played, root / f"one-{number}", [rate], 61, *options)
            for number, (name, (rate, *options)) in enumerate(SINGLE_RUNS.items())
        }
        for name, calls in singles.items():
            _report_one(name, calls.result())
        _report_many(many.result())


def _report_one(name, calls):
    counted = [call for call in calls if call.counted]
    report(f"one run, {name}: {len(counted)} of {len(calls)} count", 600, len(counted) < 600)
    routes = Counter(f"{call.method} {call.route.rpartition('}/')[2]}" for call in counted)
    note(", ".join(f"{number} {route}" for route, number in routes.most_common(7)))


def _report_many(calls):
    hourly = busiest([call for call in calls if call.counted], HOUR)
    writes = busiest([call for call in calls if call.method != "GET"], HOUR)
    refused = sum(call.status in (403, 429) for call in calls)
    report(f"25 runs, busiest hour: {hourly} calls that count", 5000, hourly < 5000)
    report(f"25 runs, busiest hour: {writes} writes", "500, were they all content", writes <= 500)
    report(f"25 runs: {refused} calls refused by a limit", 0, not refused)


if __name__ == "__main__":
    run(main)
