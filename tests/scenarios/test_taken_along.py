"""A real failure that is re-run along with lost jobs blocks until a person retries it."""

import json

import pytest

from bot.releases.approval import promote
from tests.support.contract import violations
from tests.support.known_good import links, with_known_good
from tests.support.policies import adding, changed
from tests.support.recovery import REPOSITORY, back_up, decision, restart
from tests.support.simulation import break_runner

pytestmark = pytest.mark.slow


def policy(retry=""):
    text = adding("channels.fanout", f'scope = "cell"\nretry = {{ {retry} }}')
    return changed('["3.12", "3.13"]', '["3.12", "3.13", "3.14"]', text)


async def first_attempt(world):
    """Python 3.12 has a real failure, and the two others lose both their runners."""
    run = await world.fan_out()
    back_up(world)
    bad, *good = run.cells
    bad.play(failing=["gfx94X"])
    for cell in good:
        cell.build()
        for family in cell.tested:
            break_runner(cell.job(family), "lost")
    run.run.finish()
    await world.settle()
    return run


def queued(run):
    return [job.name for job in run.run.jobs if job.status == "queued"]


def shipped(world):
    return sorted(cell.python for receipt in world.receipts("fanout") for cell in receipt.cells)


async def from_the_command_line(world, run):
    (file := world.root / "policy.toml").write_text(world.localise(policy()))
    _, output = await world.wheelgate(
        *("verdict", run.run.html_url, "--policy", file, "--channel=fanout", "--workflow=fanout"),
        "--json",
        GITHUB_TOKEN=world.github.user_token(),
    )
    return [cell["state"] for cell in json.loads(output)["cells"]]


async def test_a_real_failure_that_passed_in_an_automatic_rerun_blocks_until_a_manual_retry(
    idle_world,
):
    world = await idle_world.start(policy())
    run = await first_attempt(world)
    assert len(queued(run)) == 5

    await run.finish()

    assert (run.run.conclusion, run.check.conclusion) == ("success", "failure")
    assert shipped(world) == ["3.13", "3.14"]
    assert "It passed when it ran again, but only because wheelgate re-ran other" in run.summary
    assert "along, which clears no failure" in world.receipts("fanout")[0].retries[0]
    assert await from_the_command_line(world, run) == ["blocked", "passed", "passed"]

    await restart(world, restored=False)
    approval = await promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()
    assert approval.verdict.cells[0].state == "blocked"
    assert (shipped(world), run.run.attempt) == (["3.13", "3.14"], 2)

    await run.press("Retry failed")
    assert queued(run) == [run.cells[0].job("gfx94X").name]
    await run.finish()

    assert (shipped(world), run.check.conclusion) == (["3.12", "3.13", "3.14"], "success")
    assert violations(world.github) == []


async def test_a_taken_along_failure_is_recovered_from_the_check_after_a_restore(idle_world):
    world = await idle_world.start(policy())
    run = await first_attempt(world)
    await restart(world, restored=True)
    await run.finish()
    assert shipped(world) == ["3.13", "3.14"]

    run.cells[0].job("gfx94X").rerun()
    await run.finish()

    assert shipped(world) == ["3.12", "3.13", "3.14"]


async def test_a_rerun_with_no_record_of_its_purpose_clears_no_failure(idle_world):
    world = await idle_world.start(policy())
    run = await first_attempt(world)
    for check in world.repo.checks:
        check.output["text"] = ""
    await restart(world, restored=True)
    await run.finish()

    assert (shipped(world), run.run.attempt) == ([], 2)
    assert "no record says that it was meant to be" in run.summary
    assert await from_the_command_line(world, run) == ["blocked"] * 3

    run.run.rerun()
    await run.finish()
    assert shipped(world) == ["3.12", "3.13", "3.14"]


async def test_jobs_are_rerun_singly_if_the_daily_budget_cannot_cover_a_joint_rerun(idle_world):
    world = await idle_world.start(policy("per_day = 4"))
    run = await first_attempt(world)

    while queued(run):
        assert len(queued(run)) == 1
        await run.finish()

    assert (shipped(world), run.run.attempt) == (["3.13", "3.14"], 5)


async def test_a_family_with_a_taken_along_failure_is_not_known_good(idle_world):
    world = await idle_world.start(with_known_good("fanout", policy()))
    run = await first_attempt(world)
    await run.finish()

    def pythons(family):
        return [link.name.split("-")[2] for link in links(world, family)]

    assert (run.run.attempt, run.run.conclusion) == (2, "success")
    assert pythons("gfx1151") == ["cp312", "cp313", "cp314"]
    assert pythons("gfx94X") == ["cp313", "cp314"]
