import asyncio

import pytest

from tests.support.policies import POLICY


@pytest.mark.slow
async def test_a_run_is_found_under_its_renamed_channels_new_name(world, wheelgate):
    run = await world.new_ref()
    await run.finish()
    [receipt] = world.receipts("nightly")
    await world.stop()
    policy = world.root / "policy.toml"
    policy.write_text(world.localise(POLICY.replace("channels.nightly", "channels.dev")))

    flags = ("--policy", policy, "--reason=Wrong results.")
    result = await asyncio.to_thread(wheelgate, "yank", f"{run.run.id}-dev", *flags)

    assert result.status == 0, result.err
    assert f"{receipt.id} is yanked, and channel dev is on hold." in result.out
