"""A hold, a discard or a yank stops a release's follow-up that is not yet dispatched."""

import pytest

from bot.releases import holds
from tests.support.freezing import PUBLISH, uploads_to_pypi
from tests.support.onward import STABLE, go_on, nightly
from tests.support.recovery import REPOSITORY, decision, hold, yank

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("command", ["hold", "discard", "yank"])
async def test_a_delayed_follow_up_obeys_a_hold_discard_or_yank_made_meanwhile(idle_world, command):
    idle_world.repo.add_workflow("publish.yml", ["id", "receipt"], run_name="${{ inputs.id }}")
    world = await idle_world.start(STABLE + PUBLISH)
    first = await nightly(world)
    fault = world.github.faults.fail("GET", "*/publish.yml/runs", 503, times=1000)
    taken = await go_on(world, first)
    assert (taken.state, uploads_to_pypi(world)) == ("released", [])

    if command == "discard":
        await holds.discard(world.context, REPOSITORY, first.run_id, decision(world))
    else:
        await (hold(world) if command == "hold" else yank(world, first.id))
    fault.times = 0
    await world.skip(3601)
    assert uploads_to_pypi(world) == []

    await hold(world, on=False)
    assert uploads_to_pypi(world) == ([taken.id] if command == "hold" else [])
    assert await world.db.runs.count(state="queued") == 0
