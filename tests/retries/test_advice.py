"""Suggested known failures, entries that can go, and what listed tests mean for triage."""

import re
from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.errors import BadInput
from bot.gate.facts import Ending
from bot.gate.judge import judge
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.retries.advice import advise, passing_patterns
from bot.retries.advice_text import ISSUE_PLACEHOLDER, MAX_BYTES, advice_section
from bot.retries.breakage import breakages
from bot.retries.causes import Causes
from bot.retries.model import CellAdvice
from bot.retries.outcomes import RunOutcomes, job_outcomes
from bot.retries.triage import History, diagnose
from bot.wheels.evidence import Command, FailedTest
from bot.wheels.known_failures import entry_for
from tests.support.policies import POLICY, adding
from tests.support.reruns import LOST, retry_case
from tests.support.runs import (
    PLAIN,
    REF,
    STEPS,
    at,
    build,
    evidence,
    fanned,
    gpu,
    installed,
    junit,
    of_job,
    recorded,
    terms,
)
from tests.support.wrapped import PYTEST, Job, write

TODAY, ISSUE = date(2026, 5, 1), "https://example.com/issues/1"
CELL = Cell("linux", "3.12", REF)
CONV, NORM = "nn.Conv::test_fp16", "nn.Norm::test_eps"
WHERE = {"repository": "acme/wheels", "channel": "nightly", "workflow": "linux", "ref": REF}
COMMAND = Command(
    id="1", name="pytest", exit_status=0, imported=("torch",), runs=1, reported_failed_runs=1
)


def listing(test=CONV, until=TODAY + timedelta(days=20)):
    return f'{POLICY}\n[[known_failure]]\ntests = ["{test}"]\nissue = "{ISSUE}"\nuntil = {until}\n'


def held(policy=POLICY):
    return replace(terms(policy), day=TODAY)


def night(*failed, known=(), passes=(), listable=True, job=(), command=(), others=(), **changes):
    """A run with these results on gfx1151. `job`, `command` and `changes` alter their records."""
    ending = {"conclusion": "failure", "steps": STEPS | {"Run PyTorch tests": "failure"}}
    ran = gpu("gfx1151", **(ending if failed else {}) | dict(job))
    fields = {
        "reports": (junit(failed=len(failed) + len(known)).replace(known=tuple(known)),),
        "failures": tuple(FailedTest(name=x, message="No.", listable=listable) for x in failed),
        "listed_passes": dict.fromkeys(passes, 1),
        "commands": (COMMAND.replace(**{"exit_status": int(bool(failed))} | dict(command)),),
    }
    proof = evidence("gfx1151", **of_job(ran), **fields | changes)
    jobs = [build(), *(others or [gpu("gfx94X")]), ran]
    return recorded(jobs, None, proof, but=["gfx1151"], conclusion=ran.conclusion)


def rows(runs, policy=POLICY):
    own = held(policy)
    jobs = (job_outcomes(judge(own, run), Causes(own, run)) for run in runs)
    return [RunOutcomes(**WHERE, run_id=n, at=at(n * 1440), jobs=x) for n, x in enumerate(jobs, 1)]


def shown(*runs, policy=POLICY):
    """The advice on the last of some runs."""
    *past, now = rows(runs, policy)
    verdict, causes = judge(held(policy), runs[-1]), Causes(held(policy), runs[-1])
    found = diagnose(verdict, causes, History(past, {}))
    advice = advise(verdict, causes, found, passing_patterns([now], past))
    return advice_section(advice, [CELL], causes.terms.policy, TODAY)


def lines_of(section):
    [fence] = [token for token in MarkdownIt().parse(section) if token.type == "fence"]
    return fence.content


def pasted(section, policy=POLICY):
    return load_policy(f"{policy}\n{lines_of(section).replace(ISSUE_PLACEHOLDER, ISSUE)}")


def test_a_third_failure_in_a_row_suggests_a_known_failure_entry_that_needs_an_issue():
    assert shown(night(), night(CONV), night(CONV)) == ""
    section = shown(*[night(CONV)] * 3)
    [entry] = pasted(section).known_failure
    assert (entry.tests, entry.families, entry.platforms) == ((CONV,), ("gfx1151",), ("linux",))
    assert (entry.python, entry.refs, entry.until) == (("3.12",), (REF,), date(2026, 5, 31))
    assert "would have released 1 cell." in section
    with pytest.raises(BadInput, match="an issue's URL"):
        load_policy(f"{POLICY}\n{lines_of(section)}")


def test_the_count_of_unblocked_cells_includes_bypassed_cells():
    policy = POLICY + '[[bypass]]\npython = ["3.13"]\nreason = "Tested on 3.12."\n'
    own = replace(terms(policy, "fanout", "fanout"), day=TODAY)
    built, other, ran = fanned("3.12")
    ran = ran.replace(conclusion="failure")
    [failing] = [x.evidence for x in night(CONV).artifacts if x.evidence and x.evidence.failed]
    proof = evidence("gfx1151").replace(evidence=failing.replace(**of_job(ran)))
    run = recorded([built, other, ran, fanned("3.13")[0]], own, proof)
    verdict, causes = judge(own, run), Causes(own, run)
    past = RunOutcomes(**WHERE, run_id=1, at=at(0), jobs=job_outcomes(verdict, causes))
    advice = advise(verdict, causes, diagnose(verdict, causes, History([past] * 2, {})), {})
    section = advice_section(advice, [CELL], own.policy, TODAY)
    assert "would have released 2 cells." in section
    assert pasted(section).known_failure[0].python == ("3.12",)


def test_the_count_of_unblocked_cells_is_right_after_another_job_was_retried():
    first = night(CONV, others=[gpu("gfx94X", **LOST)])
    built, _, failed = first.jobs
    again = gpu("gfx94X", attempt=2, start=40)
    copies = [each.replace(id=each.id + 10**6, run_attempt=2) for each in (built, failed)]
    artifacts = (*first.artifacts, evidence("gfx94X", 45, **of_job(again)))
    last = replace(first, jobs=(*first.jobs, *copies, again), artifacts=artifacts, attempt=2)
    assert "would have released 1 cell." in shown(first, first, last)


def test_an_unlistable_already_listed_or_wildcard_test_is_not_suggested():
    assert shown(*[night(CONV, listable=False)] * 3) == ""
    assert shown(*[night(CONV)] * 3, policy=listing()) == ""
    assert shown(*[night("*::test_*")] * 3) == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "suggested"),
    [
        ("def test_a(): assert 0", True),
        ("import missing\ndef test_a(): pass", False),
        ("import os\ndef test_a(): os.abort()", False),
        ("import pytest\ndef test_a(): pytest.fail('Timeout >1.0s')", False),
        ("def teardown_function(): assert 0\ndef test_a(): pass", False),
    ],
)
def test_only_a_plain_failure_of_real_pytest_is_suggested(tmp_path, monkeypatch, source, suggested):
    job = Job(tmp_path, monkeypatch)
    job.install({"torch/__init__.py": ""})
    write({"test_ops.py": f"import torch\ndef test_ok(): pass\n{source}"})
    assert job.test(f"{PYTEST} --junitxml r.xml", "--junit r.xml")
    real = {key: getattr(job.evidence, key) for key in ("reports", "failures", "commands")}
    assert ("[[known_failure]]" in shown(*[night(CONV, **real)] * 3)) == suggested


SKIPPED_STEP = {"Run smoke tests": "failure", "Run PyTorch tests": "skipped"}


@pytest.mark.parametrize(
    "last",
    [
        lambda: night(CONV, NORM),
        lambda: night(CONV, others=[gpu("gfx94X", **LOST)]),
        lambda: night(CONV, installed=(installed(sha256="b" * 64),)),
        lambda: night(CONV, reports=(junit(failed=60),)),
        lambda: night(CONV, reports=(junit(failed=1, skipped=8),)),
        lambda: night(CONV, missing_reports=("other.xml",)),
        lambda: night(CONV, command={"exit_status": 139}),
        lambda: night(CONV, command={"exit_status": None}),
        lambda: night(CONV, command={"unrun_tests": 5}),
        lambda: night(CONV, job={"steps": SKIPPED_STEP}),
        lambda: night(CONV, job={"steps": dict.fromkeys(STEPS, "failure")}),
        lambda: night(CONV, job={"ending": Ending(kind="timed_out")}),
    ],
)
def test_the_advice_promises_no_cell_that_something_else_blocks(last):
    section = shown(night(CONV), night(CONV), last())
    assert "The records show no cell that these lines alone would have released." in section
    assert [entry.tests for entry in pasted(section).known_failure] == [(CONV,)]


@pytest.mark.parametrize(
    "name",
    ['a.B::test["x\\y"]', "a.B::test[```]", "a.B::test[@team <b>#1]", "a.B::test[größe|😀]"],
)
def test_special_characters_in_a_test_name_survive_in_the_suggested_entry(name):
    assert pasted(shown(*[night(name)] * 3)).known_failure[0].tests == (name,)


def test_a_name_with_a_star_is_suggested_with_a_warning():
    section = shown(*[night(name := "ops.Einsum::test_mul[a*b]")] * 3)
    assert entry_for(pasted(section).known_failure, name)
    assert "`*` in a name stands for any text" in section


CELLS = [Cell("linux", *each) for each in product(["3.12", "3.13"], [REF, "release/2.13"])]
FAILURES = list(product(CELLS, ["gfx94X", "gfx1151"], [CONV, NORM]))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.sampled_from(FAILURES), min_size=1))
def test_the_suggested_entries_list_each_test_exactly_where_it_fails(failing):
    advice = [CellAdvice(cell=cell, chronic={family: [test]}) for cell, family, test in failing]
    policy = pasted(advice_section(advice, CELLS, load_policy(POLICY), TODAY))
    assert {x for x in FAILURES if entry_for(policy.known_failures_of(*x[:2]), x[2])} == failing


def test_the_suggested_entries_fit_a_policy_with_an_extra_axis_and_no_families():
    policy = adding("channels.nightly", 'matrix = { cuda = ["12.8", "13.0"] }', PLAIN)
    [family] = load_policy(policy).families
    cell = replace(CELL, axes=(("cuda", "13.0"),))
    advice = [CellAdvice(cell=cell, chronic={family: [CONV]})]
    [entry] = pasted(advice_section(advice, [], load_policy(policy), TODAY), policy).known_failure
    assert (entry.families, entry.matrix) == ((), {"cuda": ("13.0",)})


def test_truncated_advice_is_still_valid_and_promises_no_release():
    def failing(cell):
        names = [f"nn.Conv::test_{cell.python}_{cell.ref}_{n}_{'x' * 400}" for n in range(50)]
        return CellAdvice(cell=cell, chronic={"gfx1151": names}, would_ship=True)

    section = advice_section(list(map(failing, CELLS)), CELLS, load_policy(POLICY), TODAY)
    assert pasted(section).known_failure
    assert len(section) < MAX_BYTES + 500
    assert "no room" in section
    assert "released" not in section


def test_a_test_that_was_listed_since_its_run_is_no_longer_suggested():
    advice = [CellAdvice(cell=CELL, chronic={"gfx1151": [CONV, NORM]}, would_ship=True)]
    section = advice_section(advice, [CELL], load_policy(listing()), TODAY)
    assert pasted(section).known_failure[0].tests == (NORM,)
    assert "released" not in section


GOOD = {"passes": ["nn.Conv::*"]}


@pytest.mark.parametrize(
    ("between", "said"),
    [
        (lambda: [night(**GOOD)], True),
        (lambda: [night(NORM, **GOOD)], True),
        (lambda: [night(**GOOD), night(), night(job=LOST)], True),
        (lambda: [night()], False),
        (lambda: [night(**GOOD), night(known=[CONV], **GOOD)], False),
        (lambda: [night(**GOOD), night(CONV, listable=False)], False),
        (lambda: [night(flaky=(FailedTest(name=CONV, message=""),), **GOOD)], False),
        (lambda: [night(NORM, reports=(junit(99, failed=60),), **GOOD)], False),
    ],
)
def test_a_known_failure_that_passes_five_times_in_a_row_is_pointed_out(between, said):
    two = [night(**GOOD)] * 2
    section = shown(*two, *between(), *two, policy=listing("nn.Conv::*"))
    note = f"`nn.Conv::*` ([issue]({ISSUE})) **passed 5 times in a row** on gfx1151 in `py3.12"
    assert (note in section) if said else section == ""


@pytest.mark.parametrize(("days", "word"), [(8, None), (7, "ends"), (0, "ends"), (-1, "ended")])
def test_an_entry_is_pointed_out_from_a_week_before_its_end(days, word):
    until = TODAY + timedelta(days=days)
    section = shown(night(), policy=listing(until=until))
    assert re.findall(r"\*\*(.*)\*\*", section) == ([f"{word} on {until}"] if word else [])


def test_an_excused_failure_is_neither_new_nor_a_break_when_its_entry_ends():
    past = rows([night(known=[CONV])] * 2, listing())
    assert [job.ending for run in past for job in run.jobs] == ["passed"] * 6

    def broke(*failed):
        [now] = rows([night(*failed)])
        return breakages(now.replace(run_id=3, at=at(9999)), past, ["linux"], "").values()

    [found] = retry_case(held(), night(CONV), past=History(past, {})).diagnoses
    assert found.label == "chronic"
    assert not broke(CONV)
    assert [tests.names for each in broke(CONV, NORM) for tests in each.tests] == [(NORM,)]


def test_no_retry_is_spent_on_a_listed_failure():
    flaky = tuple(FailedTest(name=name, message="") for name in (CONV, NORM))
    past = History(rows([night(flaky=flaky)]), {})

    def retried(run, policy):
        return bool(retry_case(held(policy), run, past=past).automatic())

    assert retried(night(CONV), POLICY)
    assert not retried(night(CONV), listing())
    assert retried(night(NORM, known=[CONV]), listing())
    assert retried(night(known=[CONV], job=LOST), listing())
