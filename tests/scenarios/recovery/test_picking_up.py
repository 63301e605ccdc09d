"""After a lost or restored database, runs are picked up again and no check stays pending."""

import shutil

import pytest

from bot.releases import holds
from bot.releases.model import Decision
from tests.scenarios.test_follow_ups import followers
from tests.scenarios.test_follow_ups import start as start_with_follow_ups
from tests.support.contract import violations
from tests.support.policies import POLICY, adding, changed
from tests.support.pulls import open_issue, open_pull, started


async def back_up(world):
    await world.stop()
    (world.root / "backup").mkdir()
    for path in world.root.glob("wheelgate.sqlite*"):
        shutil.copy(path, world.root / "backup")
    await world.rig.start()


async def lose_database(world, meanwhile=lambda: None):
    """Start again from the backup, if one was made, or else from nothing."""
    await world.stop()
    for path in world.root.glob("wheelgate.sqlite*"):
        path.unlink()
    for path in world.root.glob("backup/*"):
        shutil.copy(path, world.root)
    meanwhile()
    world.clock.advance(60)
    await world.rig.start()


def play(story, failing=()):
    """End a run while no server listens."""
    for cell in story.cells:
        cell.play(failing)
    story.run.finish()


def strip_copies(world):
    """Leave the checks as the first release wrote them."""
    for check in world.repo.checks:
        check.output["text"] = ""


async def build_narrowed(world):
    world.repo.add_collaborator("dev", "write")
    await open_issue(world).say("/wheelgate build channel=nightly family=gfx94X")
    story = await world.story(world.repo.runs[-1])
    assert story.run.inputs["families"] == "gfx94X"
    return story


def pending(world):
    return [check for check in world.repo.checks if check.status != "completed"]


def shipped(world, channel="nightly"):
    return [receipt.run_id for receipt in world.receipts(channel)]


async def test_runs_ship_after_a_database_loss_even_if_their_refs_moved(world):
    running, ended = await world.new_ref("release/2.13"), await world.new_ref("release/2.14")
    observed = await world.fan_out()

    def meanwhile():
        world.source.push("release/2.14")
        play(ended)
        play(observed)

    await lose_database(world, meanwhile)
    await running.finish()

    assert sorted(shipped(world)) == [running.run.id, ended.run.id]
    assert shipped(world, "fanout") == [observed.run.id]
    assert [check.conclusion for check in world.repo.checks] == ["success"] * 3
    assert (len(world.repo.runs), violations(world.github)) == (3, [])


async def test_a_run_keeps_its_frozen_policy_and_a_narrowed_one_is_never_promoted(world):
    strict, narrowed = await world.new_ref(), await build_narrowed(world)
    await world.change_policy(changed('on = ["ref"]', 'on = ["ref"]\nfamilies = ["gfx94X"]'))

    await lose_database(world)
    await strict.finish(failing=["gfx1151"])
    await narrowed.finish()

    assert (strict.check.conclusion, narrowed.check.conclusion) == ("failure", "success")
    assert "never promoted" in narrowed.summary
    assert world.released() == []


@pytest.mark.parametrize("tied_by", ["copy", "check", "title"])
async def test_a_restored_database_does_not_dispatch_a_build_again(world, tied_by):
    await back_up(world)
    run = await world.new_ref()
    if tied_by == "title":
        world.repo.checks.clear()
    else:
        run.run.title = "Build"
    if tied_by == "check":
        strip_copies(world)

    await lose_database(world)
    await run.finish()

    assert (len(world.repo.runs), shipped(world), pending(world)) == (1, [run.run.id], [])


async def test_a_run_on_another_branch_cannot_take_a_builds_id(idle_world):
    world = await idle_world.start(adding("channels.nightly", "max_runs = 1"))
    await world.new_ref("release/2.13")
    world.source.push("release/2.14")
    await world.settle()
    [queued] = await world.db.builds.find(state="queued")
    world.repo.push("topic")
    workflow = world.repo.workflows["build.yml"]
    workflow.dispatch("topic", queued.dispatch.inputs, world.github.bot_login)
    await world.settle()

    assert (await world.db.builds.get(queued.id)).run_id is None


async def test_a_forged_or_damaged_state_copy_in_a_check_is_not_used_for_recovery(world):
    quoted, damaged = await world.new_ref("release/2.13"), await world.new_ref("release/2.14")
    quoted.check.output["text"] = f"A job printed {quoted.check.output['text']}"
    damaged.check.output["text"] = "<!-- wheelgate:runs AAAA -->"

    await lose_database(world, lambda: [world.source.push(f"release/2.{n}") for n in (13, 14)])

    assert [check.output["title"] for check in world.repo.checks] == ["Lost with the database"] * 2


async def test_follow_ups_are_not_dispatched_again_after_a_database_loss(idle_world):
    world = await start_with_follow_ups(idle_world, "nightly")
    run = await world.new_ref()
    run.cell.build()
    await world.settle()
    [full] = followers(world)

    await lose_database(world, full.finish)

    assert (followers(world), pending(world)) == ([full], [run.check])


async def test_without_a_state_copy_a_run_is_recovered_by_build_id_or_its_check_fails(world):
    whole = await world.new_ref()
    narrowed = await build_narrowed(world)
    strip_copies(world)
    # An input imitates the whole build's id.
    narrowed.run.title = whole.run.title

    await lose_database(world)
    await narrowed.finish()
    await whole.finish()

    assert (shipped(world), narrowed.check.conclusion) == ([whole.run.id], "failure")
    assert "wheelgate build --again" in narrowed.summary


async def test_a_first_start_ignores_old_runs_but_a_database_loss_recovers_waiting_ones(idle_world):
    world = idle_world
    world.push_policy(world.localise(POLICY))
    past = world.repo.start_run("release.yml")
    past.finish()
    world.clock.advance(60)
    await world.rig.start()
    decision = Decision(actor="boss", reason="Not today.", at=world.context.now())
    await holds.hold(world.context, "acme/wheels", "fanout", decision)
    waiting = await world.fan_out()
    await waiting.finish()
    unseen = []

    def meanwhile():
        unseen.append(world.repo.start_run("release.yml"))
        unseen[0].finish()

    await lose_database(world, meanwhile)
    await holds.resume(world.context, "acme/wheels", "fanout", decision)
    await world.skip(121)

    assert shipped(world, "fanout") == [waiting.run.id]
    assert {b.run_id for b in await world.db.builds.find()} == {waiting.run.id, unseen[0].id}
    calls = len(world.github.calls)
    await world.skip(301)
    assert [call for call in world.github.calls[calls:] if "check-runs" in call.path] == []


async def test_a_check_that_a_retry_opened_after_the_backup_is_concluded(world):
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    await back_up(world)
    await run.press("Retry failed")

    await lose_database(world, lambda: run.cell.play(["gfx1151"]))
    run.run.finish()
    await world.settle()

    assert [check.conclusion for check in run.checks] == ["failure", "failure"]


async def test_pull_requests_keep_their_builds_and_checks(idle_world):
    world = await started(idle_world)
    own, closed = await open_pull(world), await open_pull(world, {"build/other.py": ""})
    fork = await open_pull(world, {"build/fork.py": ""}, author="eve", fork=True)
    await fork.say(f"/wheelgate build {fork.sha}")
    group = own.issue.enqueue()
    await world.settle()
    stories = [await world.story(run) for run in world.repo.runs]
    checks = len(world.repo.checks)

    def meanwhile():
        closed.issue.close()
        play(stories[2])

    await lose_database(world, meanwhile)
    await stories[0].finish()
    await stories[3].finish()

    assert [each.check.conclusion for each in (own, closed, fork)] == [
        "success",
        "failure",
        "success",
    ]
    assert world.repo.check("wheelgate", group.head.sha).conclusion == "success"
    assert (len(world.repo.runs), len(world.repo.checks), pending(world)) == (4, checks, [])
    assert [build.fork for build in await world.db.builds.find(pull=fork.issue.number)] == [True]


async def test_a_fork_build_started_after_the_backup_still_passes_its_check(idle_world):
    world = await started(idle_world)
    fork = await open_pull(world, author="eve", fork=True)
    await fork.say(f"/wheelgate build {fork.sha}")
    await fork.finish(failing=["gfx1151"])
    await back_up(world)
    await fork.say(f"/wheelgate build {fork.sha}")
    again = await world.story(fork.runs[-1])

    await lose_database(world, lambda: play(again))

    assert (fork.check.conclusion, pending(world)) == ("success", [])


async def test_a_hold_set_on_an_empty_database_stops_recovered_runs_from_shipping(world):
    run = await world.new_ref()
    await world.stop()
    for path in world.root.glob("wheelgate.sqlite*"):
        path.unlink()
    play(run)

    (world.root / "wheelgate.sqlite").touch()
    status, _ = await world.wheelgate("hold", "nightly", "--reason=The database was lost.")
    await world.rig.start()

    assert (status, [each.state for each in await world.db.promotions.find()]) == (0, ["held"])
