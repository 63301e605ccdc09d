"""Jobs that the policy does not name: which of them block, and which must not."""

import pytest

from bot.gate.judge import judge
from tests.support.legs import SUITES, all_legs, with_legs
from tests.support.policies import POLICY, WITH_WINDOWS, adding
from tests.support.runs import (
    REF,
    STEPS,
    build,
    codes,
    evidence,
    facts,
    fanned,
    gpu,
    green,
    job,
    junit,
    manifest,
    terms,
)

BYPASS = adding("families.gfx94X", "bypass_tests_for_releases = true")
CONFIGS = with_legs(
    "Test {family} / {config}",
    '[{ config = ["default"] }, { config = ["multi-gpu"], families = ["gfx94X"] }]',
)


def verdict(jobs, *artifacts, policy=POLICY, staged=None, **fields):
    uploads = [staged or manifest(), *artifacts]
    attempt = max(each.run_attempt for each in jobs)
    return judge(terms(policy), facts(jobs, uploads, attempt=attempt, **fields))


@pytest.mark.parametrize(
    ("policy", "name"),
    [
        (CONFIGS, "Test gfx1151 / multi-gpu"),
        (CONFIGS, "Test gfx1151 / Upload logs"),
        (with_legs("Test {family} / 1-GPU tests", ""), "Test gfx1151 / 8-GPU tests"),
    ],
)
def test_a_further_leg_counts_only_if_it_was_not_always_skipped(policy, name):
    skipped = job(name, "skipped", attempt=2, start=100)
    failed = job(name, "failure", start=20, steps=STEPS)

    assert verdict([*all_legs(policy), skipped], policy=policy).state == "passed"
    assert verdict([*all_legs(policy), failed, skipped], policy=policy).state == "blocked"


@pytest.mark.parametrize("name", [gpu("gfx942").name, "GPU tests | gfx94X", "GPU tests"])
@pytest.mark.parametrize(
    ("again", "finished", "state"),
    [
        ("skipped", True, "blocked"),
        ("cancelled", True, "blocked"),
        ("queued", True, "blocked"),
        ("queued", False, "pending"),
        ("success", True, "passed"),
    ],
)
def test_a_failure_under_another_name_stands_until_that_job_passes(name, again, finished, state):
    jobs = [build(), gpu("gfx1151"), job(name, "failure", start=20, steps=STEPS)]
    jobs.append(job(name, again, attempt=2, start=100))

    assert verdict(jobs, policy=BYPASS, finished=finished).state == state


def test_a_failed_job_stays_listed_when_it_is_skipped_later():
    jobs = [*green(), job("Lint", "failure", steps=STEPS), job("Lint", "skipped", attempt=2)]
    assert verdict(jobs).other_failed == ("Lint",)


def test_a_failed_test_step_of_a_green_job_that_is_named_after_a_chip_blocks():
    chip = gpu("gfx942", steps={"Run smoke tests": "failure"})
    assert codes(verdict([*green(), chip])) == ["step_failed"]


@pytest.mark.parametrize("name", ["Win build gfx906", "Win build gfx1151", "Win test gfx906"])
@pytest.mark.parametrize("end", ["failure", "in_progress"])
def test_another_platforms_job_neither_blocks_nor_delays(name, end):
    jobs, fields = [*green(), job(name, end, steps=STEPS)], {"finished": end == "failure"}
    assert verdict(jobs, evidence("gfx1151"), policy=WITH_WINDOWS, **fields).state == "passed"


@pytest.mark.parametrize(
    ("build_job", "expected"),
    [("Build cu130", []), ("Build | py {python} | torch {ref}", ["test_failed"])],
)
def test_another_workflows_job_is_a_further_leg_only_if_it_tests_the_same_build(
    build_job, expected
):
    policy = with_legs("Test cu126 {family}", "")
    policy += f"""
[workflows.other]
file = "build.yml"
platform = "linux"
build_job = "{build_job}"
test_job = "Test cu130 {{family}}"
"""
    jobs = [*all_legs(policy), job("Test cu130 gfx94X", "failure", start=20, steps=STEPS)]

    assert codes(verdict(jobs, policy=policy)) == expected


@pytest.mark.parametrize("policy", [SUITES, with_legs("Test {family} ({n})", "{ n = [1, 2] }")])
@pytest.mark.parametrize("start", ["Test docs (ubuntu-24.04, ", "Test gfx docs, ", "Lint all "])
def test_a_long_name_whose_cut_value_starts_no_choice_is_another_job(policy, start):
    name = (start + "ab" * 50)[:97] + "..."

    result = verdict([*all_legs(policy), job(name)], policy=policy)

    assert (result.state, result.other_jobs) == ("passed", (name,))


@pytest.mark.parametrize("name", ["gfx94X", "gfx942"])
@pytest.mark.parametrize(("end", "if_staged"), [("failure", "blocked"), ("queued", "pending")])
def test_an_excluded_familys_job_counts_only_if_that_family_was_staged(name, end, if_staged):
    fields = {"policy": POLICY + '[[exclude]]\nfamilies = ["gfx94X"]', "finished": end != "queued"}
    jobs = [build(), gpu("gfx1151"), gpu(name, end)]

    assert (
        verdict(jobs, staged=manifest(families=("gfx1151", "gfx906")), **fields).state == "passed"
    )
    assert verdict(jobs, **fields).state == if_staged


@pytest.mark.parametrize(
    ("end", "state"),
    [
        ("failure", "blocked"),
        ("in_progress", "pending"),
        ("success", "passed"),
        ("skipped", "passed"),
    ],
)
def test_a_suite_that_the_policy_gives_as_a_second_workflow_of_the_build_counts(end, state):
    policy = f"""{POLICY}
[workflows.distributed]
file = "build.yml"
platform = "linux"
build_job = "{terms().workflow.build_job}"
test_job = "Distributed {{family}}"
"""
    jobs = [*green(), job("Distributed gfx1151", end, start=20, steps=STEPS)]

    assert verdict(jobs, policy=policy, finished=state != "pending").state == state


@pytest.mark.parametrize(
    ("end", "failed", "built", "state"),
    [
        ("failure", 0, False, "blocked"),
        ("success", 3, False, "blocked"),
        ("in_progress", 0, False, "pending"),
        ("success", 0, False, "passed"),
        ("skipped", 0, False, "passed"),
        ("failure", 3, True, "passed"),
    ],
)
def test_a_test_of_a_cell_without_a_build_job_counts_for_every_cell(end, failed, built, state):
    """One abi3 wheel is built for 3.12, and tested on 3.13 too."""
    held = terms(adding("channels.fanout", 'scope = "cell"'), "fanout", "fanout")
    test = job(f"py 3.13 | {REF} / Test | gfx1151", end, start=20, steps=STEPS)
    jobs = [*fanned("3.12"), test, *fanned("3.13")[:built]]
    proofs = [evidence("gfx1151", python="3.13", reports=(junit(failed=failed),))] * bool(failed)
    own = [manifest(), evidence("gfx1151")]

    result = judge(held, facts(jobs, [*own, *proofs], finished=state != "pending"))

    assert result.cells[0].state == state
