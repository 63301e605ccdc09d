"""No work is repeated after a database loss or restore, even with a repository rename."""

import pytest

from bot.releases import approval, holds
from tests.scenarios.recovery.test_picking_up import back_up, lose_database, pending, strip_copies
from tests.scenarios.test_follow_ups import FOLLOW_UPS, followers
from tests.scenarios.test_follow_ups import start as start_with_follow_ups
from tests.support.policies import POLICY
from tests.support.pulls import open_issue, started
from tests.support.recovery import decision, hold, yank
from tests.support.renames import NEW, OLD

DAY = 86400


async def rename_and_lose_database(world):
    def rename():
        world.repo.rename(NEW)
        config = world.root / "server.toml"
        config.write_text(config.read_text().replace(OLD, NEW))

    await lose_database(world, rename)


async def test_a_resume_replayed_after_a_database_loss_does_not_end_a_later_hold(idle_world):
    world = await started(idle_world, POLICY)
    await hold(world)
    await back_up(world)
    thread = open_issue(world)
    await world.settle()
    world.github.webhooks.disturb(drop=1)
    thread.issue.comment("boss", "/wheelgate resume nightly")
    await world.skip(301)
    world.github.webhooks.disturb(drop=0)
    await thread.say("/wheelgate hold nightly Bad driver.", "boss")

    await lose_database(world)
    await world.skip(301)

    assert (await holds.hold_of(world.db, OLD, "nightly")).reason == "Bad driver."
    assert len(thread.replies) == 2


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("copies", [False, True])
async def test_follow_ups_are_not_sent_again_after_a_database_loss_or_a_rename(
    idle_world, renamed, copies
):
    world = await start_with_follow_ups(idle_world, "nightly")
    run = await world.new_ref()
    run.cell.build()
    await world.settle()
    [full] = followers(world)
    if not copies:
        world.repo.checks[-1].output["text"] = ""

    await (rename_and_lose_database if renamed else lose_database)(world)
    full.finish()
    await world.settle()

    assert (followers(world), pending(world)) == ([full], [run.check])


async def test_an_old_builds_follow_up_is_not_sent_again_at_its_next_event(idle_world):
    world = await start_with_follow_ups(idle_world, "nightly")
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    [full] = followers(world)
    full.finish()
    await world.skip(5 * DAY)
    await lose_database(world)

    run.run.announce("completed")
    await world.settle()

    assert (bool(await run.build()), followers(world)) == (True, [full])


async def test_a_follow_up_that_is_no_longer_due_has_its_check_concluded(idle_world):
    idle_world.repo.add_workflow("full.yml", ["family", "version", "index"])
    rules = FOLLOW_UPS.replace("CHANNEL", "nightly").replace(
        '"full"', '"full"\nafter = "promotion"'
    )
    world = await idle_world.start(POLICY + rules)
    run = await world.new_ref()
    await run.finish()
    await yank(world, run.run.id)

    await lose_database(world, lambda: [each.finish() for each in followers(world)])

    assert (len(followers(world)), pending(world)) == (2, [])


async def test_a_yanked_commit_is_not_built_again_under_the_new_name(world):
    run = await world.new_ref()
    await run.finish()
    await yank(world, run.run.id)
    await world.skip(5 * DAY)
    await rename_and_lose_database(world)

    world.source.move("refs/heads/release/2.14", world.source.head("release/2.14"), "acme")
    await world.settle()

    assert world.repo.runs == [run.run]


async def test_a_build_from_after_the_backup_is_not_dispatched_under_the_new_name(world):
    await back_up(world)
    run = await world.new_ref()

    await rename_and_lose_database(world)
    await run.finish()

    assert (world.repo.runs, len(world.receipts())) == ([run.run], 1)


async def test_an_observed_run_keeps_its_check_under_the_new_name(world):
    run = await world.fan_out()
    strip_copies(world)

    await rename_and_lose_database(world)
    await run.finish()

    assert (len(world.repo.checks), pending(world)) == (1, [])


async def test_an_old_observed_run_can_be_promoted_under_the_new_name(world):
    run = await world.fan_out(event="workflow_dispatch", actor="eve")
    await run.finish()
    await world.skip(5 * DAY)
    await rename_and_lose_database(world)

    await approval.promote(world.context, NEW, run.run.id, decision(world))
    await world.settle()

    assert len(world.receipts("fanout")) == 1
