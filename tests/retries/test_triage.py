"""Labels, their evidence, and the retries that follow from them."""

from functools import partial
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.builds.model import Cancellation
from bot.gate.facts import Ending
from bot.gate.judge import judge
from bot.policy.cell import Cell
from bot.releases.model import LastRelease
from bot.retries.attempts import next_attempt
from bot.retries.causes import Causes
from bot.retries.model import Rerun, RetryLog, RetryRequest
from bot.retries.outcomes import RunOutcomes, job_outcomes
from bot.retries.queues import overdue
from bot.retries.report import causes_section, group_causes
from bot.retries.triage import History, diagnose
from bot.wheels.evidence import FailedTest
from bot.wheels.junit import parse_junit
from bot.wheels.report_model import TextStore
from bot.wheels.tries import merge_tries
from tests.support.policies import POLICY
from tests.support.reruns import retry_case
from tests.support.runs import (
    REF,
    at,
    build,
    evidence,
    facts,
    gpu,
    job,
    junit,
    manifest,
    recorded,
    terms,
)

DAY = 24 * 60
CELL = Cell("linux", "3.12", REF)
WHERE = {"repository": "acme/wheels", "channel": "nightly", "workflow": "linux", "ref": REF}
REAL = {"steps": {"Set up job": "success", "Run PyTorch tests": "failure"}}
LOST = {"steps": {"Set up job": "success", "Run PyTorch tests": None}, "runner_name": "gpu-1"}


def report(family, failed, unlisted=0):
    """`failed` maps tests to their messages."""
    listed = tuple(FailedTest(name=name, message=text) for name, text in failed.items())
    return evidence(family, reports=(junit(failed=len(listed) + unlisted),), failures=listed)


def night(*tries, failed=(), unlisted=0):
    """A run in which gfx1151 made these tries. The first of them left a report of `failed`."""
    jobs = [
        gpu("gfx1151", "failure" if how else "success", attempt=n, start=20 * n, **how or {})
        for n, how in enumerate(tries, 1)
    ]
    reports = [report("gfx1151", dict.fromkeys(failed, "Boom"), unlisted)] if failed else []
    return recorded([build(), gpu("gfx94X"), *jobs], None, *reports)


def history(*runs, released=False):
    outcomes = [
        RunOutcomes(
            **WHERE,
            run_id=number,
            at=at(number * DAY),
            jobs=job_outcomes(judge(terms(), run), Causes(terms(), run)),
        )
        for number, run in enumerate(runs, 1)
    ]
    last = LastRelease(**WHERE, python=CELL.python, run_id=1, at=at(DAY))
    return History(outcomes, {CELL: last} if released else {})


def labelled(run, past):
    return diagnose(judge(terms(), run), Causes(terms(), run), past)


@pytest.mark.parametrize(
    ("conclusion", "fields", "label"),
    [
        ("failure", LOST, "infrastructure"),
        ("failure", {"steps": {}}, "infrastructure"),
        ("failure", {"steps": {"Set up job": "failure", "Upload": "failure"}}, "infrastructure"),
        ("cancelled", {"steps": {}, "created_at": at(30 - DAY)}, "infrastructure"),
        ("cancelled", {"steps": {}, "created_at": at(20)}, "unknown"),
        ("cancelled", LOST, "unknown"),
        ("timed_out", LOST, "new"),
        ("failure", REAL, "new"),
        ("failure", {"steps": {"Install the wheel": "failure"}}, "new"),
        ("failure", {"steps": {"Set up job": "failure", "Run smoke tests": "failure"}}, "new"),
        ("failure", {"steps": {"Run smoke tests": "failure", "Run PyTorch tests": None}}, "new"),
        ("success", {"steps": {"Run smoke tests": "skipped"}}, "new"),
    ],
)
def test_a_failure_is_infrastructure_only_on_clear_signs(conclusion, fields, label):
    run = facts([build(), gpu("gfx94X"), gpu("gfx1151", conclusion, **fields)])

    assert [each.label for each in labelled(run, history(night(None)))] == [label]


@pytest.mark.parametrize(
    ("earlier", "now", "label", "words"),
    [
        ([], night(REAL), "unknown", "No earlier run"),
        ([night(None), night(REAL)], night(REAL), "new", "also failed in run 2 of 2026-08-23"),
        ([night(REAL)] * 3, night(REAL), "chronic", "4 runs in a row, since run 1 of 2026-08-22"),
        ([night(REAL), night(LOST), night(REAL)], night(REAL), "chronic", "3 runs"),
        ([night(REAL), night(REAL), night(None)], night(REAL), "new", "did not fail in run 3"),
        ([night(LOST)] * 2, night(LOST), "chronic", "The infrastructure has failed it in 3"),
        ([night(REAL, None)], night(REAL), "flaky", "passed on a retry, in run 1"),
        ([night(LOST, None)], night(REAL), "new", "did not fail"),
        ([night(REAL, None), night(REAL), night(REAL)], night(REAL), "chronic", "3 runs"),
        ([night(REAL, None, failed="a")], night(REAL, failed="a"), "flaky", "a: It failed"),
        ([night(REAL, None, failed="a")], night(REAL, failed="ab"), "new", "b: "),
        ([night(REAL, None, failed="a")], night(REAL, failed="a", unlisted=1), "unknown", "1 of"),
        ([night(REAL, None, failed="a")], night(REAL), "new", "did not fail"),
        ([night(REAL, None)], night(REAL, failed="a"), "new", "a: "),
        ([night(None)], night(LOST, failed="a"), "new", "a: "),
        ([night(REAL, failed="a")] * 2, night(REAL, failed="ab"), "new", "b: "),
    ],
)
def test_a_failure_is_labelled_by_earlier_runs(earlier, now, label, words):
    [diagnosis] = labelled(now, history(*earlier))

    assert diagnosis.label == label
    assert words in diagnosis.evidence


def test_a_new_failure_names_the_last_promotion():
    [diagnosis] = labelled(night(REAL), history(night(None), released=True))

    assert diagnosis.evidence == "It is new since the last promotion, of run 1 on 2026-08-22."


def test_a_cell_keeps_its_history_when_its_workflow_changes_platform():
    moved = terms(POLICY.replace('"linux"\n', '"windows"\n').replace("{ linux =", "{ windows ="))
    run = facts(night(REAL).jobs)

    [found] = diagnose(judge(moved, run), Causes(moved, run), history(night(REAL), night(REAL)))

    assert (found.cell.platform, found.label) == ("windows", "chronic")


def test_a_test_that_passes_only_after_a_rebuild_is_not_flaky():
    jobs = [build(), gpu("gfx1151", "failure", **REAL), build(attempt=2, start=40)]
    jobs += [gpu(family, attempt=2, start=60) for family in ("gfx94X", "gfx1151")]

    assert labelled(night(REAL), history(facts(jobs, attempt=2)))[0].label == "new"


def test_one_cause_is_shown_once_for_all_families_and_is_escaped():
    jobs = [build(), gpu("gfx94X", "failure", **REAL), gpu("gfx1151", "failure", **REAL)]
    reports = [
        report("gfx94X", {"a": "HIP error 700 at 0x7f3a\ntrace", "c": "`@team` | gone"}),
        report("gfx1151", {"b": "HIP error 719 at 0x11"}),
    ]
    diagnoses = labelled(facts(jobs, [manifest(), *reports]), history(night(None)))

    assert [(len(g.jobs), g.tests) for g in group_causes(diagnoses)] == [
        (2, ["a", "b"]),
        (1, ["c"]),
    ]
    assert "On gfx94X, gfx1151, in `py3.12 release/2.14`" in causes_section(diagnoses)
    assert "`'@team' ¦ gone`" in causes_section(diagnoses)


def test_different_junit_error_texts_are_separate_causes():
    xml = b"""<testsuite name="gpu" tests="2" errors="2">
    <testcase classname="Ops" name="load"><error>library missing</error></testcase>
    <testcase classname="Ops" name="conv"><error>out of memory</error></testcase>
    </testsuite>"""
    texts = TextStore(BytesIO())
    read = merge_tries([parse_junit(BytesIO(xml), "gpu.xml", "", texts)], texts)
    left = evidence("gfx1151", reports=read.reports, failures=read.failures)

    shown = causes_section(labelled(recorded(night(REAL).jobs, None, left), history()))

    assert [line.partition(". On")[0] for line in shown.splitlines() if "**" in line] == [
        "- **unknown**: `library missing` in `Ops::load`",
        "- **unknown**: `out of memory` in `Ops::conv`",
    ]


def situation(run, *, conclusion="failure", rules=None, cancellation=None, **log):
    record = {"cells": (CELL,), "cancellation": cancellation, "retry_log": RetryLog(**log)}
    past = history(night(None))
    return retry_case(terms(), run, conclusion=conclusion, past=past, rules=rules or {}, **record)


def rerun(now):
    """The families whose jobs GitHub would run again."""
    attempt = next_attempt(now, now.automatic())
    if attempt is None:
        return []
    jobs = [
        each
        for each in now.facts.jobs
        if each.id == attempt.job_id or (attempt.job_id is None and not each.succeeded)
    ]
    return [each.name.rpartition(" ")[2] for each in jobs]


@given(
    st.fixed_dictionaries(dict.fromkeys(["gfx94X", "gfx1151", "gfx906"], st.sampled_from("PLR"))),
    st.booleans(),
)
def test_the_defaults_rerun_lost_runners_and_never_a_real_failure(ends, lint_fails):
    how = {"P": ("success", {}), "L": ("failure", LOST), "R": ("failure", REAL)}
    jobs = [gpu(family, how[end][0], **how[end][1]) for family, end in ends.items()]
    jobs += [build(), job("Lint", "failure", **REAL) if lint_fails else job("Lint")]
    again = set(rerun(situation(facts(jobs))))

    lost = {family for family, end in ends.items() if end == "L"} - {"gfx906"}
    singly = lint_fails or "R" in ends.values() or ends["gfx906"] == "L"
    assert again <= lost
    assert len(again) == (min(len(lost), 1) if singly else len(lost))


@pytest.mark.parametrize(
    "changes",
    [
        {"rules": {"on": ["flaky"]}},
        {"rules": {"per_job": 0}},
        {"rules": {"per_run": 0}},
        {"cancellation": Cancellation(state="cancelled")},
        {"conclusion": "cancelled"},
    ],
)
def test_budgets_and_settings_can_prevent_a_lost_runners_retry(changes):
    assert rerun(situation(night(LOST))) == ["gfx1151"]
    assert rerun(situation(night(LOST), **changes)) == []


def test_a_run_that_github_cancelled_for_want_of_a_runner_is_retried():
    expired = gpu("gfx1151", "cancelled", steps={}, ending=Ending(kind="queue_expired"))
    run = facts([build(), gpu("gfx94X"), expired])

    assert rerun(situation(run, conclusion="cancelled")) == ["gfx1151"]


def test_a_persons_retries_spend_no_budget():
    run = night(LOST, LOST, LOST)
    name = run.jobs[-1].name
    asked = [Rerun(attempt=number, jobs=[name], summary="") for number in (2, 3)]
    automatic = [each.replace(automatic=(name,)) for each in asked]

    assert [each.key for each in situation(run, reruns=asked).automatic()] == [name]
    assert situation(run, reruns=automatic).automatic() == []


def test_a_green_job_that_skipped_its_tests_is_rerun_by_its_id():
    hollow = gpu("gfx1151", steps={"Run smoke tests": "skipped"})
    request = RetryRequest(id="1", actor="ann", attempt=1)
    now = situation(facts([build(), gpu("gfx94X"), hollow]), requests=[request])

    assert next_attempt(now, []).job_id == hollow.id


def test_a_test_waits_for_a_runner_only_from_the_end_of_its_build():
    waiting = gpu("gfx1151", "queued", created_at=at(0))
    run = facts([build(start=100), waiting], finished=False)
    late = partial(overdue, terms(), run, judge(terms(), run))

    assert (late(at(469)), late(at(471))) == ([], [waiting])


def test_a_stuck_run_is_cancelled_only_if_the_budget_covers_every_queued_job():
    waiting = [gpu(family, "queued", created_at=at(0)) for family in ("gfx1151", "gfx94X")]

    def stuck(*others, per_run):
        run = facts([build(), *waiting, *others], finished=False)
        case = situation(run, rules={"cancel_stuck": True, "per_run": per_run})
        return [each.job for each in case.to_requeue(at(DAY))]

    real = gpu("gfx906", "failure", **REAL)
    assert stuck(per_run=1) == stuck(real, per_run=2) == waiting
    assert stuck(real, per_run=1) == []
