"""The long form of the chaos test: python -m tests.chaos [--help]

Real servers release 200 cells to MinIO, and a fifth of the cells fail: first two replicas on
PostgreSQL, then one process on SQLite. Servers are killed, webhooks are dropped, repeated and
shuffled, and a tenth of the calls to GitHub and S3 fail. PostgreSQL crashes, an old backup is
restored, and promotions are yanked half-way.

It passes if no acknowledged delivery is lost, each cell is dispatched once, only the green ones are
released, no release begins during a hold, pip always finds a whole build, `audit --deep` finds
nothing, no upload is left open, and no log holds a secret.

A third set-up freezes one of two replicas at a write of retention, an onward promotion or a
known-good update. Meanwhile a build pins a file that was to go, the nightly is yanked, or the run
is discarded. None of that may be undone when the replica wakes.
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.chaos.freezes import freezes
from tests.chaos.storm import storm
from tests.support.minio import running_minio, use_environment
from tests.support.postgres import running_postgres

SETUPS = {"postgres": running_postgres, "sqlite": nullcontext, "freezes": running_postgres}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=50, help="for each set-up; four cells each")
    parser.add_argument("--freezes", type=int, default=30, help="of one of two replicas")
    parser.add_argument("--only", choices=SETUPS)
    options, status = parser.parse_args(), 0
    for name in [options.only] if options.only else SETUPS:
        root = Path(tempfile.mkdtemp(prefix=f"chaos-{name}-"))
        with running_minio() as minio, SETUPS[name]() as db, pytest.MonkeyPatch.context() as patch:
            use_environment(minio, patch)
            if name == "freezes":
                story = freezes(root, minio, db, rounds=options.freezes, seed=options.seed)
            else:
                story = storm(root, minio, db, kills=options.kills, seed=options.seed)
            outcome = asyncio.run(story)
        print(f"{name}: " + ", ".join(f"{n} {what}" for what, n in outcome.counts.items()))
        if outcome.violations:
            print(*outcome.violations, f"FAILED. The servers' logs are in {root}.", sep="\n")
            status = 1
        else:
            print("Nothing was lost, doubled or half released.", flush=True)
            shutil.rmtree(root)
    return status


if __name__ == "__main__":
    sys.exit(main())
