"""One run for a whole version, dispatched or started by its tag."""

import json

import pytest

from bot.history import export
from bot.history.recorded import read_runs
from bot.sandbox.pipeline import Pipeline
from tests.support.extension import EXTENSION, FROM_TAGS, LABELS, TAG, planned
from tests.support.policies import adding, changed
from tests.support.pulls import open_issue, open_pull, started
from tests.support.recovery import hold, restart, states
from tests.support.world import Story


async def dispatched(world, branch=None):
    """Push the tag on a branch, and return the run that wheelgate starts."""
    world.repo.move(f"refs/tags/{TAG}", world.repo.head(branch), "octocat")
    await world.settle()
    [run] = world.repo.runs
    return with_commit(await world.story(run), world.repo.head(branch).sha)


async def observed(world, branch=None, on=TAG, **run):
    world.repo.move(f"refs/tags/{TAG}", world.repo.head(branch), "octocat")
    started = world.repo.start_run("wheels.yml", **{"event": "push", "branch": on} | run)
    terms = world.terms("stable", "wheels")
    cells = [Pipeline.of(started, terms, world.clock, each.cell) for each in planned(terms)]
    await world.settle()
    return with_commit(Story(world, started, cells), world.repo.head(branch).sha)


def with_commit(story, sha):
    for cell in story.cells:
        cell.commit = sha
    return story


def indexes(world):
    found = (world.stores / "stable").rglob("*.whl")
    return sorted((path.parents[1].name, path.stem.rpartition("-")[2]) for path in found)


async def test_one_failed_cell_holds_every_platform_until_its_retry_passes(idle_world):
    world = await idle_world.start(EXTENSION)
    run = await dispatched(world)
    assert len(json.loads(run.run.inputs["matrix"])["include"]) == 3

    run.cells[2].play(failing=["sm90"])
    await run.finish()
    assert (indexes(world), {check.name for check in run.checks}) == ([], {run.check.name})
    assert run.check.conclusion == "failure"
    await run.press("Retry failed")
    await run.finish()

    [receipt] = world.receipts("stable")
    assert [cell.axes["cuda"] for cell in receipt.cells] == ["126", "130", "130"]
    assert indexes(world) == [
        ("cu126", "linux_x86_64"),
        ("cu130", "linux_x86_64"),
        ("cu130", "win_amd64"),
    ]

    rows = [export.header(with_axes=True), *export.rows(await run.build(), with_axes=True)]
    terms = (await run.build()).terms(world.policy, world.context.today())
    [record] = read_runs("\n".join(map(",".join, rows)), "runs.csv", world.policy, terms.channel)
    assert [cell.label for cell in record.cells] == LABELS


@pytest.mark.parametrize(("scope", "shipped"), [("run", 0), ("cell", 1)])
async def test_a_partial_build_by_command_ships_only_with_cell_scope(idle_world, scope, shipped):
    policy = changed('on = ["ref"]', f'scope = "{scope}"', EXTENSION)
    world = await started(idle_world, policy)
    world.repo.tag(TAG)

    reply = await open_issue(world).say(f"/wheelgate build stable {TAG} cuda=126")
    run = with_commit(await world.story(world.repo.runs[0]), world.repo.head().sha)
    await run.finish()

    assert ([cell.cell.label for cell in run.cells], run.check.conclusion) == (
        LABELS[:1],
        "success",
    )
    assert (len(indexes(world)), "is never promoted" in reply) == (shipped, not shipped)


async def test_a_held_version_is_refused_if_an_axis_gains_a_value(idle_world):
    world = await idle_world.start(EXTENSION)
    await hold(world, channel="stable")
    await (await dispatched(world)).finish()

    await world.change_policy(changed("[126, 130]", "[126, 130, 131]", EXTENSION))
    await hold(world, on=False, channel="stable")

    assert (await states(world), indexes(world)) == (["refused"], [])


@pytest.mark.parametrize(
    ("cell", "version", "state"),
    [(2, "1.2.1", "unapproved"), (2, "1.2.0+windows", "released"), (0, "1.2.1", "released")],
)
async def test_platforms_that_built_two_versions_need_a_maintainer(
    idle_world, cell, version, state
):
    world = await idle_world.start(EXTENSION)
    run = await dispatched(world)
    run.cells[cell].version = version

    await run.finish()

    assert await states(world) == [state]
    assert ("neither version is whole" in run.summary) == (state != "released")


async def test_a_pull_request_needs_one_run_of_the_whole_matrix(idle_world):
    presubmit = """
    [channels.pulls]
    on = ["pull_request"]
    refs = ["main"]
    workflows = ["wheels"]
    python = ["3.12"]
    matrix = { cuda = [126, 130] }
    staging = "s3://wheels/pulls/"
    """
    world = await started(idle_world, EXTENSION + presubmit)
    pull = await open_pull(world)
    [run] = world.repo.runs

    await (await world.story(run)).finish()

    assert (pull.check.conclusion, len(world.repo.runs)) == ("success", 1)


@pytest.mark.slow
async def test_a_fan_out_run_is_recovered_after_a_database_loss(idle_world):
    world = await idle_world.start(EXTENSION)
    run = await dispatched(world)

    await restart(world, restored=False)
    await run.finish()

    assert (len(indexes(world)), len(world.repo.runs)) == (3, 1)


@pytest.mark.parametrize("start", [dispatched, observed])
@pytest.mark.parametrize(
    ("branch", "state"), [(None, "released"), ("release/1", "released"), ("wip", "unapproved")]
)
@pytest.mark.slow
async def test_a_tag_ships_by_itself_only_from_a_trusted_branch(idle_world, start, branch, state):
    policy = EXTENSION if start is dispatched else FROM_TAGS
    world = await idle_world.start(
        adding("channels.stable", 'tag_branches = ["release/*"]', policy)
    )
    world.repo.push(branch)
    run = await start(world, branch)
    world.repo.push(branch)

    await run.finish()

    assert await states(world) == [state]
    assert ("is not on the default branch or a branch of" in run.summary) == (state != "released")


@pytest.mark.parametrize(
    ("branches", "state"), [('["release/*"]', "unapproved"), ('["v*"]', "released")]
)
async def test_a_branch_named_like_a_tag_ships_only_if_trusted(idle_world, branches, state):
    policy = adding("channels.stable", f"tag_branches = {branches}", EXTENSION)
    world = await idle_world.start(policy)
    world.repo.push(TAG)
    await world.settle()
    run = with_commit(await world.story(world.repo.runs[0]), world.repo.head(TAG).sha)

    await run.finish()

    assert await states(world) == [state]
    assert ("is no tag, but a branch" in run.summary) == (state != "released")


@pytest.mark.parametrize(("branch", "state"), [(None, "released"), ("wip", "unapproved")])
async def test_a_default_branch_run_that_builds_an_untrusted_tag_needs_a_maintainer(
    idle_world, branch, state
):
    policy = FROM_TAGS.replace("cu{cuda} /", "cu{cuda} {ref} /")
    world = await idle_world.start(adding("channels.stable", 'scope = "cell"', policy))
    world.repo.push(branch)

    await (await observed(world, branch, on=world.repo.default_branch)).finish()

    assert await states(world) == [state] * 3


def moved(world, run):
    world.repo.push()
    world.repo.refs[f"refs/tags/{TAG}"] = world.repo.head()


def only_a_branch(world, run):
    world.repo.refs[f"refs/heads/{TAG}"] = world.repo.refs.pop(f"refs/tags/{TAG}")


@pytest.mark.parametrize(
    ("mishap", "run", "said"),
    [
        (moved, {}, f"and tag '{TAG}' is at"),
        (only_a_branch, {}, f"has no tag '{TAG}'"),
        (lambda world, run: with_commit(run, "f" * 40), {}, "The run built commit fffffff"),
        (lambda *_: None, {"event": "workflow_dispatch"}, "who is not in trusted"),
    ],
)
@pytest.mark.slow
async def test_a_tag_run_with_a_doubtful_commit_tag_or_actor_needs_a_maintainer(
    idle_world, mishap, run, said
):
    world = await idle_world.start(FROM_TAGS)
    story = await observed(world, **run)

    mishap(world, story)
    await story.finish()

    assert (await states(world), said in story.summary) == (["unapproved"], True)


async def test_without_ship_tags_a_tags_run_does_not_ship(idle_world):
    world = await idle_world.start(changed("ship_tags = true", 'scope = "cell"', FROM_TAGS))

    await (await observed(world)).finish()

    assert set(await states(world)) == {"unapproved"}
