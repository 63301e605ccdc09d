"""Retention in a directory store with a year of nightlies: its first pass, and a daily one.

python -m tests.benchmarks retention

A year is 3,650 receipts of 32 files, ten a night. Only the newest has its wheels in the store.
"""

import time
from collections import Counter

import pytest

from bot.retention.flow import latest_report
from bot.store.directory import DirectoryStore
from handlers.cli.demo.rig import REPOSITORY, open_rig
from tests.benchmarks.targets import note, report, run
from tests.benchmarks.year import YEAR, age, almost_passed, passed, policy_with


async def measure(rig, calls, seconds):
    calls.clear()
    began = time.process_time()
    rig.clock.advance(seconds)
    await rig.settle(patience=3600)
    done = await latest_report(rig.context.db, REPOSITORY, "old", rig.policy)
    assert done.error is None
    spent = f"{time.process_time() - began:.1f} s of CPU, {calls['other']:,} other reads"
    return f"removed {len(done.releases)}, read {calls['receipt']:,} receipts, {spent}"


async def main(root):
    calls, read = Counter(), DirectoryStore.read

    def counted(store, key):
        calls["receipt" if "/receipts/" in key else "other"] += 1
        return read(store, key)

    async with open_rig(root, record=False) as rig:
        policy = rig.localise(policy_with(["old"]))
        rig.push_policy(policy)
        await rig.start()
        await passed(rig, await almost_passed(rig, "old"))
        age(rig, "old")
        rig.push_policy(f"{policy}release_days = 364\n")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(DirectoryStore, "read", counted)
            await rig.github.delivered()
            note(f"The first pass: {await measure(rig, calls, 3600)}")
            daily = await measure(rig, calls, 86_400)
        report(f"A daily pass: {daily}", f"under 1% of {YEAR:,}", calls["receipt"] < YEAR / 100)


if __name__ == "__main__":
    run(main)
