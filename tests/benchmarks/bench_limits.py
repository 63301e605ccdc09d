"""What an oversized or crafted input costs before it is answered, start-up included."""

import asyncio
import json
import os
import resource
import subprocess
import sys
import time
from functools import partial

from bot.files import MIB
from bot.policy.load import DEFAULT_PATH
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import report, run
from tests.support import oversized
from tests.support.policies import POLICY, changed
from tests.support.pulls import PRESUBMIT

SECONDS, MEMORY, STALL = 5, 1024, 0.5
GIVE_UP_SECONDS, GIVE_UP_MEMORY = 20, 2048 * MIB
JOB = {"GITHUB_REPOSITORY": "acme/wheels", "GITHUB_RUN_ID": "1", "GITHUB_RUN_ATTEMPT": "1"}
SERVER = {"WHEELGATE_CONFIG": "input", "HOST": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
CELL = "--platform linux --python 3.12 --ref main --family gfx94X --out evidence.json"
CHANNEL = "--policy policy.toml --channel fanout"
COMMANDS = [
    ("policy", oversized.POLICIES, "plan --policy input --channel fanout"),
    ("config", oversized.CONFIGS, "hold nightly --reason test"),
    ("pip report", oversized.PIP_REPORTS, f"evidence {CELL} --junit ok.xml --install-report input"),
    ("job list", oversized.JOB_LISTS, f"verdict input {CHANNEL} --workflow fanout"),
    ("JUnit", oversized.JUNIT, f"evidence {CELL} --junit input --install-report ok.json"),
    ("history", oversized.HISTORIES, f"replay input {CHANNEL}"),
]
COMMENTS = {
    "64,000 combining marks": "a" + "\u0301" * 32_000 + "\u0316" * 32_000,
    "open comments": "a" + "<!--" * 16_000,
    "open tags": "a" + "<a b='" * 10_000,
    "open instructions": "a" + "<?" * 32_000,
    "open declarations": "a" + "<!A " * 16_000,
    "backticks": "a".join("`" * n for n in range(350)),
    "quotes": "> " * 32_000,
    "definitions": "[a\n" * 21_000,
}


def give_up_early():
    resource.setrlimit(resource.RLIMIT_CPU, (GIVE_UP_SECONDS, GIVE_UP_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (GIVE_UP_MEMORY, GIVE_UP_MEMORY))


def measure(folder, command):
    """Its exit status, its output, its seconds of CPU and its peak memory in MiB."""
    with (folder / "output").open("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "handlers.cli", *command.split()],
            cwd=folder,
            env=JOB | SERVER | {"PYTHONPATH": os.pathsep.join(sys.path)},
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


def cpu_seconds():
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(kind)[:2]) for kind in kinds)


async def served(rig, name, is_answered):
    """Report on the work that has just been caused. The sandbox's share of it is counted too."""
    began, stall, settling = cpu_seconds(), 0, asyncio.ensure_future(rig.settle())
    while not settling.done():
        # By CPU time, so that other processes do not count.
        before = time.process_time()
        await asyncio.sleep(0.005)
        stall = max(stall, time.process_time() - before)
    await settling
    cpu, answered = cpu_seconds() - began, is_answered()
    report(
        f"{name}: {'answered' if answered else 'no answer'}, {cpu:.1f} s, stall {stall:.2f} s",
        f"{SECONDS} s, stall {STALL} s",
        answered and cpu < SECONDS and stall < STALL,
    )


async def policies(rig):
    def has_failed(sha):
        checks = (check for check in rig.repo.checks if check.head_sha == sha)
        return ("wheelgate policy", "failure") in {(c.name, c.conclusion) for c in checks}

    for name, case in oversized.POLICIES.items():
        await rig.skip(60)  # Else the limit on writes to GitHub holds back a check.
        pull = rig.repo.open_pull("stranger", {DEFAULT_PATH: rig.localise(case.make())}, fork=True)
        await served(rig, f"pull request, {name}", partial(has_failed, pull.head_sha))
        await served(rig, f"merged, {name}", partial(has_failed, pull.merge()))


async def strangers(rig):
    for number in (15, 2900):
        paths = {f"{'test/data/' * 400}{n}.txt": "" for n in range(number)}
        pull = rig.repo.open_pull("stranger", paths, fork=True)
        await served(rig, f"{number} paths of 4,000 characters", lambda p=pull: p.checks)
    for name, text in COMMENTS.items():
        issue = rig.repo.open_issue("stranger")
        issue.comment("stranger", f"/wheelgate help\n\n{text}")
        await served(rig, f"a comment of {name}", lambda i=issue: len(i.comments) == 2)


async def artifacts(rig):
    for number, (name, case) in enumerate(oversized.ARTIFACTS.items()):
        rig.github.repositories["acme/pytorch"].push(f"release/3.{number}")
        await rig.settle()
        pipeline = await rig.pipeline(rig.repo.runs[-1])
        pipeline.build()
        test, content = pipeline.job("gfx94X").start(), case.make().encode()
        owner = test if name.startswith("evidence") else pipeline.job()
        pipeline.run.upload_artifact(f"wheelgate-{name.split()[0]}", content, at=owner.started_at)
        pipeline.play()
        pipeline.run.finish()
        await served(rig, name, lambda c=case: c.answer in rig.repo.checks[-1].output["summary"])


async def benchmark(folder):
    commands(folder)
    policy = changed('"build/**"', '"**/test/**/data/**/*.bin"', PRESUBMIT)
    for part in (strangers, artifacts, policies):
        (root := folder / part.__name__).mkdir()
        async with open_rig(root, record=False) as rig:
            rig.push_policy(rig.localise(policy))
            await rig.start()
            await part(rig)


if __name__ == "__main__":
    run(benchmark)
