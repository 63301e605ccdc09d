"""Each dispatch is tied to its own run, and none is sent twice."""

import pytest

from bot.builds.dispatch import cancel_build
from tests.support.policies import POLICY, changed

TWO_PYTHONS = changed('python = ["3.12"]', 'python = ["3.12", "3.13"]')
DISPATCHES = ("POST", "*/dispatches")


async def push(world):
    world.source.push("release/2.14")
    await world.settle()


async def wait_out(world):
    for seconds in (10, 200, 10):
        await world.skip(seconds)


async def ties(world):
    """Each build's Python, with that of its run."""
    runs = {run.id: run.inputs.get("python") for run in world.repo.runs}
    return sorted(
        (build.cells[0].python, runs.get(build.run_id)) for build in await world.db.builds.find()
    )


@pytest.mark.parametrize("run_details", ["honoured", "ignored", "rejected"])
async def test_two_dispatches_in_a_second_find_their_runs_though_one_answer_is_lost(
    idle_world, run_details
):
    world = await idle_world.start(TWO_PYTHONS)
    world.github.run_details = run_details
    world.github.webhooks.disturb(drop=1)
    world.github.faults.fail(*DISPATCHES, "drop", after=True)
    await push(world)
    await world.skip(301)
    await wait_out(world)
    await wait_out(world)

    assert len(world.repo.runs) == 2
    assert await ties(world) == [("3.12", "3.12"), ("3.13", "3.13")]


async def test_a_lost_dispatch_is_resent_and_a_strangers_run_with_its_id_is_ignored(world):
    world.github.faults.fail(*DISPATCHES, 502)
    await push(world)
    [build] = await world.db.builds.find()
    world.repo.start_run("build.yml", event="workflow_dispatch", actor="eve", title=build.id)
    await wait_out(world)

    _, ours = world.repo.runs
    assert (await world.db.builds.get(build.id)).run_id == ours.id


@pytest.mark.parametrize("lacking", ["input", "run-name"])
async def test_a_dispatch_whose_run_cannot_be_identified_is_reported_and_not_repeated(
    idle_world, lacking
):
    policy = changed('build_id = "{id}"\n', "") if lacking == "input" else POLICY
    world = await idle_world.start(policy)
    world.repo.workflows["build.yml"].run_name = None
    world.github.faults.fail(*DISPATCHES, 504, after=True)
    await push(world)
    await wait_out(world)
    await wait_out(world)

    [build] = await world.db.builds.find()
    assert (len(world.repo.runs), build.state, build.run_id) == (1, "lost", None)
    assert "run-name" in world.repo.checks[-1].output["summary"]


async def test_a_build_cancelled_while_its_dispatch_is_in_flight_is_stopped(idle_world):
    world = await idle_world.start(TWO_PYTHONS)
    world.repo.workflows["build.yml"].run_name = None
    world.github.faults.fail(*DISPATCHES, 502, after=True)
    world.github.faults.fail(*DISPATCHES, 502)
    await push(world)
    for build in await world.db.builds.find(state="sending"):
        assert await cancel_build(world.context, build, "The pull request was closed.")
    [run] = world.repo.runs
    run.title = run.inputs["build_id"]
    await wait_out(world)

    assert [run.conclusion for run in world.repo.runs] == ["cancelled"]
    assert sorted(build.state for build in await world.db.builds.find()) == ["dropped", "finished"]


async def test_a_refused_dispatch_says_why_and_can_be_started_by_hand(world):
    world.repo.workflows["build.yml"].disabled = True
    await push(world)
    assert "disabled workflow" in world.repo.checks[-1].output["summary"]

    world.repo.workflows["build.yml"].disabled = False
    assert await world.wheelgate("build", "--channel", "nightly") == (
        0,
        "Queued linux py3.12 release/2.14.\n",
    )
    await world.skip(1)

    assert len(world.repo.runs) == 1


async def test_a_build_by_hand_for_a_python_that_the_channel_lacks_is_never_promoted(world):
    await push(world)
    _, printed = await world.wheelgate("build", "--channel", "nightly", "--python", "3.9")
    await world.skip(1)

    run = await world.story(world.repo.runs[-1])
    await run.finish()

    assert "never promoted" in printed
    assert (run.cell.python, run.check.conclusion, world.released()) == ("3.9", "success", [])
