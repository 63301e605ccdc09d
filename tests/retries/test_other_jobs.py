"""Retries by records: jobs that left none, jobs with several, namesakes and dependants."""

import random

import pytest

from bot.retries.report import causes_section
from bot.wheels.evidence import Command
from tests.retries.test_triage import history, night
from tests.support.policies import POLICY, adding
from tests.support.reruns import FAILING, LOST, PASS, REAL, LargeRun, Story
from tests.support.runs import (
    REF,
    build,
    codes,
    evidence,
    fanned,
    gpu,
    green,
    job,
    manifest,
    of_job,
    terms,
    unnamed,
)

CELL = [("3.12", REF)]
NAMELESS = unnamed(POLICY)
IGNORING = terms(adding("workflows.linux", 'ignore_jobs = ["Configure", "Sum up"]'), cells=CELL)
SKIPPED = {"conclusion": "skipped", "steps": {}}


def nameless(*others, left=(), **rules):
    """A build and a passing test of gfx94X, which only their records tell, beside other jobs."""
    built, passed = job("one"), job("two", start=20)
    story = Story(terms(NAMELESS, cells=CELL), [built, passed, *others], **rules)
    story.artifacts = [manifest(**of_job(built)), evidence("gfx94X", **of_job(passed)), *left]
    return story


def test_a_red_job_without_a_record_is_shown_by_its_name_and_retried_only_if_it_was_lost():
    story = nameless(job("three", **LOST), job("sdist `x`", **REAL))

    shown = causes_section(story.case().diagnoses).splitlines()

    assert "- **infrastructure**: The job lost its runner. In `three`." in shown
    assert "The job failed in step 'Run PyTorch tests'. In `sdist 'x'`. No record" in shown[-2]
    assert story.play() == ["three"]


@pytest.mark.parametrize(("held", "state"), [(terms(), "blocked"), (IGNORING, "passed")])
def test_a_dependants_real_failure_blocks_after_the_rerun_unless_it_is_ignored(held, state):
    lost = gpu("gfx1151", **LOST)
    story = Story(held, [*green()[:2], lost, job("Sum up", **REAL)])
    story.needs = {"Sum up": [lost.name]}

    assert story.play() == [lost.name, "Sum up"]
    assert story.case().verdict.state == state
    story.ask()
    story.play()
    assert story.case().verdict.state == "passed"


@pytest.mark.parametrize("held", [terms(cells=CELL), IGNORING])
def test_tests_that_a_lost_job_kept_from_starting_run_after_its_retry(held):
    tests = [gpu(family, **SKIPPED) for family in ("gfx94X", "gfx1151")]
    story = Story(held, [build(), job("Configure", **LOST), *tests])
    story.needs = {each.name: ["Configure"] for each in tests}

    assert (len(story.play()), story.case().verdict.state) == (3, "passed")


@pytest.mark.parametrize(
    ("others", "end", "due"),
    [
        ([], LOST, True),
        ([build()], LOST, True),
        ([build()], REAL, False),
        ([build(**REAL)], LOST, False),
        ([build(), gpu("gfx94X"), gpu("gfx1151", **REAL)], LOST, False),
        (green(), LOST, False),
    ],
)
def test_an_ignored_job_is_retried_only_if_its_loss_may_have_kept_others_waiting(others, end, due):
    assert Story(IGNORING, [*others, job("Configure", **end)]).step() == ["Configure"] * due


@pytest.mark.parametrize(("shown", "passes"), [({"reports": ()}, True), (FAILING, False)])
def test_a_lost_builds_red_test_job_is_cleared_by_the_rerun_unless_a_test_failed(shown, passes):
    built, red = build(**LOST), gpu("gfx1151", **REAL)
    story = Story(terms(), [built, red])
    story.needs = {red.name: [built.name]}
    story.artifacts = [evidence("gfx1151", **of_job(red), **shown)]

    assert story.step() == [built.name, red.name]
    [leg] = story.case().verdict.cells[0].targets[1].legs
    assert leg.job.succeeded == passes


def test_the_red_test_of_a_cell_without_a_build_stands_when_other_cells_are_retried():
    red = job(fanned("3.12")[1].name, **REAL)
    built, *tests = fanned("3.13")
    held = terms(adding("channels.fanout", 'scope = "cell"'), "fanout", "fanout")
    story = Story(held, [red, built, *(job(each.name, start=20, **LOST) for each in tests)])

    assert len(story.play()) == 3
    assert story.case().verdict.shipping == []


CRASHED = {"commands": (Command(id="1", name="pytest", exit_status=139),)}


@pytest.mark.parametrize("shown", [FAILING, CRASHED])
@pytest.mark.parametrize("labels", [{}, {"axes": {"shard": "9"}}])
def test_a_job_that_left_failing_evidence_is_no_lost_runner(shown, labels):
    lost = job("three", **LOST)
    story = nameless(lost, left=[evidence("gfx1151", **of_job(lost), **labels, **shown)])

    assert [each.label for each in story.case().diagnoses] == ["unknown"]
    assert story.play() == []


def test_failing_evidence_that_names_no_job_prevents_automatic_retries():
    story = nameless(job("three", **LOST), left=[evidence("gfx1151", **FAILING)])
    story.past = history(night(None))

    assert story.play() == []
    assert "Failing evidence names no job" in story.case().why_not_retried()
    assert [(x.family, x.label) for x in story.case().diagnoses if x.cell] == [("gfx1151", "new")]
    story.ask()
    assert story.play() == ["three"]


def test_a_familys_retry_takes_the_jobs_that_may_be_its_test():
    def retried(family):
        story = nameless(job("three", **REAL), job("lint gfx906", **REAL))
        story.ask(family)
        return story.play()

    assert (retried("gfx1151"), retried("gfx94X")) == (["three"], [])


def cibuildwheel(end, failing=(), **rules):
    """One job builds and tests two Pythons."""
    both, left = job("wheels", **end), []
    for python in ("3.12", "3.13"):
        left.append(manifest(python=python, **of_job(both)))
        for family in ("gfx94X", "gfx1151"):
            shown = FAILING if (python, family) in failing else {}
            left.append(evidence(family, python=python, **of_job(both), **shown))
    story = Story(terms(NAMELESS, "fanout", "fanout"), [both], **rules)
    story.artifacts = left
    return story


def test_a_job_of_several_builds_and_legs_is_re_run_and_charged_once():
    story = cibuildwheel(LOST)

    assert story.play(LOST) == ["wheels"] * 2
    assert [each.automatic for each in story.log.reruns] == [("wheels",)] * 2


def test_a_job_of_several_legs_is_labelled_by_those_whose_tests_failed():
    story = cibuildwheel(LOST, [("3.12", "gfx1151")])
    assert story.play() == []

    story.past = history(night({"steps": REAL["steps"]}, None, failed=["test_a"]))
    assert story.step() == ["wheels"]
    assert "flaky" in story.log.reruns[0].summary

    both = cibuildwheel(REAL, [("3.12", "gfx1151"), ("3.13", "gfx94X")])
    both.past = story.past
    assert both.play() == []


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_jobs_with_one_name_only_the_lost_one_is_retried_and_charged(order):
    story = Story(terms(), [*green(), *[job("x", **end) for end in (LOST, REAL)[::order]]])

    assert story.play(LOST) == ["x", "x"]
    assert sorted(len(each.executions) for each in story.case().verdict.failed_jobs) == [1, 3]


def test_jobs_with_the_same_name_each_have_their_own_retry_budget():
    story = Story(terms(), [*green(), *(job("x", start=n, **LOST) for n in range(3))], per_job=1)

    assert (story.play(), story.attempt, story.case().verdict.state) == (["x"] * 3, 2, "passed")
    assert len(set(story.log.reruns[0].automatic)) == 3


@pytest.mark.parametrize("seed", range(60))
def test_no_real_failure_is_retried_into_a_pass(seed):
    """Namesakes need each other at random, and every real failure would pass the next time."""
    dice = random.Random(seed)
    ends = [dice.choice([PASS, LOST, LOST, REAL]) for _ in range(dice.randint(2, 6))]
    others = [job(dice.choice("abc"), start=n, **end) for n, end in enumerate(ends)]
    story = Story(terms(), [*green(), *others], per_job=3, per_run=dice.choice([3, 20]))
    story.needs = {"b": dice.choice(["", "a"]), "c": dice.choice(["", "a", "ab"])}

    story.play(lambda _: dice.choice([PASS, PASS, LOST]))

    standing = [each.job for each in story.case().verdict.failed_jobs]
    real = [each for each, end in zip(others, ends, strict=True) if end is REAL]
    assert all(each in standing for each in real)
    assert not real or codes(story.case().verdict) == ["job_failed"]


@pytest.mark.parametrize("names", LargeRun.NAMES)
def test_a_large_run_ships_its_good_cells_whatever_its_jobs_are_called(names):
    run = LargeRun(1, cells=8, names=names)

    assert run.shipped() == {f"3.{number}" for number in range(11, 18)}
