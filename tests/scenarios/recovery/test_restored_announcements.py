"""What receivers hear after the database was put back to a backup."""

import pytest

from tests.support.policies import POLICY
from tests.support.receivers import receiving
from tests.support.recovery import Outage, back_up, hold, restart, states, yank


@pytest.mark.parametrize("backed_up", ["held", "publishing"])
async def test_a_yanked_release_is_not_announced_again_after_a_restore(
    idle_world, bucket, monkeypatch, backed_up
):
    world, outage = idle_world, Outage(monkeypatch)
    async with receiving() as receivers:
        world.configure(store=bucket.store)
        receivers.add_to(world)
        policy = POLICY.replace("s3://wheels/", bucket.store)
        world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
        await world.start_server()
        run = await world.new_ref()
        if backed_up == "held":
            await hold(world)
        else:
            outage.after("/drafts/")
        await run.finish()
        assert await states(world) == [backed_up]
        back_up(world)
        outage.end()
        await hold(world, on=False)
        await world.skip(301)
        await yank(world, run.run.id)
        assert len(receivers.data("released")) == 1

        await restart(world, restored=True)
        for _ in range(2):
            await world.skip(301)

        [promotion] = await world.db.promotions.find()
        assert (promotion.state, promotion.is_yanked) == ("released", True)
        assert len(receivers.data("released")) == 1
