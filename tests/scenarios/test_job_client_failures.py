"""A job fails to install the job client, and so leaves no evidence."""

import pytest

from tests.support.policies import adding

INSTALL = f"Run acme/wheelgate/config/action@{'a' * 40}"


def fail(run, steps):
    run.cell.play(only=["gfx94X"])
    run.cell.job("gfx1151").finish("failure", steps=steps)


async def test_a_failed_client_install_after_green_tests_is_retried_as_infrastructure(idle_world):
    world = await idle_world.start(adding("channels.nightly", "retry = { per_job = 1 }"))
    await (await world.new_ref()).finish()
    run = await world.new_ref()
    steps = run.cell.steps("success") | {INSTALL: "failure", "Record evidence": "failure"}

    for _ in range(2):
        fail(run, steps)
        await run.finish()
    assert (run.run.attempt, run.check.conclusion, len(world.receipts())) == (2, "failure", 1)
    assert "**infrastructure**" in run.summary
    assert "What broke" not in run.summary

    run.run.rerun_failed()
    await run.finish()
    assert len(world.receipts()) == 2


@pytest.mark.slow
async def test_a_failed_client_install_after_red_tests_is_not_retried(world):
    await (await world.new_ref()).finish()
    run = await world.new_ref()

    fail(run, run.cell.steps("failure") | {INSTALL: "failure"})
    await run.finish()

    assert (run.run.attempt, "What broke" in run.summary) == (1, True)
