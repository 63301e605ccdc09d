"""Time `wheelgate gate` on 56 cells and 2 GB of wheels, against `sha256sum` on the same files.

python -m tests.benchmarks.bench_last_job
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from itertools import product

from bot.sandbox import GitHub
from bot.sandbox.clock import Clock
from tests.benchmarks import targets
from tests.support.last_job import POLICY, GatedRun, wheel

PYTHONS, TORCHES = ["3.10", "3.11", "3.12", "3.13"], [f"2.{minor}" for minor in range(14)]
BYTES, ROUNDS = 2 * 10**9, 3
# A process inherits its parent's peak memory, so a small one starts the command.
MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))
"""


async def measured(command, environ=None):
    """Seconds, seconds of CPU, and peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-IS", "-c", MEASURE, *command]
    printed = await asyncio.to_thread(subprocess.check_output, command, env=environ)
    return time.perf_counter() - start, *map(float, printed.split())


async def benchmark(scratch):
    targets.keep_bytecode(scratch / "bytecode")
    policy = POLICY.replace('["3.12", "3.13"]', str(PYTHONS))
    policy += f'matrix = {{ torch = {TORCHES} }}\npypi = ["example"]\n'
    cells = list(product(PYTHONS, TORCHES))
    async with GitHub(Clock(time.time() - 300), record=False) as github:
        run = GatedRun(github, scratch, policy)
        for python, torch in cells:
            # No local version, so that every file is also held against PyPI's rules.
            make = partial(wheel, version=f"1.0{torch[1:]}", size=BYTES // len(cells))
            run.build(python, make, axes={"torch": torch})
        environ, wheels = os.environ | run.start_gate(), list(run.artifacts.rglob("*.whl"))
        sums, gates = [], []
        for _ in range(1 + ROUNDS):  # The first round compiles the modules.
            sums.append(await measured(["sha256sum", *wheels]))
            gate = [sys.executable, "-m", "handlers.cli", *run.command]
            gates.append(await measured(gate, environ))
            assert len(run.released) == len(cells)
            shutil.rmtree(run.to)
    base, base_cpu, _ = map(statistics.median, zip(*sums[1:], strict=True))
    took, cpu, _ = map(statistics.median, zip(*gates[1:], strict=True))
    peak = max(memory for _, _, memory in gates)
    targets.note(f"sha256sum on {len(wheels)} wheels: {base:.1f} s, {base_cpu:.1f} s of CPU")
    figure = f"gate: {took:.1f} s, {cpu:.1f} s of CPU"
    targets.report(figure, "twice the time of sha256sum", took <= 2 * base)
    targets.report(f"gate's peak memory: {peak:.0f} MB", "under 200 MB", peak < 200)


if __name__ == "__main__":
    targets.run(benchmark)
