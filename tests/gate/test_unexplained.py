"""Failures that no job or label accounts for, and records that only look like two."""

import pytest

from bot.builds.taken_along import mark_taken_along
from bot.gate.facts import Ending
from bot.gate.judge import judge
from bot.wheels.evidence import Command
from bot.wheels.manifest import StagedFile
from bot.wheels.upload import ONLY_FAMILY
from tests.support.policies import adding, changed
from tests.support.runs import (
    PLAIN,
    WHEEL,
    codes,
    evidence,
    facts,
    installed,
    job,
    junit,
    manifest,
    of_job,
    terms,
)

ONE = changed('["3.10", "3.11", "3.12", "3.13"]', '["3.12"]', PLAIN)
TWO = changed('["3.12"]', '["3.12", "3.13"]', ONE)
NAMED = adding("workflows.linux", 'test_job = "test"', ONE)
RED = {"reports": (junit(failed=1),)}
BUILD = job("build")


def staged(**changes):
    return manifest(families=(ONLY_FAMILY,), **of_job(BUILD) | changes)


def proof(**changes):
    return evidence(ONLY_FAMILY, **changes)


def verdict(jobs, *records, policy=ONE, **fields):
    attempt = max(each.run_attempt for each in (BUILD, *jobs))
    run = facts([BUILD, *jobs], [staged(), *records], attempt=attempt, **fields)
    return judge(terms(policy), run)


@pytest.mark.parametrize(
    ("conclusion", "expected"),
    [("success", []), ("failure", ["job_failed"]), ("cancelled", ["job_failed"])],
)
def test_a_run_that_did_not_succeed_blocks_though_no_job_failed(conclusion, expected):
    assert codes(verdict([job("gpu", "skipped")], proof(), conclusion=conclusion)) == expected


def test_a_run_that_is_red_only_from_an_ignored_job_ships():
    policy = adding("workflows.linux", 'ignore_jobs = ["docs"]', ONE)

    assert verdict([job("docs", "failure")], proof(), policy=policy, conclusion="failure").shipments


@pytest.mark.parametrize("flaw", [RED, {"reports": (), "missing_reports": ("tests.xml",)}])
@pytest.mark.parametrize(
    ("policy", "ending", "again", "ships"),
    [
        (NAMED, None, [], True),
        (NAMED, Ending(kind="runner_lost"), [], False),
        (ONE, None, [], False),
        (ONE, None, ["build", "integration"], True),
    ],
)
def test_an_unknown_jobs_failure_stands_until_it_surely_ran_again(
    flaw, policy, ending, again, ships
):
    jobs = [job("integration"), job("test", "failure", ending=ending)]
    jobs += [job(name, attempt=2, start=100) for name in ("test", *again)]
    rebuilt = [staged(**of_job(jobs[3]))] if again else []

    result = verdict(jobs, proof(**flaw), proof(run_attempt=2), *rebuilt, policy=policy)

    assert bool(result.shipments) == ships


@pytest.mark.parametrize(("uploads", "expected"), [(True, []), (False, ["evidence_missing"])])
def test_a_rerun_without_evidence_cannot_reuse_earlier_evidence_that_names_no_job(
    uploads, expected
):
    jobs = [job("test", "failure", runner_name="gpu"), job("test", attempt=2, start=100)]

    assert codes(verdict(jobs, proof(), *[proof(run_attempt=2)] * uploads)) == expected


def test_another_jobs_new_evidence_does_not_cover_a_rerun_that_left_none():
    jobs = [job("a", "failure", runner_name="gpu"), job("b", "cancelled")]
    jobs += [job(name, attempt=2, start=100) for name in "ab"]
    records = staged(python="3.13"), proof(), proof(python="3.13", run_attempt=2)

    assert codes(verdict(jobs, *records, policy=TWO)) == ["evidence_missing"]


def test_a_job_with_evidence_for_two_legs_does_not_cover_a_rerun_that_left_none():
    jobs = [job(name, "failure", runner_name=name) for name in "ab"]
    jobs += [job(name, attempt=2, start=100) for name in "ab"]
    records = [staged(python=x) for x in ("3.11", "3.13")]
    records += [proof(python=x, run_attempt=2) for x in ("3.11", "3.13")]
    policy = changed('"3.13"', '"3.13", "3.11"', TWO)

    assert codes(verdict(jobs, proof(), *records, policy=policy)) == ["evidence_missing"]


def test_failing_evidence_of_an_unplanned_leg_blocks_after_a_rerun_that_leaves_none():
    test, extra = job("test"), job("extra")
    red = proof(**of_job(extra), axes={"shard": "2"}, **RED)
    jobs = [test, extra, job("extra", attempt=2, start=100)]

    assert codes(verdict(jobs, proof(**of_job(test)), red)) == ["evidence_unmatched"]
    assert codes(verdict(jobs, red, proof(**of_job(jobs[2])))) == []


def test_a_job_without_a_check_run_id_may_upload_evidence_after_each_command():
    one, two = (Command(id=x, name="t", exit_status=0, imported=("torch",)) for x in "12")

    assert codes(verdict([job("test")], proof(commands=(one,)), proof(commands=(one, two)))) == []


@pytest.mark.parametrize(("age", "expected"), [(601, []), (620, ["report_stale"])])
def test_a_report_from_just_before_its_job_is_stale(age, expected):
    test, reports = job("test"), (junit().replace(age_seconds=age),)

    assert codes(verdict([test], proof(**of_job(test), reports=reports))) == expected


@pytest.mark.parametrize(("age", "expected"), [(60, []), (360, ["report_stale"])])
def test_steps_after_the_upload_do_not_excuse_an_old_report(age, expected):
    test, reports = job("test"), (junit().replace(age_seconds=age),)

    assert codes(verdict([test], proof(minute=1, **of_job(test), reports=reports))) == expected


def test_an_unlogged_rerun_does_not_clear_a_green_jobs_failed_tests():
    jobs = [job("fixtures", "failure"), job("test")]
    jobs += [job(each.name, attempt=2, start=100) for each in jobs]
    records = proof(**of_job(jobs[1]), **RED), proof(**of_job(jobs[3]))

    assert verdict(mark_taken_along(jobs, {2: ()}, records), *records).shipments
    assert "tests_failed" in codes(verdict(mark_taken_along(jobs, {2: None}, records), *records))


def test_a_taken_along_failure_still_blocks_when_the_carried_over_jobs_steps_lag():
    jobs = [job("integration", "failure")]
    jobs.append(
        job("integration", attempt=2, start=50, steps={"T": "success"}, taken_along="known")
    )
    jobs.append(job("integration", attempt=3, start=50, steps={"T": None}))

    assert codes(verdict(jobs, proof())) == ["job_failed"]


@pytest.mark.parametrize(("stamp", "expected"), [("other", []), ("same", ["report_stale"])])
def test_two_legs_that_submit_the_same_report_file_block(stamp, expected):
    own, second = ((junit().replace(stamp=each),) for each in ("same", stamp))
    records = staged(python="3.13"), proof(reports=own), proof(python="3.13", reports=second)

    assert codes(verdict([], *records, policy=TWO)) == expected


def test_a_crash_labelled_with_another_workflows_platform_blocks_the_wheel_it_ran_on():
    policy = f'{ONE}[workflows.windows]\nfile = "wheels.yml"\nplatform = "windows"\n'
    red = job("integration", "failure")

    result = verdict([red], proof(), proof(platform="windows", **of_job(red)), policy=policy)

    assert codes(result) == ["tests_failed"]


def test_a_carried_over_job_with_lagging_steps_is_not_counted_as_a_rerun():
    first = job("integration", steps={"Test": "success"})
    carried = job("integration", attempt=2, steps={"Test": None})

    result = verdict([first, carried], proof(), evidence("gpu", **of_job(first), **RED))

    assert codes(result) == ["evidence_unmatched"]


@pytest.mark.parametrize(("age", "expected"), [(5, []), (600, ["report_stale"])])
def test_an_old_report_blocks_even_if_its_job_is_unknown(age, expected):
    old = (junit().replace(age_seconds=age),)

    assert codes(verdict([job("test")], proof(reports=old))) == expected


def test_several_cells_need_fan_out():
    records = staged(python="3.13"), proof(), proof(python="3.13")

    assert verdict([], *records, policy=TWO).shipments
    assert codes(verdict([], *records, policy=changed("fan_out = true", "", TWO))) == [
        "fan_out_not_set"
    ]


@pytest.mark.parametrize(("sha256", "ships"), [("a" * 64, False), ("b" * 64, True)])
def test_failed_tests_hold_the_wheel_that_they_ran_on_whatever_their_labels(sha256, ships):
    policy = f'{TWO}\n[[exclude]]\npython = ["3.13"]\n'
    own = staged(python="3.13", files=(StagedFile(name=WHEEL, size=1, sha256="b" * 64, etag="e"),))
    red = proof(python="3.13", installed=(installed(sha256=sha256),), **RED)

    assert bool(verdict([], own, proof(), red, policy=policy).shipments) == ships


def test_a_cancelled_unexpanded_matrix_job_does_not_block_the_next_attempt():
    unexpanded = job("test (${{ matrix.python }})", "cancelled")

    assert verdict([unexpanded, job("test (3.12)", attempt=2)], proof(run_attempt=2)).shipments
    assert codes(verdict([unexpanded], proof())) == ["job_failed"]


@pytest.mark.parametrize(
    ("earlier", "expected"), [(junit(), []), (junit(failed=1), ["evidence_ambiguous"])]
)
def test_a_job_may_upload_evidence_again_only_if_it_extends_the_earlier_upload(earlier, expected):
    test = job("test")
    later = proof(**of_job(test), reports=(junit(), junit(tests=7)))

    assert codes(verdict([test], later, proof(**of_job(test), reports=(earlier,)))) == expected
