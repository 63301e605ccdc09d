"""The server's clock jumps a day ahead, and back. GitHub's stays right."""

import time
from types import SimpleNamespace

import pytest

from bot.sandbox.clock import Clock
from tests.support.policies import POLICY, adding, changed
from tests.support.pulls import Thread

DAY = 86400


class WrongClock(Clock):
    """The server's: GitHub's time, and an error."""

    def __init__(self, right):
        self.right, self.error = right, 0

    def __call__(self):
        return self.right() + self.error

    def advance(self, seconds):
        self.right.advance(seconds)


@pytest.fixture
def idle_world(idle_world):
    idle_world.rig.clock = WrongClock(idle_world.clock)
    return idle_world


async def jump(world, error):
    world.clock.error = error
    await world.settle()


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_after_a_clock_jump_sweeps_continue_and_a_running_build_ships_once(world, restart):
    world.github.webhooks.disturb(drop=1)
    await jump(world, DAY)
    world.source.push("release/2.14")
    await world.skip(301)
    run = await world.story(world.repo.runs[0])
    if restart:
        await world.stop()
        world.clock.error = 0
        await world.rig.start()
    await jump(world, 0)

    run.cell.play()
    run.run.finish()
    await world.skip(1201)
    assert [each.run_id for each in world.receipts()] == [run.run.id]

    world.source.push("release/2.15")
    await world.skip(301)
    assert len(world.repo.runs) == 2


async def test_a_command_whose_webhook_is_lost_during_a_clock_jump_is_answered_once(world):
    thread = Thread(world, world.repo.open_issue())
    await jump(world, DAY)
    world.github.webhooks.disturb(drop=1)
    thread.issue.comment("acme", "/wheelgate help")

    await world.skip(301)
    assert len(thread.replies) == 1
    await jump(world, 0)
    await world.skip(301)
    assert len(thread.replies) == 1


async def test_a_schedule_that_a_clock_jump_fired_early_builds_nothing_twice_and_stays_daily(
    idle_world,
):
    hour = (time.gmtime(idle_world.clock()).tm_hour + 12) % 24
    policy = changed('on = ["ref"]', f'on = ["schedule"]\nschedule = "0 {hour} * * *"')
    idle_world.push_policy(idle_world.localise(policy))
    idle_world.source.push("release/2.14")
    world = await idle_world.start(policy)
    await jump(world, DAY)
    await jump(world, 0)
    assert len(world.repo.runs) == 1

    await world.skip(DAY)
    assert len(world.repo.runs) == 1
    world.source.push("release/2.14")
    await world.skip(DAY)
    assert len(world.repo.runs) == 2


async def test_a_build_queued_during_a_clock_jump_is_replaced_by_a_later_commit(idle_world):
    world = await idle_world.start(adding("channels.nightly", "max_runs = 1"))
    first = await world.new_ref("release/2.13")
    await jump(world, DAY)
    world.source.push("release/2.14")
    await world.settle()
    await jump(world, 0)
    latest = world.source.push("release/2.14")
    await world.settle()

    first.run.finish()
    await world.settle()

    assert [run.inputs["torch_sha"] for run in world.repo.runs[1:]] == [latest]


async def test_runs_are_still_picked_up_after_a_first_start_with_the_clock_ahead(idle_world):
    idle_world.clock.error = DAY
    world = await idle_world.start(POLICY)
    await jump(world, 0)
    world.github.webhooks.disturb(drop=1)
    run = world.repo.start_run("release.yml")
    run.finish()

    await world.skip(301)

    assert await world.db.builds.count(run_id=run.id) == 1


async def test_the_app_signs_in_by_githubs_clock(idle_world, monkeypatch):
    ahead = SimpleNamespace(time=lambda: time.time() + DAY, monotonic=time.monotonic)
    for module in ("app", "client"):
        monkeypatch.setattr(f"bot.github.{module}.time", ahead)
    world = await idle_world.start()

    assert await world.new_ref()


@pytest.mark.parametrize("error_later", [DAY, pytest.param(0, marks=pytest.mark.slow)])
async def test_a_dispatch_whose_response_is_lost_during_a_clock_jump_finds_its_run(
    world, error_later
):
    await jump(world, DAY)
    world.github.events.remove("workflow_run")
    world.github.faults.fail("POST", "*/dispatches", 502, after=True)
    world.source.push("release/2.14")
    await world.settle()

    await jump(world, error_later)
    await world.skip(130)

    assert [run.id for run in world.repo.runs] == [(await world.db.builds.first()).run_id]
