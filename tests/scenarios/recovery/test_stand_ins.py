"""After a database loss, a run may be recovered from the release store before its check."""

import pytest

from bot.releases import approval
from bot.sandbox.pipeline import Pipeline
from tests.scenarios.recovery.test_picking_up import lose_database, pending, strip_copies
from tests.scenarios.test_follow_ups import FOLLOW_UPS, followers
from tests.support.policies import POLICY, adding
from tests.support.recovery import REPOSITORY, decision, hold, yank

BY_CELL = adding("channels.fanout", 'scope = "cell"')


async def push_policy(world, policy):
    """Unlike `change_policy`, this leaves the commits of earlier runs as they are."""
    world.repo.push(files={".github/wheelgate.toml": world.localise(policy)})
    await world.settle()


async def lose_database_and_read_receipts_first(world, meanwhile=lambda: None):
    def slow_listing():
        meanwhile()
        world.github.faults.fail("GET", "*/workflows/*/runs", 502, times=3)

    await lose_database(world, slow_listing)
    await world.skip(301)


@pytest.mark.parametrize("copy", [True, False])
async def test_a_cell_that_its_frozen_policy_blocked_does_not_ship_by_itself(idle_world, copy):
    world = await idle_world.start(BY_CELL)
    run, families = await world.fan_out(), ("gfx94X", "gfx906")
    terms = world.terms("fanout", "fanout")
    run.cells[1] = Pipeline(run.run, terms, world.clock, "3.13", "release/2.14", families)
    await run.finish()
    await push_policy(world, adding("channels.fanout", 'families = ["gfx94X", "gfx906"]', BY_CELL))
    if not copy:
        strip_copies(world)

    await lose_database_and_read_receipts_first(world)

    assert len(world.receipts("fanout")) == 1
    assert ("A maintainer can promote" in run.summary) == (not copy)
    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()
    assert len(world.receipts("fanout")) == (1 if copy else 2)


async def test_a_yanked_run_is_not_released_again_by_cell_after_a_database_loss(world):
    run = await world.fan_out()
    await run.finish()
    await yank(world, run.run.id)
    await push_policy(world, BY_CELL)
    await hold(world, on=False, channel="fanout")
    strip_copies(world)

    await lose_database(world)
    await world.skip(301)

    assert len(world.receipts("fanout")) == 1


async def test_a_daily_follow_up_keeps_the_day_of_its_build(idle_world):
    idle_world.repo.add_workflow("full.yml", ["family", "version", "index"])
    rules = FOLLOW_UPS.replace("CHANNEL", "nightly").replace('"full"', '"full"\ncadence = "daily"')
    world = await idle_world.start(POLICY + rules)
    run = await world.new_ref()
    await world.skip((24 - world.context.now().hour) * 3600)
    await run.finish()

    await lose_database_and_read_receipts_first(world)

    assert len(followers(world)) == 2


async def test_a_run_that_began_and_ended_in_the_outage_is_picked_up(world):
    await (await world.fan_out()).finish()
    unseen = []

    def meanwhile():
        world.clock.advance(60)
        unseen.append(world.repo.start_run("release.yml"))
        unseen[0].finish()

    await lose_database_and_read_receipts_first(world, meanwhile)

    assert await world.db.builds.count(run_id=unseen[0].id) == 1


async def test_a_build_recovered_under_a_new_id_concludes_its_runs_existing_check(idle_world):
    world = await idle_world.start(BY_CELL)
    run = await world.fan_out()
    run.cells[0].play()
    await world.settle()
    strip_copies(world)
    run.check.external_id = "build:0123456789abcdef"

    await lose_database_and_read_receipts_first(world)
    run.cells[1].play(["gfx1151"])
    run.run.finish()
    await world.settle()

    assert (len(run.checks), pending(world)) == (1, [])
    await run.press("Retry failed")
    assert run.run.attempt == 2
