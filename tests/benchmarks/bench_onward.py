"""The S3 calls and bytes of an idle sweep with an onward channel, before and after 260 old yanks.

python -m tests.benchmarks onward
"""

import pytest

from handlers.cli.demo.rig import open_rig
from tests.benchmarks.targets import note, report, run
from tests.support.idle_sweep import add_old_yanks, idle_cost, start_with_releases
from tests.support.minio import running_minio, use_environment
from tests.support.world import World


async def main(root):
    with running_minio() as minio, pytest.MonkeyPatch.context() as patch:
        use_environment(minio, patch)
        async with open_rig(root) as rig:
            world = World(rig)
            await start_with_releases(world, minio.new_bucket())
            calls, size = await idle_cost(world)
            add_old_yanks(world, 260)
            calls_after, size_after = await idle_cost(world)
    note(f"with one yank: {calls} calls, {size:,} bytes read")
    flat = calls_after <= calls and size_after < size + 1000
    report(f"with 260 more: {calls_after} calls, {size_after:,} bytes read", "no more", flat)


if __name__ == "__main__":
    run(main)
