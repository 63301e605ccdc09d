"""From a pull request to its checks."""

import pytest

from bot.sandbox.pipeline import Pipeline
from bot.work.keys import PullsKey
from bot.work.queue import Wake
from handlers.cli.demo.pull_story import pull_story
from tests.support.contract import violations
from tests.support.policies import POLICY, changed
from tests.support.pulls import (
    CHANGE,
    OBSERVED,
    PRESUBMIT,
    Thread,
    open_pull,
    shown,
    started,
    steady,
)
from tests.support.world import Story


@pytest.fixture
async def world(idle_world):
    return await started(idle_world)


async def sweep(world):
    await world.context.wake(Wake(PullsKey("acme/wheels")))
    await world.settle()


async def test_a_pull_request_is_built_once_and_explains_what_broke(world, snapshot):
    world.github.webhooks.disturb(repeat=1, shuffle=True)
    pull = await open_pull(world)
    [run] = world.repo.runs
    assert (run.branch, run.inputs["scripts"]) == (pull.issue.branch, pull.sha)
    assert pull.checks == dict.fromkeys(["wheelgate", "wheelgate / gfx94X", "wheelgate / gfx1151"])

    cell = await world.pipeline(run)
    cell.build()
    cell.test("gfx94X", evidence=cell.evidence("gfx94X"), minutes=20.5)
    hostile = {"test_a[`|`]": "@everyone | <img src=x>\n# see #1", "test_b": "1 != 2"}
    cell.test("gfx1151", "failure", evidence=cell.evidence("gfx1151", hostile), minutes=3.5)
    run.finish()
    await world.settle()

    assert [shown(check) for check in pull.issue.checks] == snapshot

    world.repo.check("wheelgate / gfx1151").press("Retry failed", "dev")
    await world.settle()
    assert [job.name for job in run.jobs if job.status == "queued"] == ["Test | gfx1151"]
    assert steady(pull.replies[0].partition("\n\n")[2]) == snapshot
    cell.play()
    run.finish()
    await world.settle()

    assert set(pull.checks.values()) == {"success"}
    assert len(world.repo.runs) == len(pull.replies) == 1
    assert await world.db.promotions.count() == 0
    assert violations(world.github) == []


async def test_a_label_starts_a_build_and_removing_it_does_not_clear_a_failure(world, snapshot):
    pull = await open_pull(world, {"README.md": "Hello"})
    assert shown(pull.check) == snapshot
    assert world.repo.runs == []

    pull.issue.label("Build:Nightly")
    await world.settle()
    assert pull.check.status == "in_progress"
    await pull.finish(failing=["gfx94X"])
    pull.issue.unlabel("Build:Nightly")
    await world.settle()
    assert pull.check.conclusion == "failure"

    await pull.push()
    assert pull.check.output["title"] == "No build is needed"


async def test_a_new_commit_or_closing_cancels_and_reopening_builds_again(world):
    pull = await open_pull(world)
    first = pull.sha
    await pull.push()
    assert [run.conclusion for run in world.repo.runs] == ["cancelled", None]
    old = world.repo.check("wheelgate", first)
    assert (old.conclusion, old.actions) == ("failure", [])
    assert old.output["title"].startswith("Superseded or closed")

    pull.issue.close()
    await world.settle()
    assert [run.conclusion for run in pull.runs] == ["cancelled"]

    pull.issue.reopen()
    await world.settle()
    await pull.finish()
    assert [run.conclusion for run in pull.runs] == ["cancelled", "success"]

    pull.issue.merge()
    await world.settle()
    assert set(pull.checks.values()) == {"success"}


async def test_a_fork_called_main_is_built_only_on_a_command_that_names_its_commit(world, snapshot):
    pull = await open_pull(world, author="stranger", fork=True, branch="main")
    assert shown(pull.check) == snapshot

    replies = [
        await pull.say(f"/wheelgate build {pull.sha}", "stranger"),
        await pull.say("/wheelgate build"),
        await pull.say(f"/wheelgate build {pull.sha} channel=nightly"),
    ]
    pull.check.suite.rerequest("dev")
    await world.settle()
    assert world.repo.runs == []

    replies.append(await pull.say(f"/wheelgate build {pull.sha[:7]}"))
    assert list(map(steady, replies)) == snapshot
    [run] = pull.runs
    assert (run.head_repository, run.head_sha) == (world.repo, world.repo.head().sha)
    assert (run.inputs["repository"], run.inputs["cache"]) == ("stranger/wheels", "none")
    await pull.finish()
    assert pull.check.conclusion == "success"
    assert "no release store" in await pull.say(f"/wheelgate promote {run.id}", "boss")

    await pull.push()
    assert pull.check.output["title"] == "Waiting for a maintainer's approval"
    assert len(world.repo.runs) == 1
    assert violations(world.github) == []


async def test_a_workflow_without_allow_forks_never_gets_a_forks_code(idle_world):
    world = await started(idle_world, changed("allow_forks = true", "", PRESUBMIT))
    pull = await open_pull(world, author="stranger", fork=True)

    assert "lacks allow_forks" in await pull.say(f"/wheelgate build {pull.sha}", "boss")
    assert pull.check.conclusion == "failure"
    assert world.repo.runs == []


async def test_a_forks_run_on_a_branch_called_main_reports_to_its_pull_request_and_never_ships(
    idle_world, snapshot
):
    releasing = 'release = "s3://wheels/pulls/"\nstaging = "s3://wheels/presubmit/"'
    policy = changed('staging = "s3://wheels/presubmit/"', releasing, OBSERVED)
    world = await started(idle_world, changed("allow_forks = true", "", policy))
    pull = await open_pull(world, author="stranger", fork=True, branch="main")
    assert shown(pull.check) == snapshot

    run = world.repo.start_run(
        "presubmit.yml", event="pull_request", head_repository="stranger/wheels", branch="main"
    )
    terms, families = world.terms("presubmit", "presubmit"), ["gfx94X", "gfx1151"]
    cell = Pipeline(run, terms, world.clock, "3.12", "release/2.14", families)
    await Story(world, run, [cell]).finish()

    assert list(pull.checks.values()) == ["success"] * 3
    assert "never promoted" in await pull.say(f"/wheelgate promote {run.id}", "boss")
    assert world.released("pulls") == []


async def test_an_observed_run_is_cancelled_once_no_pull_request_has_its_commit(idle_world):
    world = await started(idle_world, OBSERVED)

    async def observed(branch):
        run = world.repo.start_run("presubmit.yml", event="pull_request", branch=branch)
        await world.settle()
        return run

    pull = await open_pull(world, branch="fix")
    first = await observed("fix")
    await pull.push()
    second = await observed("fix")
    assert (first.conclusion, second.conclusion) == ("cancelled", None)

    pull.issue.close()
    await world.settle()
    assert second.conclusion == "cancelled"

    # The same commit is proposed again, and its run is heard of before its pull request.
    world.github.webhooks.disturb(drop=1)
    world.repo.open_pull("dev", branch="again")
    world.repo.move("refs/heads/again", pull.issue.head, "dev")
    world.github.webhooks.disturb()
    assert (await observed("again")).conclusion is None
    assert violations(world.github) == []


async def test_no_check_is_left_pending_when_the_policy_drops_its_channel(world):
    pull = await open_pull(world)
    story = await world.story(pull.runs[0])
    await world.change_policy(POLICY)
    await story.finish()

    assert list(pull.checks.values()) == ["success"] * 3
    assert "The policy in force asks for no build of it." in pull.check.output["summary"]


async def test_a_command_applies_only_to_the_commit_that_it_was_written_for(world, snapshot):
    pull = await open_pull(world, author="stranger", fork=True)
    read = pull.sha
    pull.issue.comment("dev", f"/wheelgate build {read}")
    pull.issue.comment("dev", "/wheelgate cancel")
    world.clock.advance(2)
    await pull.push()
    assert [steady(reply.partition("\n\n")[2]) for reply in pull.replies] == snapshot
    assert world.repo.runs == []

    await pull.say(f"/wheelgate build {pull.sha}")
    story, built = await world.story(pull.runs[0]), pull.sha
    story.cell.play()
    story.run.finish()
    await pull.push()

    assert world.repo.check("wheelgate", built).conclusion == "success"
    assert pull.checks == {"wheelgate": None}


async def test_a_passing_partial_build_does_not_clear_the_full_matrixs_failure(world, snapshot):
    pull = await open_pull(world)
    await pull.finish(failing=["gfx1151"])

    reply = await pull.say("/wheelgate build GFX94x origin=https://example.com/me/pytorch.git")
    assert pull.runs[1].inputs["origin"] == "https://example.com/me/pytorch.git"
    await pull.finish()

    assert steady(reply) == snapshot
    assert pull.check.conclusion == "failure"
    assert "### Other builds, which do not count" in pull.check.output["summary"]

    await pull.say("/wheelgate build")
    await pull.finish()
    assert pull.check.conclusion == "success"


async def test_a_commit_shared_by_two_pull_requests_is_built_if_either_needs_it(world):
    world.repo.push("stable")
    world.repo.push(files=CHANGE)
    first = await open_pull(world, {"README.md": "Hello"})
    assert first.check.conclusion == "success"

    pull = world.repo.open_pull("dev", branch="other", base="stable")
    world.repo.move("refs/heads/other", first.issue.head, "dev")
    await world.settle()
    assert (pull.head_sha, first.check.status) == (first.sha, "in_progress")

    first.issue.close()
    await world.settle()
    [run] = first.runs
    assert run.status == "queued"


async def test_a_truncated_or_unreadable_file_list_triggers_a_build(world, monkeypatch):
    monkeypatch.setattr("bot.sandbox.routes.issues.MAX_FILES", 2)
    pull = await open_pull(world, {"a": "1", "b": "2"} | CHANGE)

    assert len(pull.runs) == 1
    assert "wheelgate policy" not in pull.checks

    world.github.faults.fail("GET", "*/files", 422, times=100)
    assert len((await open_pull(world, {"README.md": "Hello"})).runs) == 1


async def test_a_merge_group_is_built_until_it_leaves_the_queue(world):
    pull = await open_pull(world)
    await pull.finish()
    group = pull.issue.enqueue()
    await world.settle()
    run = world.repo.runs[1]
    assert (run.head_sha, run.inputs["scripts"]) == (group.head_sha, group.head_sha)

    await (await world.story(run)).finish(failing=["gfx94X"])
    world.repo.check("wheelgate", group.head_sha).rerequest("dev")
    await world.settle()
    assert run.attempt == 2

    group.destroy()
    await world.skip(5)
    assert run.conclusion == "cancelled"
    assert world.repo.check("wheelgate", group.head_sha).conclusion == "failure"
    assert pull.check.conclusion == "success"
    assert violations(world.github) == []


async def test_a_sweep_makes_up_for_lost_events_and_leaves_the_backlog_alone(idle_world):
    backlog = idle_world.repo.open_pull("dev", CHANGE)
    idle_world.clock.advance(5)
    world = await started(idle_world)
    world.github.webhooks.disturb(drop=1)
    pull = await open_pull(world)
    group = pull.issue.enqueue()
    await sweep(world)
    assert {run.head_sha for run in world.repo.runs} == {pull.sha, group.head_sha}

    pull.issue.close()
    group.destroy()
    await sweep(world)
    assert [run.conclusion for run in world.repo.runs] == ["cancelled"] * 2
    assert backlog.checks == []

    world.github.webhooks.disturb()
    await Thread(world, backlog).say("/wheelgate build")
    assert len(Thread(world, backlog).runs) == 1


async def test_a_build_that_cannot_be_planned_fails_the_check_and_says_why(idle_world):
    policy = changed('paths = ["build/**"]', 'sources = ["stable"]', PRESUBMIT)
    world = await started(idle_world, policy)
    pull = await open_pull(world)

    assert pull.check.conclusion == "failure"
    assert "acme/pytorch has no branch or tag 'release/2.14'" in pull.check.output["summary"]

    world.source.push("release/2.14")
    pull.check.rerequest("dev")
    await world.settle()
    assert (len(pull.runs), pull.replies) == (1, [])


async def test_a_policy_without_presubmit_adds_no_check_run_or_comment_to_a_pull_request(
    idle_world,
):
    world = await started(idle_world, POLICY)
    pull = await open_pull(world)
    await pull.push()

    assert (world.repo.checks, world.repo.runs, pull.replies) == ([], [], [])


async def test_shadow_mode_writes_nothing_to_github_and_ignores_commands(idle_world):
    idle_world.configure(shadow=True)
    world = await started(idle_world, PRESUBMIT + "[readiness]\n")
    pull = await open_pull(world)
    pull.issue.comment("boss", "/wheelgate hold nightly")
    await world.settle()

    assert [c for c in world.github.calls if c.method != "GET" and "/repos/" in c.path] == []
    assert [build.state for build in await world.db.builds.find()] == ["dropped"]


async def test_the_demo_plays_a_retry_by_comment(idle_world, snapshot):
    world = await started(idle_world, changed('paths = ["build/**"]', "", PRESUBMIT))
    lines = []
    pull = await pull_story(world.rig, lines.append)

    assert lines == snapshot
    assert {check.conclusion for check in pull.checks} == {"success"}
