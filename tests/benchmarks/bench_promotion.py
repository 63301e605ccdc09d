"""From a verdict to its release, beside `aws s3 cp --recursive --include`, on one MinIO.

    python -m venv .tools/awscli && .tools/awscli/bin/pip install awscli
    python -m tests.benchmarks.bench_promotion [--rounds 3] [--older 20000] [CASE...]

The cases are empty, proxy, large, older and blocked. Both tools move one cell of 64 wheels from one
bucket to another. wheelgate's time covers its checks, sidecars, pages and receipt, in a process
that is already running, as the server is. What it checks and copies while the tests still run is
timed apart, and so is a release with nothing prepared. The time of aws includes its start.
The large case needs 6 GB of disk. With small files, the limit is botocore's CPU for each call.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

import pytest

from bot.files import MIB
from bot.index.checks import prepare
from bot.index.publish import publish
from bot.index.staged import _checked, check_ahead, copy_ahead, placed
from bot.index.staging import stage
from bot.sandbox.wheels import build_wheels
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from bot.wheels.metadata import project_of
from tests.benchmarks.run_end import REAL_SIZES, build_padded, from_the_runs_end, wasted_calls
from tests.benchmarks.slow_proxy import delaying
from tests.benchmarks.targets import note, report, run
from tests.benchmarks.year import lengthen_page
from tests.support.minio import find_minio, running_minio, use_environment
from tests.support.releases import PACKAGES, blank_receipt

DEVICES = [f"gfx{900 + number}" for number in range(30)]
CONTENTS = Contents(PACKAGES, ["amd-*"], "device-{device}", {"all": DEVICES})
FILES, DELAY, RUN = 64, 0.02, 20260821
CELL = {"platform": "linux", "python": "3.12"}
CASES = ["empty", "proxy", "large", "older", "blocked"]
AWS = shutil.which("aws", path=Path(__file__).parents[2] / ".tools/awscli/bin") or shutil.which(
    "aws"
)


def seconds(work, *arguments):
    os.sync()
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def staged(dist, staging, run_id, sizes):
    version = f"2.14.0+rocm10.1.0a{run_id}"
    build = partial(build_wheels, **CELL, version=version, devices=DEVICES, packages=PACKAGES)
    build_padded(build, sizes, dist)
    origin = {
        "repository": "acme/wheels",
        "run_id": run_id,
        "run_attempt": 1,
        "ref": "release/2.14",
    }
    cell = {"platform": "linux", "pythons": ["3.12"], "families": ["all"]}
    return stage(dist, f"{staging.store}staging/", **cell, **origin)[0]


def staged_for_both(minio, dist, sizes):
    """A new bucket with one staged cell, and its manifest."""
    staging = minio.new_bucket()
    manifest = staged(dist, staging, RUN, sizes)
    flat = open_store(f"{staging.store}flat/")  # Without wheelgate, builds share one folder.
    in_parallel(lambda f: flat.upload(f.name, dist / f.name, f.sha256), manifest.files)
    shutil.rmtree(dist)
    return manifest, staging


def destination(release):
    return Destination(f"{release.store}whl/", "flat")


def prepare_ahead(manifest, release, uploads):
    check_ahead([manifest])
    where = destination(release)
    uploads |= copy_ahead(open_store(where.home), placed([manifest], where))
    assert len(list(filter(None, uploads.values()))) == FILES


def with_wheelgate(manifest, release, uploads=None):
    plan = prepare([[manifest]], destination(release), CONTENTS)
    blank = blank_receipt(f"{manifest.run_id}-{uuid4().hex[:8]}", 1)
    assert len(publish(plan, blank, ahead=uploads).files) == FILES


def with_aws(staging, release):
    places = [f"{staging.store}flat/", f"{release.store}whl/"]
    filters = ["--exclude", "*", "--include", f"*rocm10.1.0a{RUN}*.whl"]
    subprocess.run([AWS, "s3", "cp", "--quiet", "--recursive", *places, *filters], check=True)


def one_round(manifest, staging, release):
    """The seconds of aws, and of wheelgate: prepared, to prepare, and with nothing prepared."""
    store, names = open_store(f"{release.store}whl/"), [file.name for file in manifest.files]
    folders = ["", *(f"{project_of(name)}/" for name in names)]
    keys = [key for folder in folders for key in store.page_keys(folder)]
    pages = dict(zip(keys, in_parallel(store.read, keys), strict=True))
    records = set(store.walk("_wheelgate/"))

    def timed_and_undone(work, *arguments):
        took = seconds(work, *arguments)
        assert all(in_parallel(store.stat, names))
        store.delete([*names, *(f"{name}.metadata" for name in names)])
        store.delete([*(set(store.walk("_wheelgate/")) - records)])
        store.delete([key for key in keys if not pages[key]])
        in_parallel(lambda key: store.put(key, pages[key].data), filter(pages.get, keys))
        _checked.clear()
        return took

    theirs = timed_and_undone(with_aws, staging, release)
    unprepared = timed_and_undone(with_wheelgate, manifest, release)
    preparing = seconds(prepare_ahead, manifest, release, uploads := {})
    ours = timed_and_undone(with_wheelgate, manifest, release, uploads)
    return theirs, ours, preparing, unprepared


def fill(minio, scratch, staging, release, count):
    """Older objects in both stores, and a link to each on the pages of the 64 projects."""
    manifest = staged(scratch / "first", staging, 1, [1] * FILES)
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


def compare(title, theirs, ours, target):
    ratio = median(theirs) / median(ours)
    times = f"aws {median(theirs):.2f} s, wheelgate {median(ours):.2f} s"
    report(f"{title}: {times}, {ratio:.1f} times as fast", target, ratio >= target)
    note(f"Medians of {', '.join(f'{a:.2f}/{b:.2f}' for a, b in zip(theirs, ours, strict=True))}.")


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--older", type=int, default=20_000, help="objects in each store")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"There is no case {min(unknown)}.")
    if not AWS or not find_minio():
        sys.exit("This needs minio and aws. See --help.")

    with running_minio() as minio, pytest.MonkeyPatch.context() as patch:
        use_environment(minio, patch)

        def row(title, cell, target, release=None):
            release = release or minio.new_bucket()
            rounds = [one_round(*cell, release) for _ in range(options.rounds)]
            theirs, ours, preparing, unprepared = zip(*rounds, strict=True)
            compare(title, theirs, ours, target)
            note(f"Preparing takes {median(preparing):.2f} s.")
            note(f"With nothing prepared, wheelgate takes {median(unprepared):.2f} s.")
            return theirs

        small = staged_for_both(minio, scratch / "dist", [8 * MIB] * FILES)
        if "empty" in options.cases:
            row("Empty stores", small, 2)
        if "proxy" in options.cases:
            with delaying(minio.endpoint, DELAY) as url, patch.context() as inner:
                inner.setenv("AWS_ENDPOINT_URL", url)
                row(f"Empty, with {DELAY * 1000:.0f} ms added to each call", small, 2)
        if "large" in options.cases:
            large = staged_for_both(minio, scratch / "dist", REAL_SIZES)
            theirs = row("2 GB", large, 5)
            (store := open_store(large[1].store)).delete(store.walk(""))
            ours = asyncio.run(from_the_runs_end(scratch / "large", minio, options.rounds))
            compare("2 GB, from the run's end", theirs, ours, 4)
        if "older" in options.cases:
            fill(minio, scratch, small[1], release := minio.new_bucket(), options.older)
            row(f"{options.older} older objects and their pages", small, 5, release)
        if "blocked" in options.cases:
            calls = asyncio.run(wasted_calls(scratch / "blocked", minio))
            note(f"A blocked cell wastes {calls.total()} calls: {dict(calls)}")


if __name__ == "__main__":
    run(main)
