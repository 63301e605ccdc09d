"""GitHub deletes a run after the repository's retention period, even if its promotion waits."""

import pytest

from bot.errors import BadInput
from bot.releases.approval import promote
from tests.support.onward import STABLE, go_on, nightly
from tests.support.recovery import REPOSITORY, decision, hold, states

pytestmark = pytest.mark.slow


async def test_a_held_promotion_is_refused_once_its_run_is_deleted(world):
    await hold(world)
    await (run := await world.new_ref()).finish()
    world.repo.runs.remove(run.run)
    await world.skip(301)
    assert await states(world) == ["held"]

    await hold(world, on=False)

    [promotion] = await world.db.promotions.find()
    assert (promotion.state, world.released()) == ("refused", [])
    assert promotion.details == (f"Run {run.run.id} was deleted, so it proves nothing.",)
    with pytest.raises(BadInput, match="has no run"):
        await promote(world.context, REPOSITORY, run.run.id, decision(world))


async def test_a_release_goes_onward_without_its_run(idle_world):
    world = await idle_world.start(STABLE)
    first = await nightly(world)
    world.repo.runs.clear()

    assert (await go_on(world, first)).state == "released"
