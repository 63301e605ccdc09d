"""The gate checks a job's known failures against its own policy."""

from dataclasses import replace
from datetime import date

import pytest

from bot.builds import verdicts
from bot.gate.judge import judge
from bot.wheels.evidence import FailedTest
from bot.wheels.known_failures import MAX_EXCUSED
from tests.support import runs
from tests.support.policies import POLICY, adding

ISSUE = "https://example.com/issues/1"
LISTED = f"""{POLICY}
[[known_failure]]
families = ["gfx1151"]
tests = ["t::known*"]
issue = "{ISSUE}"
until = 2026-08-21
"""


def verdict(known, policy=LISTED, *, day=21, tests=10, job="success", failures=()):
    report = runs.junit(tests, len(known) + len(failures)).replace(known=tuple(known))
    jobs = [runs.build(), runs.gpu("gfx94X"), runs.gpu("gfx1151", job)]
    ours = runs.evidence("gfx1151", reports=(report,), failures=failures, **runs.of_job(jobs[2]))
    facts = runs.recorded(jobs, None, ours, but=["gfx1151"])
    return judge(replace(runs.terms(policy), day=date(2026, 8, day)), facts)


def messages(verdict):
    return " ".join(reason.message for reason in verdict.cells[0].reasons)


def test_a_listed_failure_passes_and_counts_as_skipped():
    found = verdict(["t::known[`a` <b>]"])

    [leg] = found.cells[0].targets[1].legs
    assert (found.state, leg.tests, leg.skipped_tests, leg.failed_tests) == ("passed", 9, 1, 0)
    assert f"]({ISSUE}): `t::known['a' <b>]`." in verdicts.matrix(found.cells)


@pytest.mark.parametrize(
    ("known", "changes", "words"),
    [
        (["t::known", "t::new"], {}, "t::new failed on gfx1151, and the policy does not list"),
        (["t::known"], {"day": 22}, "its known failure ended on 2026-08-21"),
        (["t::known"], {"policy": POLICY}, "does not list that as a known failure"),
        (["t::known"], {"job": "failure"}, "The test of gfx1151 failed"),
        (["t::known"], {"tests": 1}, "No test ran on gfx1151"),
        ([f"t::known{i}" for i in range(9)], {}, "skipped 9 of 10 tests"),
        ([f"t::known{i}" for i in range(MAX_EXCUSED + 1)], {"tests": 5000}, "limit of 1,000"),
        (["t::known"], {"policy": adding("workflows.linux", "min_tests = 10", LISTED)}, "Only 9"),
        (
            ["t::known"],
            {"policy": adding("workflows.linux", "max_skipped = 0.05", LISTED)},
            "Known failures count as skipped",
        ),
    ],
    ids=range(9),
)
def test_a_failure_that_the_job_excused_blocks_unless_the_policy_lists_it(known, changes, words):
    found = verdict(known, **changes)

    assert found.state == "blocked"
    assert words in messages(found)


@pytest.mark.parametrize(
    ("name", "listable", "words"),
    [
        ("t::new", True, "the policy does not list that"),
        ("t::known", True, "Give `wheelgate test` this policy"),
        ("t::known", False, "does not excuse a crash"),
    ],
)
@pytest.mark.parametrize("job", ["success", "failure"])
def test_the_gate_excuses_nothing_that_the_job_did_not_and_says_why(name, listable, words, job):
    found = verdict([], job=job, failures=(FailedTest(name=name, message="", listable=listable),))

    assert found.state == "blocked"
    assert words in messages(found)
