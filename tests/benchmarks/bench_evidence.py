"""What proving an install and wrapping the tests add to a job, and reading many reports.

    python -m tests.benchmarks.bench_evidence [WHEEL]...

With no wheel, it downloads torch 2.13.0. Each time is the best of five processes.
"""

import hashlib
import multiprocessing
import os
import re
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bot.files import MIB
from bot.wheels.metadata import project_of
from bot.words import count
from handlers.cli.main import run as wheelgate
from handlers.job.distributions import read_environment
from tests.benchmarks.targets import keep_bytecode, note, report, run
from tests.support.installs import Venv, staged_digest
from tests.support.junit import case, suite

ROUNDS = 5
TESTS = 400_000
LABELS = ["--platform=linux", "--python=3.12", "--ref=nightly", "--family=gfx1151"]


def hash_members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                hashlib.file_digest(file, "sha256")


def hash_files(folder):
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(f"{parent}/{name}", "rb") as file:  # noqa: PTH123
                hashlib.file_digest(file, "sha256")


def pack_reports(folder):
    (folder / "pip.json").write_text('{"install": []}')
    files = [f"--install-report={folder}/pip.json", f"--out={folder}/evidence.json"]
    assert wheelgate(["evidence", *LABELS, *files, f"--junit={folder}/*.xml"]) == 0


def timed(work, *arguments):
    start, before = time.perf_counter(), sum(os.times()[:4])
    work(*arguments)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return time.perf_counter() - start, sum(os.times()[:4]) - before, int(peak[1]) // 1024


def measure(*job):
    """Seconds, CPU seconds and peak MiB of one call, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, *job).result()


def words(figures):
    return "{:.2f} s, {:.2f} s of CPU, {} MiB".format(*figures)


def prove(wheel, scratch):
    env = Venv.create(scratch / wheel.stem)
    env.uv(wheel)
    assert env.matching(wheel) == [project_of(wheel.name)], env.warnings
    with zipfile.ZipFile(wheel) as archive:
        sizes = [member.file_size for member in archive.infolist() if not member.is_dir()]
    note(f"{wheel.name}: {len(sizes):,} files, {sum(sizes) // MIB} MiB unpacked")
    pairs = {
        "stage": [(staged_digest, wheel), (hash_members, wheel)],
        "evidence": [(read_environment, env.python, print), (hash_files, env.site)],
    }
    for command, jobs in pairs.items():
        rounds = [[measure(*job) for job in jobs] for _ in range(ROUNDS)]
        ours, plain = map(min, zip(*rounds, strict=True))
        figure = f"{command} adds {words(ours)}; plain hashing takes {words(plain)}"
        report(figure, "no longer", ours[0] <= plain[0])


def wrap(name, requirement, module, scratch):
    """Time a suite of one test: alone, under `test`, and followed by `evidence`."""
    env = Venv.create(scratch / f"wrapped-{module}")
    install = [sys.executable, "-m", "pip", f"--python={env.python}", "install", "--quiet"]
    subprocess.run([*install, requirement, "pytest"], check=True)
    (env.root / "test_a.py").write_text(f"def test_a(): import {module}")
    tests = [env.python, "-m", "pytest", "--junitxml=r.xml", "test_a.py"]
    client = [sys.executable, "-m", "handlers.job"]
    flags = [*LABELS, f"--environment={env.python}", "--junit=r.xml", "--out=e.json"]

    def seconds(command):
        (env.root / "e.json").unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run(command, cwd=env.root, check=True, capture_output=True)
        return time.perf_counter() - start

    commands = [tests, [*client, "test", *flags, "--", *tests], [*client, "evidence", *flags]]
    rounds = [[seconds(each) for each in commands] for _ in range(2 * ROUNDS)]
    alone, wrapped, packing = map(min, zip(*rounds, strict=True))
    adds = wrapped - alone
    figure = f"test adds {adds:.2f} s to {name} of {alone:.2f} s; evidence takes {packing:.2f} s"
    if module == "torch":
        report(figure, "no more than evidence, give or take 5%", adds <= 1.05 * packing)
    else:
        report(figure, "under 0.5 s", adds < 0.5)


def read_reports(scratch, files, failing):
    folder = scratch / f"reports-{files}"
    folder.mkdir()
    for number in range(files):
        names = [f"test_op_{number}_{index}_cuda_float32" for index in range(TESTS // files)]
        results = (f'<failure message="{name * 15}"/>' if failing else "pass" for name in names)
        (folder / f"{number}.xml").write_text(suite(*map(case, results, names), at="01.5"))
    kind, figures = "failing" if failing else "passing", measure(pack_reports, folder)
    note(f"{TESTS:,} {kind} tests in {count(files, 'file')}: {words(figures)}")


def main(scratch):
    os.environ.update(GITHUB_REPOSITORY="acme/wheels", GITHUB_RUN_ID="1", GITHUB_RUN_ATTEMPT="1")
    os.environ.pop("GITHUB_OUTPUT", None)
    keep_bytecode(scratch / "bytecode")
    wheels = [Path(name) for name in sys.argv[1:]]
    if not wheels:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*download, f"--dest={scratch}", "torch==2.13.0"], check=True)
        wheels = list(scratch.glob("*.whl"))
    for wheel in wheels:
        prove(wheel, scratch)
    if not sys.argv[1:]:
        wrap("a small suite", "markupsafe", "markupsafe", scratch)
        wrap("a suite for torch", wheels[0], "torch", scratch)
        read_reports(scratch, 5000, failing=False)
        read_reports(scratch, 1, failing=True)


if __name__ == "__main__":
    run(main)
