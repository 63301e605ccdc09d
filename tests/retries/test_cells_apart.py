"""The history of one platform, or of one value of an axis, says nothing about another."""

from itertools import product

import pytest

from bot.gate.judge import judge
from bot.retries.causes import Causes
from bot.retries.outcomes import RunOutcomes, job_outcomes
from bot.retries.report import causes_section
from bot.retries.triage import History, diagnose
from tests.support.reruns import LOST, PASS, REAL
from tests.support.runs import REF, at, facts, job, terms

POLICY = """
version = 1

[families.sm90]
devices = ["sm90"]
runners = { linux = "l", windows = "w" }

[workflows.all]
file = "all.yml"
platforms = ["linux", "windows"]
fan_out = true
build_job = "{platform} {python} cu{cuda} / Build"
test_job = "{platform} {python} cu{cuda} / Test {family}"

[channels.ci]
observe = ["push"]
workflows = ["all"]
python = ["3.12", "3.13"]
refs = ["release/2.14"]
matrix = { cuda = ["126", "130"] }
"""
TERMS = terms(POLICY, "ci", "all")
CELLS = list(map(" ".join, product(["linux", "windows"], ["3.12", "3.13"], ["cu126", "cu130"])))


def run(cells, *tries):
    """The tests of some cells make these tries, and the others pass."""
    jobs = [job(f"{cell} / Build") for cell in CELLS]
    for cell in CELLS:
        for n, end in enumerate(tries if cell in cells else [PASS], 1):
            jobs.append(job(f"{cell} / Test sm90", attempt=n, start=20 * n, **end))
    found = facts(jobs, attempt=len(tries))
    return judge(TERMS, found), Causes(TERMS, found)


def history(*runs):
    where = {"repository": "acme/wheels", "channel": "ci", "workflow": "all", "ref": REF}
    outcomes = (
        RunOutcomes(**where, run_id=n, at=at(n), jobs=job_outcomes(*each))
        for n, each in enumerate(runs, 1)
    )
    return History(outcomes, {})


@pytest.mark.parametrize(
    ("earlier", "now", "label", "cells"),
    [
        ([(REAL, PASS)], REAL, "flaky", ["linux 3.12 cu126", "linux 3.13 cu126"]),
        ([(REAL,)] * 2, REAL, "chronic", ["linux 3.12 cu126"]),
        ([(LOST,)] * 2, LOST, "chronic", ["linux 3.12 cu126"]),
    ],
)
def test_flaky_labels_are_shared_across_pythons_and_chronic_ones_are_not(
    earlier, now, label, cells
):
    past = history(*(run(["linux 3.12 cu126"], *tries) for tries in earlier))

    found = diagnose(*run(CELLS, now), past)

    assert len(found) == len(CELLS)
    assert [each.job.partition(" / ")[0] for each in found if each.label == label] == cells


def test_a_cause_names_the_platform_and_the_axes():
    verdict, causes = run(["windows 3.12 cu130"], LOST)

    text = causes_section(diagnose(verdict, causes, history()), [c.cell for c in verdict.cells])

    assert f"`windows py3.12 {REF} cuda=130`" in text
