"""What the default retries get through the gate, and what they cost.

    python -m tests.benchmarks.bench_retries [--nights 5] [--seed 1]

Each night has 25 cells of nine families, of which 4 have a real failure. Each execution of a test
job meets an infrastructure failure one time in ten. The real server runs against the sandbox.
Then one fan-out run of 260 jobs meets the same runners, and its GitHub calls are counted.
It exits with 1 if under 95% of the good cells ship, if any other does, or at 600 calls.
"""

import argparse
import asyncio
import logging
import sys
import tempfile
from pathlib import Path

from bot.logs import configure_logs
from handlers.cli.demo.rig import open_rig
from tests.support.simulation import fan_out_calls, simulate
from tests.support.world import World


async def measure(nights, seed):
    with tempfile.TemporaryDirectory() as root:
        async with open_rig(Path(root), record=False) as rig:
            return await simulate(
                World(rig), nights=nights, refs=5, pythons=5, bad_per_night=4, seed=seed
            )


async def count_calls(seed):
    with tempfile.TemporaryDirectory() as root:
        async with open_rig(Path(root), record=False) as rig:
            return await fan_out_calls(World(rig), seed=seed)


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nights", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    configure_logs(logging.ERROR)
    result = asyncio.run(measure(arguments.nights, arguments.seed))
    print("good cells shipped:      ", share(result.good_shipped, result.good))
    print("needing no retry:        ", share(result.good_at_first_try, result.good))
    print("failing cells shipped:   ", share(result.bad_shipped, result.bad))
    print("extra test jobs:         ", share(result.extra_jobs, result.first_jobs))
    calls, attempts, shipped = asyncio.run(count_calls(arguments.seed))
    print(f"fan-out run:              {calls} calls, {attempts} attempts, {shipped} of 25 shipped")
    return int(result.good_shipped < 0.95 * result.good or result.bad_shipped > 0 or calls >= 600)


if __name__ == "__main__":
    sys.exit(main())
