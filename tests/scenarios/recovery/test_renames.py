"""The repository is renamed or transferred."""

import json

import pytest
from structlog.testing import capture_logs

from bot.builds.recovery.renames import is_own
from bot.db import schema
from bot.doctor.examine import examine
from bot.errors import Unavailable
from bot.releases import holds
from tests.released.calls import fetch
from tests.scenarios.test_follow_ups import FOLLOW_UPS
from tests.support.policies import POLICY
from tests.support.renames import NEW, OLD, TRANSFERRED, rows_naming, serve, set_hold


async def renames_shown(world):
    status = json.loads((await fetch(world, "/status.json")).text)
    return {name: each["renamed"] for name, each in status["repositories"].items()}


async def forget_ids(world):
    """Leave the database as a release that stored no repository's id did."""
    ids = schema.note.delete().filter_by(kind="identity")
    await world.db.connections.write(lambda db: db.execute(ids))


async def test_a_rename_is_reported_and_missed_events_are_handled_under_the_new_name(world):
    run = await world.new_ref()
    run.cell.build()
    await world.settle()
    issue = world.repo.open_issue()

    with capture_logs() as logs:
        world.repo.rename(NEW)
        issue.comment("acme", "/wheelgate hold fanout --reason 'Bad driver.'")
        await run.finish()

    change = f'change [repositories."{OLD}"] to [repositories."{NEW}"]'
    assert any(change in line.get("remedy", "") for line in logs)
    renamed = (await renames_shown(world))[OLD]
    assert renamed["to"] == NEW
    assert change in renamed["message"]
    assert f"is now {NEW}" in (await fetch(world, "/")).text
    [finding] = await examine(world.context, OLD)
    assert finding.code == "repository_renamed"
    assert change in finding.remedy
    assert (world.repo.checks[-1].conclusion, world.released()) == (None, [])

    await serve(world, NEW)

    assert [(each.repository, each.run_id) for each in world.receipts()] == [(NEW, run.run.id)]
    assert [check.conclusion for check in world.repo.checks] == ["success"]
    assert await holds.hold_of(world.db, NEW, "fanout")
    assert (await renames_shown(world))[NEW] is None


@pytest.mark.parametrize("ids", [pytest.param("stored", marks=pytest.mark.slow), "unknown"])
async def test_a_hold_and_its_held_promotion_survive_a_rename(idle_world, database_url, ids):
    idle_world.environ["DATABASE_URL"] = database_url
    world = await idle_world.start()
    await set_hold(world, OLD)
    run = await world.new_ref()
    await run.finish()
    if ids == "unknown":
        await forget_ids(world)

    world.repo.rename(NEW)
    await serve(world, NEW)

    assert await rows_naming(world, OLD) == []
    assert [each.state for each in await world.db.promotions.find(repository=NEW)] == ["held"]
    assert await set_hold(world, NEW, on=False)
    [receipt] = world.receipts()
    assert (await fetch(world, f"/r/{NEW}/receipts/{receipt.id}")).status == 200
    assert world.repo.runs == [run.run]


async def test_a_private_repositorys_transfer_is_not_mistaken_for_deleted_runs(world):
    world.repo.private = True
    await set_hold(world, OLD)
    run = await world.new_ref()
    await run.finish()

    world.repo.rename(TRANSFERRED)
    await set_hold(world, OLD, on=False)

    assert (await world.db.promotions.first()).state == "held"
    [finding] = await examine(world.context, OLD)
    assert f"The App must be installed on {TRANSFERRED}." in finding.remedy

    await serve(world, TRANSFERRED)

    assert [each.run_id for each in world.receipts()] == [run.run.id]


async def test_a_transfer_to_an_owner_without_the_app_is_reported_at_the_first_start(idle_world):
    idle_world.repo.rename(TRANSFERRED, installed=False)
    world = await idle_world.start()

    assert (await renames_shown(world))[OLD]["to"] == TRANSFERRED


async def test_a_build_waits_for_its_dispatch_until_the_rename_is_undone(world):
    world.github.faults.fail("POST", "*/dispatches", "secondary", retry_after=30)
    world.source.push("release/2.14")
    await world.settle()

    world.repo.rename(NEW)
    await world.skip(31)
    assert (await world.db.builds.first()).state == "queued"

    world.repo.rename(OLD)
    for _ in range(2):
        await world.skip(301)
    assert len(world.repo.runs) == 1


@pytest.mark.slow
async def test_another_repository_that_takes_the_old_name_is_not_mistaken_for_it(world):
    await set_hold(world, OLD)
    world.repo.rename(NEW)
    world.github.add_repository(OLD)
    await world.skip(301)
    assert (await renames_shown(world))[OLD]["to"] == NEW

    await serve(world, OLD, NEW)
    await world.skip(301)

    assert await renames_shown(world) == {OLD: None, NEW: None}
    assert await holds.hold_of(world.db, NEW, "nightly")
    assert not await holds.hold_of(world.db, OLD, "nightly")


@pytest.mark.slow
async def test_nothing_is_dropped_or_shipped_while_the_rename_lookup_fails(world):
    await set_hold(world, OLD)
    run = await world.new_ref()
    await forget_ids(world)
    world.repo.rename(NEW)
    world.github.faults.fail("GET", f"/repos/{OLD}", 500, times=1000)
    await serve(world, NEW)
    await run.finish()
    assert world.released() == []

    world.github.faults.clear()
    await world.skip(301)

    assert [each.state for each in await world.db.promotions.find(repository=NEW)] == ["held"]


async def test_a_new_database_learns_the_former_name_from_github(idle_world):
    world = idle_world
    world.repo.rename(NEW)
    await serve(world, NEW)
    context, calls = world.context, world.github.calls

    world.github.faults.fail("GET", f"/repos/{OLD}", "secondary")
    with pytest.raises(Unavailable):
        await is_own(context, NEW, OLD)
    world.clock.advance(2)
    assert await is_own(context, NEW, OLD)
    assert not await is_own(context, NEW, "acme/pytorch")
    assert not await is_own(context, NEW, "acme/gone")

    calls.clear()
    assert await is_own(context, NEW, NEW)
    assert await is_own(context, NEW, "Acme/Wheels")
    assert not await is_own(context, NEW, "../app")
    assert calls == []


@pytest.mark.slow
async def test_a_run_that_names_a_former_name_unknown_to_the_database_ships(idle_world):
    world = idle_world
    world.push_policy(world.localise(POLICY))
    world.repo.rename(NEW)
    await serve(world, NEW)
    run = await world.new_ref()
    world.repo.rename(OLD)
    run.cell.build()
    world.repo.rename(NEW)

    await run.finish()

    assert f"/{OLD}/" in run.cell.manifest.location
    assert [each.run_id for each in world.receipts()] == [run.run.id]


@pytest.mark.slow
async def test_after_a_rename_nothing_is_rebuilt_and_old_staged_builds_are_cleaned(idle_world):
    idle_world.repo.add_workflow("full.yml", ["family", "version", "index"])
    world = await idle_world.start(POLICY + FOLLOW_UPS.replace("CHANNEL", "nightly"))
    run = await world.new_ref()
    await run.finish()
    before = len(world.repo.runs)
    world.repo.rename(NEW)
    await serve(world, NEW)

    run.run.announce("completed")
    await world.settle()
    assert len(world.repo.runs) == before
    world.source.move("refs/heads/release/2.14", world.source.head("release/2.14"), "acme")
    await world.settle()
    assert len(world.repo.runs) == before

    await world.skip(301)
    await world.skip(100 * 86400)
    assert list((world.stores / "staging").rglob("*.whl")) == []
