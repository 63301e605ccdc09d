"""Promotion beside `aws s3 cp --recursive --include`, on one MinIO.

    python -m venv .tools/awscli && .tools/awscli/bin/pip install awscli
    python -m tests.benchmarks.bench_promotion [--rounds 3] [--older 20000]

Both move one cell of 64 wheels of 8 MB from one bucket to another. wheelgate's time covers its
checks, sidecars, pages and receipt, in a process that is already running, as the server is. The
time of aws includes its start. It exits with 1 if a target is missed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from bot.index.plan import prepare
from bot.index.publish import publish
from bot.index.staging import stage
from bot.sandbox.wheels import build_wheels
from bot.store.base import in_parallel
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from tests.support.minio import find_minio, running_minio, use_environment
from tests.support.releases import PACKAGES, blank_receipt

DEVICES = [f"gfx{900 + number}" for number in range(30)]
CONTENTS = Contents(PACKAGES, ["amd-*"], "device-{device}", {"all": DEVICES})


def seconds(work, *arguments):
    os.sync()
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def with_wheelgate(manifest, store):
    plan = prepare([[manifest]], Destination(store, "flat"), CONTENTS)
    receipt = publish(plan, blank_receipt(f"{manifest.run_id}-0", 1))
    assert len(receipt.cells[0].files) == 64


def with_aws(aws, source, target, label):
    filters = ["--exclude", "*", "--include", f"*{label}*.whl"]
    subprocess.run(
        [aws, "s3", "cp", "--quiet", "--recursive", source, target, *filters], check=True
    )


def one_round(minio, aws, staging, release, run_id):
    label, s3 = f"rocm10.1.0a{run_id}", minio.client
    cell = {"platform": "linux", "python": "3.12"}
    with tempfile.TemporaryDirectory() as dist:
        wheels = build_wheels(
            Path(dist),
            **cell,
            version=f"2.14.0+{label}",
            devices=DEVICES,
            packages=PACKAGES,
            size=8 * 1024 * 1024,
        )
        manifest = stage(
            Path(dist),
            f"{staging.store}staging/",
            **cell,
            repository="acme/wheels",
            run_id=run_id,
            run_attempt=1,
            ref="release/2.14",
            families=["all"],
        )
        for wheel in wheels:  # Without wheelgate, all builds share one staging folder.
            s3.put_object(Bucket=staging.name, Key=f"flat/{wheel.name}", Body=wheel.read_bytes())

    target = f"{release.store}whl/"
    # aws goes first, so its copies are not yet there. They are removed before wheelgate's turn.
    theirs = seconds(with_aws, aws, f"{staging.store}flat/", target, label)
    for wheel in wheels:
        s3.head_object(Bucket=release.name, Key=f"whl/{wheel.name}")
        s3.delete_object(Bucket=release.name, Key=f"whl/{wheel.name}")
    ours = seconds(with_wheelgate, manifest, target)
    for file in manifest.files:  # Only to spare the disk.
        s3.delete_object(Bucket=release.name, Key=f"whl/{file.name}")
        s3.delete_object(Bucket=staging.name, Key=f"flat/{file.name}")
        s3.delete_object(
            Bucket=staging.name, Key=manifest.location.removeprefix(staging.store) + file.name
        )
    return theirs, ours


def fill(minio, bucket, folder, count):
    def put(number):
        name = f"torch-2.{number}.0+rocm7-cp312-cp312-linux_x86_64.whl"
        minio.client.put_object(Bucket=bucket.name, Key=folder + name, Body=b"old")

    in_parallel(put, range(count))


def report(title, rounds, target):
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    each = ", ".join(f"{a:.2f}/{b:.2f}" for a, b in rounds)
    print(
        f"{title}: aws {theirs:.2f} s, wheelgate {ours:.2f} s, {theirs / ours:.2f} times as fast "
        f"(target {target}; medians of {each})",
        flush=True,
    )
    return theirs / ours >= target


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--older", type=int, default=20_000, help="objects in each store")
    options = parser.parse_args()
    tools = Path(__file__).parents[2] / ".tools" / "awscli" / "bin"
    aws = shutil.which("aws", path=tools) or shutil.which("aws")
    if not aws or not find_minio():
        sys.exit("This needs minio and aws. See --help.")

    with running_minio() as minio, pytest.MonkeyPatch.context() as patch:
        use_environment(minio, patch)
        runs = range(101, 101 + options.rounds)
        empty = [one_round(minio, aws, minio.new_bucket(), minio.new_bucket(), n) for n in runs]
        met = report("Empty stores", empty, 1.3)
        if options.older:
            staging, release = minio.new_bucket(), minio.new_bucket()
            fill(minio, staging, "flat/", options.older)
            fill(minio, release, "whl/", options.older)
            full = [one_round(minio, aws, staging, release, n) for n in runs]
            met &= report(f"{options.older} older objects", full, 4)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
