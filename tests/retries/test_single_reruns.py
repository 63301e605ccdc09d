"""Runs whose jobs must be re-run one at a time, played to their end."""

from collections import Counter

import pytest

from bot.retries import decisions
from tests.support.legs import SHARDS, leg, leg_job
from tests.support.policies import adding, changed
from tests.support.reruns import DEAD, LOST, PASS, REAL, SIBLING, STOPPED, Story
from tests.support.runs import REF, build, fanned, gpu, job, terms

FAN_OUT = terms(adding("channels.fanout", 'scope = "cell"'), "fanout", "fanout")
DEAD_POOL = changed('runners = { linux = "" }', 'runners.linux = "dead"', SHARDS)


def cell(python, *ends):
    built, *tests = fanned(python)
    return [built, *(job(t.name, start=20, **end) for t, end in zip(tests, ends, strict=True))]


def names(jobs):
    return [each.name for each in jobs]


def test_a_fail_fast_victim_of_a_lost_job_is_rerun_despite_another_cells_real_failure():
    good = cell("3.13", LOST, SIBLING)
    story = Story(FAN_OUT, [*cell("3.12", REAL, SIBLING), *good])

    assert story.play() == names(good[1:])
    assert [each.state for each in story.case().verdict.cells] == ["blocked", "passed"]


def test_a_fail_fast_victim_of_a_lost_job_is_rerun_despite_a_dead_bypassed_pool():
    lost = [gpu("gfx94X", **LOST), gpu("gfx1151", **SIBLING)]

    assert Story(terms(), [build(), *lost, gpu("gfx906", **DEAD)]).play() == names(lost)


def test_a_fail_fast_victim_is_not_rerun_once_the_lost_job_really_fails():
    good = cell("3.13", LOST, SIBLING)

    assert Story(FAN_OUT, [*cell("3.12", REAL, PASS), *good]).play(REAL) == [good[1].name]


def test_what_fail_fast_cancelled_for_a_real_failure_alone_is_not_re_run():
    assert Story(FAN_OUT, [*cell("3.12", REAL, PASS), *cell("3.13", PASS, SIBLING)]).play() == []


def test_a_run_is_not_hopeless_while_a_fail_fast_victim_awaits_its_rerun():
    jobs = [*cell("3.12", REAL, PASS), *cell("3.13", LOST, SIBLING)]
    story = Story(FAN_OUT, jobs, cancel_hopeless=True)

    assert story.step({"conclusion": "in_progress"})
    assert not story.case(finished=False).is_hopeless()


def test_a_support_job_that_fail_fast_cancelled_is_rerun_too():
    lost, support = cell("3.12", LOST, REAL), job(f"py 3.13 | {REF} / Configure", **SIBLING)
    story = Story(FAN_OUT, [*lost, fanned("3.13")[0], support])

    assert sorted(story.play()) == names([lost[1], support])


def test_jobs_cancelled_for_requeueing_are_all_rerun_despite_a_dead_pool():
    by_wheelgate = STOPPED | {"ending": STOPPED["ending"].replace(by_app=True)}
    stuck = [gpu(family, **by_wheelgate) for family in ("gfx94X", "gfx1151")]
    story = Story(terms(), [build(), *stuck, gpu("gfx906", **DEAD)], requeued=(1,))

    assert story.play() == names(stuck)


def test_a_persons_cancel_counts_though_wheelgate_was_cancelling_the_run_too():
    stuck = [gpu(family, **STOPPED) for family in ("gfx94X", "gfx1151")]

    assert Story(terms(), [build(), *stuck], requeued=(1,)).play() == []


def lost_shards(last=PASS, **rules):
    """Eight lost shards, beside a bypassed family that got no runner."""
    tested = [LOST] * 4 + [PASS, last]
    ends = {"gfx94X": tested, "gfx1151": tested, "gfx906": [DEAD] * 6}
    jobs = [
        leg_job(DEAD_POOL, family, leg(shard=shard), **end)
        for family in ends
        for shard, end in enumerate(ends[family], 1)
    ]
    return Story(terms(DEAD_POOL), [build(), *jobs], **rules)


def test_the_single_re_runs_that_a_dead_pool_forces_are_charged_once():
    story = lost_shards(per_run=1)

    assert (len(story.play()), story.case().verdict.state) == (8, "passed")


def test_a_run_is_not_hopeless_during_single_reruns():
    story = lost_shards(per_run=1, cancel_hopeless=True)

    assert story.step({"conclusion": "in_progress"})
    assert not story.case(finished=False).is_hopeless()


@pytest.mark.parametrize(
    ("rules", "tries", "words"),
    [
        ({"per_job": 1}, [1] * 8, "per_job (1)"),
        ({"per_run": 1}, [1] * 8, "per_run (1)"),
        ({"per_run": 0}, [], "per_run (0)"),
    ],
)
def test_both_budgets_limit_single_reruns(rules, tries, words):
    story = lost_shards(**rules)

    assert list(Counter(story.play(LOST)).values()) == tries
    assert words in story.case().why_not_retried()


def test_single_reruns_end_at_the_limit_of_attempts(monkeypatch):
    monkeypatch.setattr(decisions, "MAX_ATTEMPTS", 3)
    story = lost_shards()

    assert len(story.play()) == 3
    assert "limit of 3 automatic attempts" in story.case().why_not_retried()


def test_each_single_rerun_is_charged_when_the_run_has_a_real_failure():
    assert len(lost_shards(REAL, per_run=2).play()) == 2
