"""How long `wheelgate replay` takes, start-up included, on a history and on ten times as much.

python tests/benchmarks/bench_replay.py HISTORY.csv POLICY.toml CHANNEL
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def multiplied(source, target, times):
    with source.open(newline="") as file:
        rows = list(csv.DictReader(file))
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for copy in range(times):
            writer.writerows(row | {"run_id": f"{row['run_id']}{copy:02}"} for row in rows)


def measure(path, policy, channel):
    """Seconds by the clock, seconds of CPU, and the answer."""
    command = [sys.executable, "-m", "handlers.cli", "replay", path, "--json"]
    start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([*command, "--policy", policy, "--channel", channel])
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return time.perf_counter() - start, cpu, json.loads(output)


def main(history, policy, channel):
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            multiplied(Path(history), path := Path(folder, "history.csv"), times)
            tries = (measure(path, policy, channel) for _ in range(3))
            wall, cpu, answer = min(tries, key=lambda each: each[0])
            counts = f"{answer['cells']} cells, {len(answer['passed'])} pass"
            print(f"x{times}: {counts}: {wall:.2f} s, {cpu:.2f} s of CPU (best of 3)")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
