"""A policy beyond the limits fails a check, and the server works on."""

import pytest

from bot.builds.policies import TEXTS, PolicyText
from bot.policy.load import DEFAULT_PATH
from tests.support.policies import POLICY, adding
from tests.support.pulls import PRESUBMIT, open_pull, started

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("line", [f"max_runs = {'9' * 5000}", "staging_days = 999999"], ids=len)
async def test_a_huge_number_fails_its_check_before_and_after_the_merge(idle_world, line):
    world = await started(idle_world)
    text = world.localise(adding("channels.nightly", line, PRESUBMIT))
    pull = await open_pull(world, {DEFAULT_PATH: text}, "stranger", fork=True)
    check = world.repo.check("wheelgate policy", pull.sha)
    assert check.conclusion == "failure"
    assert text.split("\n")[check.annotations[0]["start_line"] - 1] == line

    merged = pull.issue.merge()
    await world.settle()
    assert world.repo.check("wheelgate policy", merged).conclusion == "failure"
    assert len((await open_pull(world)).runs) == 1
    run = await world.new_ref()
    await run.finish()
    assert (run.check.conclusion, world.released()) == ("success", [])

    await world.change_policy(PRESUBMIT)
    await world.skip(3600)
    assert world.released()


async def test_a_run_that_was_frozen_before_the_limits_still_ships(world):
    run = await world.new_ref()
    text = adding("channels.nightly", f"staging_days = 9_999_999_999\nlabels = {['a'] * 20_000}")
    frozen = PolicyText(text=world.localise(text))
    await world.db.notes.put(TEXTS, (await run.build()).policy_sha256, "", frozen)
    await world.change_policy(POLICY + "# Mended.\n")

    await run.finish()
    assert world.released()


async def test_a_review_whose_process_dies_fails_the_check(idle_world, monkeypatch):
    world = await started(idle_world)
    monkeypatch.setattr("sys.executable", "false")
    pull = await open_pull(world, {DEFAULT_PATH: world.localise(PRESUBMIT) + "# More.\n"})

    check = world.repo.check("wheelgate policy", pull.sha)
    assert check.conclusion == "failure"
    assert "It may take 5 seconds of CPU" in check.output["summary"]
