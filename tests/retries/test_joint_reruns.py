"""Re-running all failed jobs at once, without clearing the real failures among them."""

import random

import pytest

from bot.retries.causes import Causes
from bot.retries.outcomes import job_outcomes
from tests.support.policies import adding, changed
from tests.support.reruns import DEAD, LOST, PASS, REAL, SIBLING, LargeRun, Story
from tests.support.runs import REF, codes, evidence, fanned, job, manifest, of_job, terms, unnamed

GOOD = ["3.13", "3.14"]
POLICY = changed(
    'python = ["3.12", "3.13"]',
    'python = ["3.12", "3.13", "3.14"]',
    adding("channels.fanout", 'scope = "cell"'),
)
BROKEN = f"py 3.12 | {REF} / Test | gfx94X"


def cell(python, *ends):
    built, *tests = fanned(python)
    return [built, *(job(t.name, start=20, **end) for t, end in zip(tests, ends, strict=True))]


def four_lost(bad=None, policy=POLICY, **rules):
    """Two cells have lost both their runners, and a third has a real failure."""
    lost = [each for python in GOOD for each in cell(python, LOST, LOST)]
    jobs = [*(bad or cell("3.12", REAL, PASS)), *lost]
    return Story(terms(policy, "fanout", "fanout"), jobs, **rules)


def shipping(story, finished=True):
    return [each.python for each in story.case(finished).verdict.shipping]


def message(story, finished=True):
    return story.case(finished).verdict.cells[0].reasons[0].message


@pytest.mark.parametrize("end", [PASS, REAL, LOST, DEAD])
def test_a_taken_along_real_failure_blocks_however_its_rerun_ends(end):
    story = four_lost()

    assert len(story.play(lambda name: end if name == BROKEN else PASS)) == 5
    assert (story.attempt, shipping(story)) == (2, GOOD)
    assert story.case().verdict.cells[0].targets[0].outcome == "failed"
    assert "failed in step 'Run PyTorch tests'" in message(story)
    assert ("It passed when it ran again" in message(story)) == (end is PASS)


def test_a_failure_taken_along_stands_while_it_runs_and_in_later_attempts():
    story = four_lost()
    story.step({"conclusion": "in_progress"})
    assert story.case(finished=False).verdict.cells[0].state == "blocked"

    story = four_lost()
    story.step(lambda name: LOST if "3.14" in name else PASS)
    story.play()
    assert (story.attempt, shipping(story)) == (3, GOOD)


def test_a_taken_along_build_failure_still_blocks():
    story = four_lost([job(fanned("3.12")[0].name, "failure", steps={"Compile": "failure"})])
    assert len(story.step()) == 5
    story.jobs += [job(t.name, attempt=2, start=55) for t in fanned("3.12")[1:]]

    assert (shipping(story), codes(story.case().verdict)) == (GOOD, ["build_failed"])


def test_a_persons_retry_clears_a_failure_that_was_taken_along():
    story = four_lost()
    story.play()
    story.ask()

    assert (story.play(), shipping(story)) == ([BROKEN], ["3.12", *GOOD])


def test_a_pass_when_taken_along_does_not_make_the_failure_flaky():
    story = four_lost()
    story.play()
    case = story.case()

    outcomes = list(job_outcomes(case.verdict, Causes(story.held, case.facts)))
    assert [(each.cell.python, each.family) for each in outcomes if each.ending == "real"] == [
        ("3.12", "gfx94X")
    ]
    assert not any(each.flaky_causes for each in outcomes)


def test_a_failure_taken_along_is_not_retried_when_its_label_changes():
    story = four_lost()
    story.play()
    first = next(each for each in story.jobs if each.name == BROKEN)
    story.jobs[story.jobs.index(first)] = job(BROKEN, start=20, **LOST)

    assert [each.label for each in story.case().diagnoses] == ["infrastructure"]
    assert story.play() == []


def test_a_rerun_missing_from_the_retry_log_clears_no_failure():
    story = four_lost()
    story.play()
    story.log = story.log.replace(reruns=())

    assert (story.play(), shipping(story)) == ([], [])
    assert "no record says that it was meant to be" in message(story)
    story.ask()
    assert (len(story.play()), len(shipping(story))) == (5, 3)


@pytest.mark.parametrize(
    "story",
    [
        lambda: four_lost(per_run=8),
        lambda: four_lost(cell("3.12", REAL, SIBLING)),
        lambda: four_lost([*cell("3.12", REAL, PASS), job(f"{BROKEN[:-6]}gfx906", **DEAD)]),
        lambda: four_lost(policy=changed('scope = "cell"', 'scope = "run"', POLICY)),
    ],
    ids=["attempts suffice", "fail-fast", "dead pool", "nothing can ship"],
)
def test_a_single_job_is_rerun_when_a_joint_rerun_would_not_help(story):
    [name] = story().step()

    assert "3.12" not in name


@pytest.mark.parametrize(("name", "passed"), [("Docs", ["3.12", *GOOD]), ("Audit", GOOD)])
def test_a_non_test_job_that_is_taken_along_still_blocks_unless_it_is_ignored(name, passed):
    policy = adding("workflows.fanout", 'ignore_jobs = ["* / Docs"]', POLICY)
    other = job(f"py 3.12 | {REF} / {name}", **REAL)
    story = four_lost([*cell("3.12", PASS, PASS), other], policy)

    assert (len(story.play()), story.attempt, shipping(story)) == (5, 2, passed)


def test_24_good_cells_of_a_large_run_ship_where_18_did_with_one_job_per_attempt():
    one_by_one = LargeRun(1)
    one_by_one.may_take_along = False
    shipped = LargeRun(1).shipped()

    assert len(one_by_one.shipped()) == 18
    assert len(shipped) >= 24
    assert "3.10" not in shipped


@pytest.mark.parametrize("seed", range(20))
def test_no_real_failure_ships_and_no_budget_is_exceeded(seed):
    dice = random.Random(seed)
    rules = {"per_job": dice.randint(1, 3), "per_run": dice.randint(1, 6)}
    run = LargeRun(seed, cells=5, bad=dice.randint(1, 2), rate=dice.uniform(0.1, 0.4), **rules)

    assert not run.shipped() & run.bad
    assert run.attempt - 1 <= rules["per_run"]
    assert max(run.tries.values()) - 1 <= rules["per_job"]
    while run.log.reruns:  # An ever older database.
        run.log = run.log.replace(reruns=run.log.reruns[:-1])
        assert not {each.python for each in run.case().verdict.shipping} & run.bad


def test_evidence_from_a_taken_along_ignored_job_does_not_pass_a_leg():
    policy = adding("workflows.linux", 'ignore_jobs = ["Test A"]', unnamed())
    built, lost = job("one"), [job(name, start=20, **LOST) for name in ("three", "sdist")]
    story = Story(terms(policy, cells=[("3.12", REF)]), [built, job("Test A", **REAL), *lost])
    story.artifacts = [manifest(**of_job(built))]

    story.step()
    again = {each.name: of_job(each) for each in story.jobs if each.run_attempt == 2}
    story.artifacts += [
        evidence("gfx94X", **again["Test A"]),
        evidence("gfx1151", **again["three"]),
    ]

    assert story.case().verdict.state == "blocked"
