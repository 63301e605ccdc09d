"""Which release a build is compared with, to find what is surprising in it."""

import pytest

from bot.releases import approval
from bot.sandbox.pipeline import Pipeline
from tests.scenarios.test_surprises import POLICY, built, latest_state, play
from tests.support.policies import changed
from tests.support.recovery import REPOSITORY, decision
from tests.support.world import Story

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "renamed",
    [
        changed("channels.nightly", "channels.daily", POLICY),
        changed('["linux"]', '["wheels"]', changed("workflows.linux", "workflows.wheels", POLICY)),
    ],
    ids=["channel", "workflow"],
)
async def test_the_baseline_survives_renaming_the_channel_or_workflow(idle_world, renamed):
    world = await idle_world.start(POLICY)
    await built(world)
    await world.change_policy(renamed)
    await built(world, requires=[])
    assert await latest_state(world) == "unapproved"


async def test_a_release_candidate_is_the_baseline_of_its_final_version(idle_world):
    policy = changed('on = ["ref"]', 'observe = ["push"]\nship_tags = true', POLICY)
    world = await idle_world.start(changed('["stable"]', '["tags"]', policy))
    terms, head = world.terms("nightly", "linux"), world.repo.head()

    async def tagged(version, **changes):
        world.repo.move(f"refs/tags/v{version}", head, "octocat")
        run = world.repo.start_run("build.yml", event="push", branch=f"v{version}")
        cell = Pipeline(run, terms, world.clock, "3.12", f"v{version}", ["gfx94X"], commit=head.sha)
        await play(Story(world, run, [cell]), version=version, **changes)
        state = await latest_state(world)
        await approval.promote(world.context, REPOSITORY, run.id, decision(world))
        await world.settle()
        return state

    assert await tagged("1.9.0") == "released"
    assert await tagged("2.0.0rc1", requires=[]) == "unapproved"
    assert await tagged("2.0.0", requires=["numpy"]) == "released"
    assert await tagged("2.0.1", requires=[]) == "unapproved"
