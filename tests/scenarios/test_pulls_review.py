"""The checks on a policy and on readiness."""

import pytest

from bot.policy.load import DEFAULT_PATH
from tests.support.contract import violations
from tests.support.policies import changed
from tests.support.pulls import CHANGE, PRESUBMIT, open_pull, shown, started

ONE_REF = 'refs = ["release/2.14"]\nfamilies'
THREE_REFS = 'refs = ["release/2.12", "release/2.13", "release/2.14"]\nfamilies'


async def test_a_policy_change_is_shown_and_takes_effect_only_with_the_merge(idle_world, snapshot):
    world = await started(idle_world)
    proposed = world.localise(changed(ONE_REF, THREE_REFS, PRESUBMIT))
    pull = await open_pull(world, {DEFAULT_PATH: proposed} | CHANGE)
    assert shown(world.repo.check("wheelgate policy", pull.sha)) == snapshot
    assert len(pull.runs) == 1

    # What the default branch gains meanwhile is no loss of this pull request's.
    await world.change_policy(changed('["3.12", "3.13"]', '["3.12", "3.13", "3.14"]', PRESUBMIT))
    await pull.push()
    assert "lost" not in shown(world.repo.check("wheelgate policy", pull.sha))

    pull.issue.merge()
    await world.settle()
    assert len((await open_pull(world, {"build/other": "1"})).runs) == 3


async def test_a_broken_policy_is_annotated_and_the_last_good_one_stays_in_force(idle_world):
    world = await started(idle_world)
    broken = world.localise(changed("labels =", "lables =", PRESUBMIT))
    pull = await open_pull(world, {DEFAULT_PATH: broken})
    pull.issue.edit(title="Once more")
    await world.settle()
    check = world.repo.check("wheelgate policy", pull.sha)
    [annotation] = check.annotations
    assert broken.split("\n")[annotation["start_line"] - 1].startswith("lables")
    assert check.conclusion == "failure"

    merged = pull.issue.merge()
    await world.settle()
    summary = world.repo.check("wheelgate policy", merged).output["summary"]
    assert summary.endswith("Until this is fixed, the last good policy stays in force.")
    later = await open_pull(world)
    assert len(later.runs) == 1
    assert "the last good one is in force" in later.check.output["summary"]
    assert violations(world.github) == []


async def test_a_first_policy_is_reviewed_and_may_use_only_the_servers_allowed_stores(idle_world):
    world = idle_world
    await world.rig.start()
    assert (await open_pull(world)).checks == {}
    assert world.repo.checks == []

    pull = await open_pull(world, {DEFAULT_PATH: PRESUBMIT})
    assert "not under this repository's" in pull.issue.checks[0].output["summary"]
    assert "has no valid policy" in await pull.say("/wheelgate status")

    await pull.push({DEFAULT_PATH: world.localise(PRESUBMIT)})
    assert pull.checks == {"wheelgate policy": "success"}


async def test_a_review_that_takes_too_long_is_given_up_on(idle_world, monkeypatch):
    monkeypatch.setattr("bot.pulls.trial.MAX_SECONDS", 0)
    world = await started(idle_world)
    slow = changed(ONE_REF, THREE_REFS, PRESUBMIT)
    pull = await open_pull(world, {DEFAULT_PATH: world.localise(slow)}, "stranger", fork=True)

    check = world.repo.check("wheelgate policy", pull.sha)
    assert check.conclusion == "failure"
    assert "could not be reviewed in 0 seconds" in check.output["summary"]


async def test_the_readiness_label_is_added_and_removed_with_the_readiness_check(
    idle_world, snapshot
):
    rules = '[readiness]\nforbidden_files = ["**.whl"]\nexempt_authors = ["Bump[bot]"]\n'
    world = await started(idle_world, PRESUBMIT + rules)
    pull = await open_pull(world, {"dist/@a|b.whl": "x"}, body="Fix.")
    assert shown(world.repo.check("wheelgate readiness", pull.sha)) == snapshot
    pull.issue.unlabel("Not ready to Review")
    await world.settle()
    assert pull.issue.labels == ["Not ready to Review"]

    pull.issue.edit(body="The wheels lacked their licence files. Fixes #7.")
    await pull.push({"dist/@a|b.whl": None})
    assert (pull.checks["wheelgate readiness"], pull.issue.labels) == ("success", [])

    group = pull.issue.enqueue()
    exempt = await open_pull(world, {"a.whl": "x"}, author="bump[bot]")
    assert (exempt.checks["wheelgate readiness"], exempt.issue.labels) == ("success", [])
    assert world.repo.check("wheelgate readiness", group.head_sha).conclusion == "success"
    assert violations(world.github) == []


def broken_policy(world):
    return {DEFAULT_PATH: world.localise(changed("labels =", "lables =", PRESUBMIT))}


async def test_a_broken_policy_fails_the_required_check_until_it_is_fixed(idle_world):
    world = await started(idle_world)
    pull = await open_pull(world, broken_policy(world) | CHANGE)
    await pull.finish()
    assert (pull.check.conclusion, pull.checks["wheelgate / gfx1151"]) == ("failure", "success")
    assert "The check `wheelgate policy` says how" in pull.check.output["summary"]

    await pull.push({DEFAULT_PATH: world.localise(PRESUBMIT) + "# Fixed.\n"})
    await pull.finish()
    assert (pull.check.conclusion, pull.checks["wheelgate policy"]) == ("success", "success")


async def test_a_deleted_policy_fails_a_merge_group_that_needs_no_build(idle_world):
    world = await started(idle_world)
    pull = await open_pull(world, {DEFAULT_PATH: None})
    group = pull.issue.enqueue()
    await world.settle()

    for sha in (pull.sha, group.head_sha):
        assert world.repo.check("wheelgate", sha).conclusion == "failure"
        assert "Restore it" in world.repo.check("wheelgate policy", sha).output["summary"]
    assert violations(world.github) == []


@pytest.mark.slow
async def test_the_required_check_does_not_pass_while_the_policy_cannot_be_read(idle_world):
    world = await started(idle_world)
    world.github.faults.fail("GET", "*/compare/*", 502, times=100)
    pull = await open_pull(world, broken_policy(world))
    assert pull.checks == {}

    world.github.faults.clear()
    await world.skip(120)
    assert pull.checks == {"wheelgate": "failure", "wheelgate policy": "failure"}


@pytest.mark.slow
async def test_a_review_that_was_given_up_on_fails_the_required_check_until_a_rerun(
    idle_world, monkeypatch
):
    world = await started(idle_world)
    with monkeypatch.context() as patch:
        patch.setattr("bot.pulls.trial.MAX_SECONDS", 0)
        pull = await open_pull(world, {DEFAULT_PATH: world.localise(PRESUBMIT) + "# Valid.\n"})
    assert pull.check.conclusion == "failure"

    pull.check.rerequest("dev")
    await world.settle()
    assert (pull.check.conclusion, pull.checks["wheelgate policy"]) == ("success", "success")


@pytest.mark.slow
async def test_a_policy_that_was_already_broken_fails_no_other_pull_request(idle_world):
    world = await started(idle_world)
    (await open_pull(world, broken_policy(world))).issue.merge()
    world.github.faults.fail("GET", "*/pulls/*/files", 422, times=100)
    world.github.faults.fail("GET", "*/compare/*", 422, times=100)
    pull = await open_pull(world)
    await pull.finish()

    assert pull.check.conclusion == "success"
