"""Stage and promote one wheel past S3's limit of 5 GB for a single copy, and measure memory.

    python -m tests.benchmarks.bench_large_wheel

It needs 17 GB of free disk.
"""

import resource
import tempfile
import time
import zipfile
from pathlib import Path

import pytest

from bot.files import MIB
from bot.index.audit import audit
from bot.sandbox.wheels import make_wheel
from tests.support.minio import running_minio, use_environment
from tests.support.releases import OLD, s3_site

SIZE_MIB = 5200


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main():
    with (
        running_minio() as minio,
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory() as scratch,
    ):
        use_environment(minio, patch)
        site = s3_site(Path(scratch), minio.new_bucket(), minio.new_bucket())
        site.promote(site.staged(OLD))
        print(f"After a cell of tiny wheels: peak memory {peak_mib()} MiB", flush=True)

        dist = site.build()
        with (
            zipfile.ZipFile(make_wheel(dist, "triton", "3.0"), "a") as archive,
            archive.open("triton/kernels.bin", "w", force_zip64=True) as entry,
        ):
            for number in range(SIZE_MIB):
                entry.write(number.to_bytes(4) * (MIB // 4))
        manifest = site.stage(dist)
        start = time.perf_counter()
        site.promote(manifest)
        took = time.perf_counter() - start
        assert audit(site.destination, deep=True) == []
        print(f"A wheel of {SIZE_MIB} MiB: promoted in {took:.0f} s, peak memory {peak_mib()} MiB")


if __name__ == "__main__":
    main()
