"""A policy that has changed since a release undoes no decision, and releases nothing twice."""

import pytest

from bot.releases import holds
from tests.support.policies import POLICY, adding
from tests.support.recovery import ONE_STORE, REPOSITORY, Outage, hold, restart, shown, states, yank

WITHOUT_313 = ONE_STORE + '\n[[exclude]]\npython = ["3.13"]\n'
BY_CELL = adding("channels.fanout", 'scope = "cell"', ONE_STORE)
RENAMED = POLICY.replace("channels.nightly", "channels.renamed")


async def lose_the_database(world):
    await restart(world, restored=False)
    await world.skip(301)


async def lose_it_half_way(world, outage, run, policy):
    """The store fails amid a run's release, the policy changes, and the database is lost."""
    outage.after("torch/index.html")
    await run.finish()
    await world.change_policy(policy)
    await restart(world, restored=False)
    outage.end()
    await world.skip(301)


async def live_states(world):
    return sorted(state for state in await states(world) if state != "withdrawn")


@pytest.mark.parametrize("policy", [WITHOUT_313, BY_CELL], ids=["exclude", "scope"])
@pytest.mark.parametrize("yanked", [False, True])
async def test_a_run_is_not_released_again_after_a_policy_change_and_a_database_loss(
    idle_world, policy, yanked
):
    world = await idle_world.start(ONE_STORE)
    run = await world.fan_out()
    await run.finish()
    if yanked:
        await yank(world, run.run.id)
        await hold(world, on=False, channel="fanout")
    await world.change_policy(policy)

    await lose_the_database(world)
    run.cells[0].job("gfx1151").rerun()
    await run.finish()

    assert (await live_states(world), len(world.receipts())) == (["released"], 1)


@pytest.mark.parametrize(
    ("policy", "end"), [(BY_CELL, "released"), (WITHOUT_313, "yanked")], ids=["scope", "exclude"]
)
async def test_a_half_done_promotion_ends_released_or_yanked_after_a_database_loss(
    idle_world, monkeypatch, policy, end
):
    world = await idle_world.start(ONE_STORE)
    await lose_it_half_way(world, Outage(monkeypatch), await world.fan_out(), policy)

    assert [state for state in await live_states(world) if state != "unapproved"] == [end]


async def test_a_rebuild_within_a_yanked_run_needs_a_maintainer(world):
    run = await world.new_ref()
    await run.finish()
    await yank(world, run.run.id)
    await hold(world, on=False)

    run.run.rerun()
    run.cell.version = "2.14.1"
    await run.finish()

    assert await live_states(world) == ["released", "unapproved"]


@pytest.mark.parametrize("yank_first", [True, False])
async def test_a_renamed_channel_keeps_the_hold_of_a_yank_until_it_is_resumed(world, yank_first):
    run = await world.new_ref()
    await run.finish()
    if yank_first:
        await yank(world, run.run.id)
    await world.change_policy(RENAMED)
    if not yank_first:
        await yank(world, run.run.id)
    await lose_the_database(world)
    assert (await holds.hold_of(world.db, REPOSITORY, "renamed")).reason.endswith("Wrong results.")

    await hold(world, on=False, channel="renamed")
    await lose_the_database(world)

    assert (await shown(world, "renamed"))["hold"] is None


async def test_a_half_done_promotion_of_a_renamed_channel_leaves_no_audit_finding(
    world, monkeypatch
):
    await lose_it_half_way(world, Outage(monkeypatch), await world.new_ref(), RENAMED)

    assert await world.wheelgate("audit") == (0, "0 findings in 2 release stores.\n")
