"""Nothing ships that is excluded, that drops a released family, or under a broken policy."""

import pytest

from bot.policy.load import DEFAULT_PATH
from bot.releases import approval
from bot.sandbox.pipeline import Pipeline
from tests.support.policies import POLICY, adding, changed
from tests.support.recovery import REPOSITORY, decision, hold, states, yank

WITHOUT_313 = POLICY + '\n[[exclude]]\npython = ["3.13"]\n'
FEWER = adding("channels.nightly", "allow_fewer_families = true")


def pythons(world):
    return [cell.python for each in world.receipts("fanout") for cell in each.cells]


async def with_cell(world, python):
    """An observed run with one more cell, of every family."""
    run = await world.fan_out()
    first = run.cells[0]
    extra = Pipeline(run.run, first.terms, world.clock, python, first.ref, first.families)
    run.cells = [*(cell for cell in run.cells if cell.python != python), extra]
    return run


@pytest.mark.parametrize("built", ["success", "failure"])
async def test_an_excluded_cell_neither_ships_nor_blocks(idle_world, built):
    world = await idle_world.start(WITHOUT_313)
    run = await with_cell(world, "3.13")
    run.cells[-1].build(built)
    await run.finish()

    assert pythons(world) == ["3.12"]
    assert [name for name in world.released("fanout") if "cp313" in name] == []


@pytest.mark.parametrize(
    ("rule", "state", "shipped"),
    [
        ('python = ["3.13"]', "released", ["3.12"]),
        ('refs = ["release/*"]', "refused", []),
        ('families = ["gfx1151"]', "unapproved", []),
    ],
)
async def test_a_cell_that_is_excluded_while_it_waits_does_not_ship(world, rule, state, shipped):
    await hold(world, channel="fanout")
    await (await world.fan_out()).finish()
    await world.change_policy(f"{POLICY}\n[[exclude]]\n{rule}\n")
    await hold(world, on=False, channel="fanout")
    await world.skip(301)

    assert (await states(world), pythons(world)) == ([state], shipped)


async def test_a_python_that_the_channel_lacks_needs_a_maintainer(world):
    run = await with_cell(world, "3.14")
    await run.finish()
    assert (pythons(world), "Python 3.14 is not one of the channel's" in run.summary) == ([], True)

    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()

    assert pythons(world) == ["3.12", "3.13", "3.14"]


@pytest.mark.parametrize("broken", [adding("workflows.linux", "min_test = 5"), "[oops"])
async def test_promotions_wait_until_the_policy_loads(world, broken):
    run = await world.new_ref()
    world.repo.push(files={DEFAULT_PATH: world.localise(broken)})
    await run.finish()
    assert (await states(world), world.released()) == (["paused"], [])
    assert "does not load" in run.summary

    await world.change_policy(POLICY)

    assert await states(world) == ["released"]


async def without_gfx1151(world):
    run = await world.new_ref()
    run.cell.families = ["gfx94X", "gfx906"]
    await run.finish()
    return run


async def test_a_build_that_lacks_a_family_of_the_last_release_needs_a_maintainer(idle_world):
    world = await idle_world.start(FEWER)
    await without_gfx1151(world)
    await (await world.new_ref()).finish()
    run = await without_gfx1151(world)
    assert await states(world) == ["unapproved", "released", "released"]
    assert "lacks gfx1151, which its last release has" in run.summary

    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()
    await yank(world, run.run.id)
    await hold(world, on=False)
    await without_gfx1151(world)

    assert (await states(world))[0] == "unapproved"


async def test_a_build_may_lack_a_family_that_the_policy_has_dropped(idle_world):
    world = await idle_world.start(FEWER)
    await (await world.new_ref()).finish()
    await world.change_policy(
        changed("[channels.nightly]", '[channels.nightly]\nfamilies = ["gfx94X"]', FEWER)
    )
    await (await world.new_ref()).finish()

    assert await states(world) == ["released", "released"]
