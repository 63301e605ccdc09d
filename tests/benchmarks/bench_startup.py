"""How long the commands take that people run by hand, from start to exit: the median of nine.

python -m tests.benchmarks startup
"""

import json
import re
import subprocess
import sys
import time
from statistics import median

from tests.benchmarks.targets import keep_bytecode, note, report, run
from tests.support.policies import POLICY
from tests.support.runs import REF, green

HEAVY = {"dbos", "sqlalchemy", "boto3", "botocore"}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def seconds(*arguments):
    start = time.perf_counter()
    python(*arguments)
    return time.perf_counter() - start


def main(root):
    keep_bytecode(root / "bytecode")
    policy, jobs = root / "policy.toml", root / "jobs.json"
    policy.write_text(POLICY)
    listed = [job.model_dump(mode="json") for job in green()]
    jobs.write_text(json.dumps({"total_count": len(listed), "jobs": listed}))
    chosen = ["--policy", policy, "--channel", "nightly"]
    commands = [["--help"], ["plan", *chosen, "--ref", REF]]
    commands.append(["verdict", jobs, *chosen, "--workflow", "linux"])
    note(f"Python alone: {median(seconds('-c', 'pass') for _ in range(9)):.2f} s")
    for command in commands:
        imports = python("-X", "importtime", "-m", "handlers.cli", *command).stderr
        heavy = HEAVY & set(re.findall(r"\| +(\w+)", imports))
        took = median(seconds("-m", "handlers.cli", *command) for _ in range(9))
        figure = f"wheelgate {command[0]}: {took:.2f} s, loads {', '.join(heavy) or 'none'}"
        report(f"{figure} of the engine and boto3", "0.6 s, none", took < 0.6 and not heavy)


if __name__ == "__main__":
    run(main)
