"""From a verdict to its release, beside `aws s3 cp --recursive --include`, on one MinIO.

    python -m venv .tools/awscli && .tools/awscli/bin/pip install awscli
    python -m tests.benchmarks.bench_promotion [--rounds 3] [--older 20000] [empty proxy older]

Both move one cell of 64 wheels of 8 MiB from one bucket to another. wheelgate's time covers its
checks, sidecars, pages and receipt, in a process that is already running, as the server is. What
it reads while the tests still run is timed apart. The time of aws includes its start.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from uuid import uuid4

import pytest

from bot.files import MIB
from bot.index.plan import prepare
from bot.index.publish import publish
from bot.index.staged import _checked, check_ahead
from bot.index.staging import stage
from bot.sandbox.wheels import build_wheels
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from bot.wheels.metadata import project_of
from tests.benchmarks.slow_proxy import delaying
from tests.benchmarks.targets import note, report, run
from tests.benchmarks.year import lengthen_page
from tests.support.minio import find_minio, running_minio, use_environment
from tests.support.releases import PACKAGES, blank_receipt

DEVICES = [f"gfx{900 + number}" for number in range(30)]
CONTENTS = Contents(PACKAGES, ["amd-*"], "device-{device}", {"all": DEVICES})
FILES, DELAY, RUN = 64, 0.02, 20260821
CELL = {"platform": "linux", "python": "3.12"}
AWS = shutil.which("aws", path=Path(__file__).parents[2] / ".tools/awscli/bin") or shutil.which(
    "aws"
)


def seconds(work, *arguments):
    os.sync()
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def staged(dist, staging, run_id, size):
    version = f"2.14.0+rocm10.1.0a{run_id}"
    build_wheels(dist, **CELL, version=version, devices=DEVICES, packages=PACKAGES, size=size)
    origin = {
        "repository": "acme/wheels",
        "run_id": run_id,
        "run_attempt": 1,
        "ref": "release/2.14",
    }
    cell = {"platform": "linux", "pythons": ["3.12"], "families": ["all"]}
    return stage(dist, f"{staging.store}staging/", **cell, **origin)[0]


def with_wheelgate(manifest, release):
    plan = prepare([[manifest]], Destination(f"{release.store}whl/", "flat"), CONTENTS)
    receipt = publish(plan, blank_receipt(f"{manifest.run_id}-{uuid4().hex[:8]}", 1))
    assert len(receipt.files) == FILES


def with_aws(staging, release):
    places = [f"{staging.store}flat/", f"{release.store}whl/"]
    filters = ["--exclude", "*", "--include", f"*rocm10.1.0a{RUN}*.whl"]
    subprocess.run([AWS, "s3", "cp", "--quiet", "--recursive", *places, *filters], check=True)


def one_round(manifest, staging, release):
    """The seconds of aws, of wheelgate after the verdict, and of wheelgate before it."""
    store, names = open_store(f"{release.store}whl/"), [file.name for file in manifest.files]
    keys = [key for name in names for key in store.page_keys(f"{project_of(name)}/")]
    pages = dict(zip(keys, in_parallel(store.read, keys), strict=True))
    # aws goes first, so its copies are not yet there. They are removed before wheelgate's turn.
    theirs = seconds(with_aws, staging, release)
    assert all(in_parallel(store.stat, names))
    store.delete(names)
    _checked.clear()
    ahead = seconds(check_ahead, [manifest])
    ours = seconds(with_wheelgate, manifest, release)
    store.delete([*names, *(f"{name}.metadata" for name in names)])
    in_parallel(lambda key: store.put(key, pages[key].data), filter(pages.get, keys))
    return theirs, ours, ahead


def fill(minio, scratch, staging, release, count):
    """Older objects in both stores, and a link to each on the pages of the 64 projects."""
    manifest = staged(scratch / "first", staging, 1, 0)
    with_wheelgate(manifest, release)
    store, each = open_store(f"{release.store}whl/"), -(-count // FILES)
    folders = [f"{project_of(file.name)}/" for file in manifest.files]
    older = [name for folder in folders for name in lengthen_page(store, folder, each)]
    # Through its API, MinIO takes minutes for these. It keeps a small object as one file.
    minio.client.put_object(Bucket=staging.name, Key="sample", Body=b"old")
    sample = (minio.directory / staging.name / "sample/xl.meta").read_bytes()
    for bucket, folder in ((staging, "flat"), (release, "whl")):
        for name in older:
            (path := minio.directory / bucket.name / folder / name).mkdir(parents=True)
            (path / "xl.meta").write_bytes(sample)
    assert len(open_store(f"{staging.store}flat/").walk("")) >= count
    assert store.read(older[-1]).data == b"old"


def compare(title, rounds, target):
    theirs, ours, ahead = (median(times) for times in zip(*rounds, strict=True))
    figure = (
        f"{title}: aws {theirs:.2f} s, wheelgate {ours:.2f} s, {theirs / ours:.2f} times as fast"
    )
    report(figure, target, theirs / ours >= target)
    each = ", ".join(f"{a:.2f}/{b:.2f}" for a, b, _ in rounds)
    note(f"Medians of {each}. Checking while the tests ran took {ahead:.2f} s more.")


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["empty", "proxy", "older"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--older", type=int, default=20_000, help="objects in each store")
    options = parser.parse_args()
    if not AWS or not find_minio():
        sys.exit("This needs minio and aws. See --help.")

    with running_minio() as minio, pytest.MonkeyPatch.context() as patch:
        use_environment(minio, patch)

        staging = minio.new_bucket()
        manifest = staged(scratch / "dist", staging, RUN, 8 * MIB)
        flat = open_store(f"{staging.store}flat/")  # Without wheelgate, builds share one folder.
        wheels = (scratch / "dist").glob("*.whl")
        in_parallel(lambda wheel: flat.put(wheel.name, wheel.read_bytes()), wheels)
        shutil.rmtree(scratch / "dist")

        def rounds(release=None):
            buckets = (release or minio.new_bucket() for _ in range(options.rounds))
            return [one_round(manifest, staging, bucket) for bucket in buckets]

        if "empty" in options.cases:
            compare("Empty stores", rounds(), 1.3)
        if "proxy" in options.cases:
            with delaying(minio.endpoint, DELAY) as url, patch.context() as inner:
                inner.setenv("AWS_ENDPOINT_URL", url)
                compare(f"Empty, with {DELAY * 1000:.0f} ms added to each call", rounds(), 2)
        if "older" in options.cases:
            fill(minio, scratch, staging, release := minio.new_bucket(), options.older)
            compare(f"{options.older} older objects and their pages", rounds(release), 4)


if __name__ == "__main__":
    run(main)
