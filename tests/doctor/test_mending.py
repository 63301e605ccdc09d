"""Proposals for job patterns that fit no job."""

import pytest

from bot.doctor.mending import mended_patterns
from bot.gate.facts import Job, RunFacts
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.policy.load import load_policy
from tests.support.policies import POLICY, changed

BUILD, TEST = "py {python} | {ref} / Build", "py {python} | {ref} / Test | {family}"
CELL = "py 3.12 | release/2.14"


def proposed(*names, policy=POLICY):
    policy = load_policy(policy)
    terms = Terms(policy, policy.channels["fanout"], policy.workflows["fanout"])
    jobs = (
        Job(id=n, name=x, status="completed", conclusion="success") for n, x in enumerate(names)
    )
    return mended_patterns(terms, Roster(terms, RunFacts(tuple(jobs), finished=True)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("py ", "release / py "),
        (" / ", " / cell / "),
        (" / ", " | "),
        ("py ", "Python "),
        (" / ", " (cuda) / "),
    ],
)
def test_the_proposed_patterns_follow_a_change_in_the_job_names(old, new):
    names = ["setup", f"{CELL} / Configure", f"{CELL} / Build", f"{CELL} / Test | gfx94X"]
    found = proposed(*(name.replace(old, new) for name in names))

    wanted = {"build_job": BUILD.replace(old, new), "test_job": TEST.replace(old, new)}
    assert found == wanted


def test_the_proposed_pattern_drops_a_caller_prefix_that_the_jobs_no_longer_have():
    wrapped = changed('_job = "py', '_job = "release / py')
    assert proposed(f"{CELL} / Build", policy=wrapped) == {"build_job": BUILD}


@pytest.mark.parametrize(
    "names",
    [
        ["lint", "docs / Build"],
        [f"{CELL} / Build", f"{CELL} / Notify", CELL + " / Test | ${{ matrix.family }}"],
        [f"{CELL} / Build", f"{CELL} / Test | gfx94X", f"old / {CELL} / Test | gfx1151"],
        [f"{CELL} / Build", f"{CELL} / Upload docs of gfx94X"],
        [f"{CELL} / Configure", f"{CELL} / Test | gfx94X"],
    ],
)
def test_nothing_is_proposed_if_a_job_fits_or_none_is_like_it(names):
    assert proposed(*names) == {}


def test_verdict_proposes_the_missing_wrapper(wheelgate, shared):
    jobs, policy = shared / "inputs/jobs-wrapped-release.json", shared / "policy/therock.toml"
    workflow = load_policy(policy.read_text()).workflows["linux-fanout"]

    result = wheelgate(
        "verdict", jobs, "--policy", policy, "--channel=fanout", "--workflow=linux-fanout"
    )

    assert f'  build_job = "release / {workflow.build_job}"\n' in result.out
    assert f'  test_job = "release / {workflow.test_job}"\n' in result.out
