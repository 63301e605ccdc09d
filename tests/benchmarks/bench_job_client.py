"""What a job pays for the client: the Action, beside `pip install` of the whole package.

python -m tests.benchmarks job_client

It uses this machine's package index. pip's cache is warm, and the Action's times are medians.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.targets import note, report, run
from tests.support.examples import ROOT

ACTION = ROOT / "config" / "action"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
ROUNDS = 5


def seconds(*command, **environ):
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | environ, check=True, capture_output=True)
    return time.perf_counter() - start


def megabytes(folder):
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file()) / 1e6


def download_size(root, *arguments):
    folder = Path(tempfile.mkdtemp(dir=root))
    seconds(*PIP, "download", f"--dest={folder}", *arguments)
    return megabytes(folder)


def action(root):
    """Seconds and MB on disk: up to the first `wheelgate stage`, then more for one to S3."""
    temp = Path(tempfile.mkdtemp(dir=root))
    files = {"GITHUB_ENV": temp / "env", "GITHUB_PATH": temp / "path", "RUNNER_TEMP": temp}
    took = seconds("sh", ACTION / "install.sh", GITHUB_ACTION_PATH=ACTION, **files)
    [wheelgate] = temp.glob("*/bin/wheelgate")
    took += seconds(wheelgate, "stage", "--help")
    size = megabytes(temp)
    with_s3 = took + seconds(wheelgate, "stage", "--help", "--to=s3://unused/")
    return took, size, with_s3, megabytes(temp)


def whole_package(root, wheel):
    env = Path(tempfile.mkdtemp(dir=root))
    took = seconds(sys.executable, "-m", "venv", env)
    took += seconds(env / "bin" / "python", *PIP[1:], "install", wheel)
    return took + seconds(env / "bin" / "wheelgate", "stage", "--help"), megabytes(env)


def medians(measure, rounds):
    measure()  # This fills the cache.
    return map(median, zip(*(measure() for _ in range(rounds)), strict=True))


def main(root):
    os.environ["PIP_CACHE_DIR"] = str(root / "cache")
    os.environ.pop("WHEELGATE_CLIENT", None)
    archive = ["git", "-C", ROOT, "archive", "--format=tar.gz", "HEAD"]
    source = len(subprocess.check_output(archive)) / 1e6
    own, s3 = (
        download_size(root, "--no-deps", f"--requirement={ACTION / name}")
        for name in ("requirements.txt", "requirements-s3.txt")
    )
    took, size, took_with_s3, size_with_s3 = medians(lambda: action(root), ROUNDS)
    report(
        f"The Action: {took:.1f} s, {source + own:.1f} MB to download "
        f"({source:.1f} of it this repository), {size:.1f} MB on disk",
        "3 s, 5 MB",
        took < 3 and source + own < 5,
    )
    note(
        f"With boto3: {took_with_s3:.1f} s, {source + own + s3:.1f} MB to download, "
        f"{size_with_s3:.1f} MB on disk"
    )
    seconds(*PIP, "wheel", "--no-deps", f"--wheel-dir={root}", ROOT)
    [wheel] = root.glob("*.whl")
    took, size = medians(lambda: whole_package(root, wheel), 1)
    note(
        f"pip install of the whole package, into a new environment: {took:.1f} s, "
        f"{download_size(root, wheel):.1f} MB to download, {size:.1f} MB on disk"
    )


if __name__ == "__main__":
    run(main)
