"""Nothing is queued again on runners that today's policy bypasses."""

from dataclasses import replace
from datetime import date

import pytest

from bot.gate.judge import judge
from bot.retries.queues import overdue
from tests.retries.test_other_jobs import CELL, NAMELESS, nameless
from tests.support.policies import POLICY, adding
from tests.support.reruns import DEAD, LOST, REAL, STOPPED, Story
from tests.support.runs import at, build, evidence, facts, gpu, green, job, of_job, terms

ENTRY = '\n[[bypass]]\nfamilies = ["gfx1151"]\nreason = "The pool is down."\n'
BY_KEY = adding("families.gfx1151", "bypass_tests_for_releases = true")
BYPASSED = terms(POLICY + ENTRY)
LATE = at(500)


def waiting(name="gfx1151"):
    return gpu(name, "queued", created_at=at(10), steps={})


@pytest.mark.parametrize("today", [POLICY + ENTRY, BY_KEY])
@pytest.mark.parametrize("end", [DEAD, LOST])
def test_todays_bypass_counts_though_the_frozen_policy_has_none(today, end):
    other, dead = gpu("gfx94X", **LOST), gpu("gfx1151", **end)
    story = Story(terms(), [build(), other, dead])
    story.today = terms(today)

    assert story.play() == [other.name]
    assert (
        f"'{dead.name}' is not re-run, since the policy bypasses" in story.case().why_not_retried()
    )


@pytest.mark.parametrize("limit", ['python = ["3.13"]', "until = 2026-08-20"])
def test_a_bypass_of_other_cells_or_days_does_not_count(limit):
    story = Story(terms(), [*green()[:2], gpu("gfx1151", **DEAD)])
    story.today = replace(terms(POLICY + ENTRY + limit), day=date(2026, 8, 21))

    assert len(story.play()) == 1


def test_a_retry_takes_a_bypassed_job_only_if_it_names_the_family():
    def retried(*families):
        story = Story(terms(), [build(), gpu("gfx94X", **REAL), gpu("gfx1151", **DEAD)])
        story.today = BYPASSED
        story.ask(*families)
        return [name.split()[-1] for name in story.play()]

    assert (retried(), retried("gfx1151")) == (["gfx94X"], ["gfx1151"])


@pytest.mark.parametrize(
    ("name", "end", "again"),
    [("on gfx1151", DEAD, 0), ("on gfx1151", LOST, 0), ("three", DEAD, 0), ("three", LOST, 1)],
)
def test_a_job_without_a_record_may_be_the_bypassed_test(name, end, again):
    story = nameless(job(name, **end))
    story.today = terms(NAMELESS + ENTRY)

    assert len(story.play()) == again


@pytest.mark.parametrize("name", ["three", "report on gfx1151"])
def test_an_unmatched_job_is_retried_if_its_family_has_evidence_or_there_is_no_build(name):
    tested = job("four", start=20)
    story = nameless(job(name, **DEAD), tested, left=[evidence("gfx1151", **of_job(tested))])
    unbuilt = Story(terms(NAMELESS, cells=CELL), [job("one", **DEAD)])
    unbuilt.artifacts = []
    story.today = unbuilt.today = terms(NAMELESS + ENTRY)

    assert (story.play(), unbuilt.play()) == ([name], ["one"])


@pytest.mark.parametrize(
    ("other", "reported"),
    [({}, False), ({"conclusion": "in_progress"}, False), (LOST, True)],
)
def test_a_bypassed_jobs_wait_is_reported_only_if_it_delays_a_retry(other, reported):
    run = facts([build(), gpu("gfx94X", **other), stuck := waiting()], finished=False)

    assert overdue(BYPASSED, run, judge(BYPASSED, run), LATE) == [stuck] * reported


def test_the_wait_of_a_job_without_a_record_is_reported():
    story = nameless(stuck := job("three", "queued", created_at=at(10)), cancel_stuck=True)
    story.held = terms(NAMELESS + ENTRY, cells=CELL)
    case = story.case(finished=False)

    assert overdue(case.terms, case.facts, case.verdict, LATE) == [stuck]


@pytest.mark.parametrize("frozen", [terms(), BYPASSED])
@pytest.mark.parametrize(
    ("other", "cancelled"),
    [
        (gpu("gfx94X"), False),
        (gpu("gfx94X", **REAL), False),
        (gpu("gfx94X", **LOST), True),
        (waiting("gfx94X"), True),
    ],
)
def test_a_stuck_run_is_not_cancelled_for_a_bypassed_job_alone(frozen, other, cancelled):
    story = Story(frozen, [build(), other, waiting()], cancel_stuck=True)
    story.today = BYPASSED

    assert [x.job for x in story.case(finished=False).to_requeue(LATE)] == [other] * cancelled


@pytest.mark.parametrize("frozen", [terms(), BYPASSED])
def test_a_bypassed_job_is_not_rerun_after_its_stuck_run_is_cancelled(frozen):
    by_wheelgate = STOPPED | {"ending": STOPPED["ending"].replace(by_app=True), "steps": {}}
    lost = gpu("gfx94X", **LOST)
    story = Story(frozen, [build(), lost, gpu("gfx1151", **by_wheelgate)], requeued=(1,))
    story.today = BYPASSED

    assert story.play() == [lost.name]
    assert story.case().verdict.state == ("passed" if frozen is BYPASSED else "blocked")
