"""What an oversized or crafted input costs before it is answered, start-up included."""

import json
import os
import resource
import subprocess
import sys

from bot.files import MIB
from tests.benchmarks.targets import report, run
from tests.support import oversized
from tests.support.policies import POLICY

SECONDS, MEMORY = 5, 1024
GIVE_UP_SECONDS, GIVE_UP_MEMORY = 20, 2048 * MIB
JOB = {"GITHUB_REPOSITORY": "acme/wheels", "GITHUB_RUN_ID": "1", "GITHUB_RUN_ATTEMPT": "1"}
CELL = "--platform linux --python 3.12 --ref main --family gfx94X --out evidence.json"
CHANNEL = "--policy policy.toml --channel fanout"
COMMANDS = [
    ("policy", oversized.POLICIES, "plan --policy input --channel fanout"),
    ("config", oversized.CONFIGS, "audit --config input --channel nightly"),
    ("pip report", oversized.PIP_REPORTS, f"evidence {CELL} --junit ok.xml --install-report input"),
    ("job list", oversized.JOB_LISTS, f"verdict input {CHANNEL} --workflow fanout"),
    ("JUnit", oversized.JUNIT, f"evidence {CELL} --junit input --install-report ok.json"),
    ("history", oversized.HISTORIES, f"replay input {CHANNEL}"),
]


def give_up_early():
    resource.setrlimit(resource.RLIMIT_CPU, (GIVE_UP_SECONDS, GIVE_UP_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (GIVE_UP_MEMORY, GIVE_UP_MEMORY))


def measure(folder, command):
    """Its exit status, its output, its seconds of CPU and its peak memory in MiB."""
    with (folder / "output").open("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "handlers.cli", *command.split()],
            cwd=folder,
            env=os.environ | JOB | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=output,
            stderr=output,
            preexec_fn=give_up_early,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return process.returncode, output.read(MIB), sum(usage[:2]), usage.ru_maxrss / 1024


def commands(folder):
    (folder / "policy.toml").write_text(POLICY)
    (folder / "ok.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    (folder / "ok.json").write_text(json.dumps({"install": []}))
    for kind, cases, command in COMMANDS:
        for name, case in cases.items():
            (folder / "input").write_text(case.make())
            (folder / "evidence.json").unlink(missing_ok=True)
            status, output, cpu, peak = measure(folder, command)
            answered = status == 2 and output.count("\n") == 1 and case.answer in output
            answer = "one line" if answered else f"status {status}, {output[-60:]!r}"
            report(
                f"{kind}, {name}: {answer}, {cpu:.1f} s, {peak:.0f} MiB",
                f"one line, {SECONDS} s, {MEMORY} MiB",
                answered and cpu < SECONDS and peak < MEMORY,
            )


def benchmark(folder):
    commands(folder)


if __name__ == "__main__":
    run(benchmark)
