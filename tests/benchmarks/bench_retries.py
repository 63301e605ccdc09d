"""What the default retries get through the gate, and what they cost.

    python -m tests.benchmarks.bench_retries [--nights 5] [--seed 1] [--seeds 200]

Each night has 25 cells of nine families, of which 4 have a real failure. Each execution of a test
job meets an infrastructure failure one time in ten. The real server runs against the sandbox.
Then one fan-out run of 260 jobs meets the same runners, and its GitHub calls are counted.
That run is then played with many seeds through the gate and the retry decisions alone.
All of it is done with and without name patterns. Without them, the server's jobs have names that
say nothing. It exits with 1 if under 95% of the nights' good cells ship, if the fan-out runs whose
names tell the cell ship fewer than 24 of 25 on average, if any other cell ships, or at 600 calls.
"""

import argparse
import asyncio
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bot.logs import configure_logs
from handlers.cli.demo.rig import open_rig
from tests.support.reruns import LargeRun
from tests.support.simulation import fan_out_calls, simulate
from tests.support.world import World


async def measure(nights, seed, patterns):
    with tempfile.TemporaryDirectory() as root:
        async with open_rig(Path(root), record=False) as rig:
            size = {"nights": nights, "refs": 5, "pythons": 5, "bad_per_night": 4}
            return await simulate(World(rig), **size, seed=seed, patterns=patterns)


async def count_calls(seed, patterns):
    with tempfile.TemporaryDirectory() as root:
        async with open_rig(Path(root), record=False) as rig:
            return await fan_out_calls(World(rig), seed=seed, patterns=patterns)


def play_seeds(seeds, names, *, may_take_along=True):
    """Print how the fan-out run fares. Returns its good cells on average, and all the others."""
    good, bad, attempts, extra = Counter(), 0, 0, 0
    for seed in range(1, seeds + 1):
        run = LargeRun(seed, names=names)
        run.may_take_along = may_take_along
        shipped = run.shipped()
        good[len(shipped - run.bad)] += 1
        bad += len(shipped & run.bad)
        attempts += run.attempt
        extra += run.tries.total() - len(run.tries)
    mean = sum(good.elements()) / seeds
    print(f"{seeds} seeds, names: {names}" + ("" if may_take_along else ", one job per attempt"))
    print(f"  good cells shipped:     {mean:.2f} of 25; runs by number {sorted(good.items())}")
    print(f"  failing cells shipped:  {bad} of {seeds}")
    print(f"  for each run:           {attempts / seeds:.1f} attempts, {extra / seeds:.1f} re-runs")
    return mean, bad


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})"


def through_server(arguments, patterns):
    """Print how the nights and the fan-out run fare. Returns whether the targets are met."""
    print("with name patterns:" if patterns else "without name patterns:")
    result = asyncio.run(measure(arguments.nights, arguments.seed, patterns))
    print("  good cells shipped:    ", share(result.good_shipped, result.good))
    print("  needing no retry:      ", share(result.good_at_first_try, result.good))
    print("  failing cells shipped: ", share(result.bad_shipped, result.bad))
    print("  extra test jobs:       ", share(result.extra_jobs, result.first_jobs))
    calls, attempts, shipped, bad = asyncio.run(count_calls(arguments.seed, patterns))
    print(f"  fan-out run:            {calls} calls, {attempts} attempts, {shipped} of 25 shipped")
    print(f"  its failing cell:       {bad} of 1 shipped")
    wrong = result.bad_shipped + bad
    return result.good_shipped >= 0.95 * result.good and not wrong and calls < 600


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nights", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    configure_logs(logging.ERROR)
    held = [through_server(arguments, patterns) for patterns in (True, False)]
    play_seeds(arguments.seeds, "patterns", may_take_along=False)
    for names in LargeRun.NAMES:
        mean, bad = play_seeds(arguments.seeds, names)
        held.append(not bad and (mean >= 24 or names not in LargeRun.NAMES[:2]))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
