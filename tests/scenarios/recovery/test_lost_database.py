"""Losing the database, or restoring an old one, undoes no decision of a person."""

import shutil
from asyncio import to_thread
from datetime import UTC, datetime, timedelta

import pytest

from bot.errors import Unavailable
from bot.releases import holds, yanks
from bot.releases.model import Decision
from tests.released.calls import fetch
from tests.support.policies import POLICY, adding
from tests.support.pulls import open_issue, started
from tests.support.recovery import (
    REPOSITORY,
    Outage,
    back_up,
    decision,
    hold,
    restart,
    shown,
    states,
    yank,
)
from tests.support.renames import NEW


async def shipped(world, ref="release/2.14"):
    run = await world.new_ref(ref)
    await run.finish()
    return run


@pytest.mark.parametrize("restored", [False, True])
async def test_the_documented_recovery_keeps_holds_yanks_and_runs_in_flight(world, restored):
    good = await shipped(world, "release/2.13")
    back_up(world)
    bad = await shipped(world)
    await yank(world, bad.run.id)
    flying = await world.new_ref("release/2.15")

    await restart(world, restored=restored)
    status, audit = await world.wheelgate("audit")
    channel = await shown(world)

    assert (status, audit) == (0, "0 findings in 2 release stores.\n")
    assert (await holds.hold_of(world.db, REPOSITORY, "nightly")).reason.endswith("Wrong results.")
    assert channel["last_promotion"]["run_id"] == good.run.id
    page = await fetch(world, f"/r/{REPOSITORY}/receipts/{world.receipts()[1].id}")
    assert "Yanked." in page.text

    await flying.finish()
    assert await world.pip_install("torch") == good.torch_version
    await hold(world, on=False)
    assert await world.pip_install("torch") == flying.torch_version
    assert (len(world.repo.runs), len(world.receipts())) == (3, 3)
    for command, name in (("unyank", world.receipts()[1].id), ("yank", flying.run.id)):
        assert (await world.wheelgate(command, name, "--reason=Mixed up."))[0] == 0
    assert await world.pip_install("torch") == bad.torch_version


async def test_a_yanked_commit_that_is_built_again_needs_a_maintainer(world, monkeypatch):
    outage = Outage(monkeypatch)
    back_up(world)
    await yank(world, (await shipped(world)).run.id)
    await hold(world, on=False)
    world.repo.runs.clear()
    outage.is_on = True
    await restart(world, restored=True)
    outage.end()

    again = await world.story(world.repo.runs[0])
    await again.finish()
    await world.skip(301)

    assert len(world.receipts()) == 1
    assert "It repeats the build of" in again.summary


async def test_restoring_a_backup_does_not_bring_back_a_resumed_hold(world):
    await hold(world)
    back_up(world)
    await hold(world, on=False)
    await restart(world, restored=True)

    assert (await shown(world))["hold"] is None


async def test_a_hold_during_a_store_outage_takes_effect_and_is_saved_to_the_store_later(
    world, monkeypatch
):
    outage = Outage(monkeypatch)
    outage.is_on = True
    await hold(world)
    await shipped(world)
    with pytest.raises(Unavailable):
        await holds.resume(world.context, REPOSITORY, "nightly", decision(world))
    outage.end()
    await world.skip(301)
    assert (await states(world), world.released()) == (["held"], [])

    await restart(world, restored=False)

    assert (await holds.hold_of(world.db, REPOSITORY, "nightly")).actor == "maintainer"


async def test_a_yank_while_the_store_is_down_holds_the_channel(world, monkeypatch):
    run, outage = await shipped(world), Outage(monkeypatch)
    outage.is_on = True

    with pytest.raises(Unavailable, match="Channel nightly is on hold"):
        await yank(world, run.run.id)

    assert (await shown(world))["hold"]


async def test_lost_hold_and_yank_logs_are_rewritten_from_the_database(world):
    await yank(world, (await shipped(world)).run.id)
    for name in ("yanks.json", "decisions.json"):
        (world.stores / "nightly/_wheelgate" / name).unlink()
    await world.skip(301)
    await restart(world, restored=False)

    [promotion] = await world.db.promotions.find()
    assert (promotion.yanked.actor, bool((await shown(world))["hold"])) == ("maintainer", True)


async def test_yank_and_unyank_need_only_the_store(world, wheelgate):
    good, bad = await shipped(world, "release/2.13"), await shipped(world)
    (policy := world.root / "policy.toml").write_text(world.localise(POLICY))

    done = await to_thread(wheelgate, "yank", bad.run.id, "--policy", policy, "--reason", "Wrong.")
    await shipped(world, "release/2.15")

    assert f"{world.receipts()[1].id} is yanked, and channel nightly is on hold." in done.out
    assert await world.pip_install("torch") == good.torch_version
    assert "Wrong." in bad.summary

    assert (await to_thread(wheelgate, "unyank", bad.run.id, "--policy", policy)).status == 0
    await world.skip(301)
    assert "Wrong." not in bad.summary


async def test_unyank_works_when_the_database_dates_the_yank_later_than_the_store(world, wheelgate):
    """In wheelgate's first release, a repeated yank updated only the database's timestamp."""
    run = await shipped(world)
    early = Decision(actor="maintainer", reason="Wrong.", at=datetime(2020, 1, 1, tzinfo=UTC))
    await yanks.set_yanked(world.context, REPOSITORY, str(run.run.id), early, yanked=True)
    again = early.replace(at=early.at + timedelta(seconds=5))
    await world.db.promotions.set(world.receipts()[0].id, yanked=again)
    await world.stop()
    (policy := world.root / "policy.toml").write_text(world.localise(POLICY))

    assert (await to_thread(wheelgate, "unyank", run.run.id, "--policy", policy)).status == 0
    await world.start_server()

    assert await world.pip_install("torch") == run.torch_version


async def test_a_release_whose_receipt_is_empty_is_yanked_by_the_databases_copy(world):
    run = await shipped(world)
    shutil.rmtree(world.stores / "nightly/_wheelgate/drafts")
    [receipt] = (world.stores / "nightly/_wheelgate/receipts").glob("*.json")
    receipt.write_text("")

    await yank(world, run.run.id)

    assert "data-yanked" in (world.stores / "nightly/torch/index.html").read_text()


async def test_promote_picks_up_a_run_that_the_sweep_does_not_reach(world):
    await hold(world)
    run = await shipped(world)
    await world.stop()
    world.clock.advance(4 * 86400)
    await restart(world, restored=False)
    await hold(world, on=False)
    assert world.receipts() == []

    assert (await world.wheelgate("promote", run.run.id))[0] == 0
    assert await world.pip_install("torch") == run.torch_version


async def test_a_sweep_notices_a_database_that_was_put_back_under_a_running_server(world):
    run = await shipped(world)
    await world.db.promotions.delete()
    await world.skip(301)

    assert (await shown(world))["last_promotion"]["run_id"] == run.run.id


async def test_receipts_come_back_when_their_runs_and_staged_files_are_gone(world):
    run = await shipped(world)
    world.repo.runs.clear()
    shutil.rmtree(world.stores / "staging")
    await restart(world, restored=False)

    for path in ("channels/nightly", f"runs/{run.run.id}", f"receipts/{world.receipts()[0].id}"):
        assert (await fetch(world, f"/r/{REPOSITORY}/{path}")).status == 200
    assert (await shown(world))["latest_good"]["run_id"] == run.run.id


@pytest.mark.parametrize("command", ["discard {} It crashes.", "cancel {}"])
async def test_a_discarded_or_cancelled_held_build_does_not_ship_even_after_a_restore(
    idle_world, command
):
    world = await started(idle_world, POLICY)
    await hold(world)
    run = await shipped(world)
    back_up(world)

    reply = await open_issue(world).say(f"/wheelgate {command.format(run.run.id)}", "boss")
    assert f"Run {run.run.id} is discarded" in reply
    assert (run.check.conclusion, "discarded it" in run.summary) == ("failure", True)

    await restart(world, restored=True)
    await hold(world, on=False)
    status, output = await world.wheelgate("promote", run.run.id)

    assert (status, "Discarded by boss" in output, world.released()) == (1, True, [])


@pytest.mark.parametrize("lost", [False, True])
async def test_a_held_run_that_is_cancelled_on_github_needs_a_maintainer(idle_world, lost):
    world = await idle_world.start(adding("workflows.linux", 'ignore_jobs = ["Notify"]'))
    await hold(world)
    run = await world.new_ref()
    run.run.add_job("Notify").start()
    run.cell.play()
    await world.settle()
    run.run.cancel()
    await hold(world, on=False)
    if lost:
        await restart(world, restored=False)
        await world.skip(301)

    assert (await states(world), "Someone cancelled" in run.summary) == (["unapproved"], True)


async def test_discard_on_the_command_line_says_what_it_cannot_do(world):
    released = await shipped(world, "release/2.13")
    await hold(world)
    held = await shipped(world)

    answers = [
        await world.wheelgate("discard", run, "--reason=Bad.")
        for run in (held.run.id, released.run.id, 1)
    ]

    assert [status for status, _ in answers] == [0, 0, 2]
    assert "only a yank takes it back" in answers[1][1]
    assert await states(world) == ["discarded", "released"]


async def test_holds_and_receipts_survive_a_repository_rename_with_a_lost_database(world):
    run = await shipped(world)
    await hold(world)
    world.repo.rename(NEW)
    await world.stop()
    (config := world.root / "server.toml").write_text(config.read_text().replace(REPOSITORY, NEW))
    await restart(world, restored=False)

    assert await holds.hold_of(world.db, NEW, "nightly")
    assert (await world.wheelgate("yank", run.run.id, "--reason=Wrong."))[0] == 0
    assert await holds.resume(world.context, NEW, "nightly", decision(world))
    await world.skip(301)
    [promotion] = await world.db.promotions.find(repository=NEW)
    assert (promotion.is_yanked, await holds.hold_of(world.db, NEW, "nightly")) == (True, None)
