"""A workflow with one platform is held to the rules of one with several."""

from tests.support.policies import POLICY
from tests.support.recovery import hold, states

ARM = "runners = { ", 'runners = { arm = "arm", '


async def test_pythons_that_built_two_versions_need_a_maintainer(world):
    run = await world.fan_out()
    run.cells[1].version = "2.99.0"

    await run.finish()

    assert (await states(world), world.released("fanout")) == (["unapproved"], [])
    assert "neither version is whole" in run.summary


async def test_a_held_build_is_refused_if_its_workflows_platform_changes(world):
    await hold(world)
    await (await world.new_ref()).finish()

    await world.change_policy(POLICY.replace('"linux"\nbuild', '"arm"\nbuild').replace(*ARM))
    await hold(world, on=False)

    assert (await states(world), world.released()) == (["refused"], [])
