"""The roll-up is green only if the whole required matrix passed on this commit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.builds.model import Build, BuildRequest
from bot.gate.facts import Run
from bot.gate.judge import judge
from bot.github.model import Changes, Proposal
from bot.markdown import MAX_BYTES
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.policy.pulls import Readiness
from bot.pulls.needs import why_not_needed
from bot.pulls.readiness import check_rules
from bot.pulls.rollup import Rollup, required_runs
from bot.pulls.rollup_checks import family_check, rollup_check
from bot.retries.model import Diagnosis
from bot.wheels.evidence import FailedTest
from tests.support.policies import changed
from tests.support.pulls import OBSERVED, PRESUBMIT
from tests.support.runs import REF, at, facts, job

SHA = "a" * 40
PULL = Proposal(number=1, sha=SHA, repository="acme/wheels", branch="fix", base="main")
FORK = PULL.replace(repository="stranger/wheels", branch="main", fork=True)
FAMILIES = 'families = ["gfx94X", "gfx1151"]'
UNPINNED = changed('scripts = "{head_sha}"', "", PRESUBMIT)


def built(
    failing=(),
    *,
    policy=PRESUBMIT,
    ref=REF,
    run=None,
    custom=False,
    trigger="pull_request",
    **fields,
):
    """A build of the commit whose run has ended."""
    build = Build(
        id="b",
        repository="acme/wheels",
        channel="presubmit",
        workflow="presubmit",
        file="presubmit.yml",
        policy_sha256="",
        state="finished",
        created_at=at(0),
        request=BuildRequest(trigger=trigger, custom=custom),
        cells=(Cell("linux", "3.12", ref),),
        branch="fix",
        commit=SHA,
        run=Run(
            id=7,
            file="presubmit.yml",
            title="",
            event="pull_request",
            status="completed",
            attempt=1,
            actor="dev",
            head_repository="acme/wheels",
            head_branch="fix",
            head_sha=SHA,
            url="https://example.com/acme/wheels/actions/runs/7",
            created_at=at(0),
            updated_at=at(30),
        ).replace(**run or {}),
    ).replace(**fields)
    terms = build.terms(load_policy(policy), build.day)
    jobs = [job(f"Build | py 3.12 | torch {ref}")] + [
        job(f"Test | {name}", "failure" if name in failing else "success", start=20)
        for name in terms.channel.families
    ]
    jobs = [each.replace(html_url=f"{build.run.url}/job/{each.id:012}") for each in jobs]
    return build.replace(verdict=judge(terms, facts(jobs))), terms


def observed(failing=(), **fields):
    return built(failing, **{"policy": OBSERVED, "trigger": "observed", "cells": ()} | fields)


def roll(*builds, policy=PRESUBMIT, refs=(REF,), proposals=(PULL,)):
    parts = required_runs(load_policy(policy), "presubmit", refs, proposals, builds)
    return Rollup(SHA, tuple(parts), {})


def obstacles(rollup):
    return rollup.state(), [part.obstacle.code for part in rollup.parts if part.obstacle]


def test_each_family_has_a_state_of_its_own():
    rollup = roll(built(["gfx1151"]))
    assert [rollup.state(name) for name in (None, "gfx94X", "gfx1151")] == [
        "blocked",
        "passed",
        "blocked",
    ]


@given(st.lists(st.tuples(st.sampled_from([REF, "nightly"]), st.booleans(), st.booleans())))
def test_a_commit_passes_only_if_each_cells_newest_whole_build_did(history):
    builds = [
        built([] if passed else ["gfx94X"], ref=ref, custom=custom, created_at=at(minute))
        for minute, (ref, passed, custom) in enumerate(history)
    ]
    newest = {ref: passed for ref, passed, custom in history if not custom}
    green = roll(*builds, refs=(REF, "nightly")).state() == "passed"
    assert green == (newest == {REF: True, "nightly": True})


def test_a_build_under_a_narrower_policy_does_not_satisfy_the_required_check():
    less = changed(FAMILIES, 'families = ["gfx94X"]', PRESUBMIT)
    assert obstacles(roll(built(policy=less))) == ("pending", ["not_started"])
    assert roll(built(), policy=less).state() == "passed"


def test_a_run_on_a_branch_that_had_moved_counts_only_if_its_inputs_named_the_commit():
    moved = {"head_sha": "b" * 40}
    assert roll(built(run=moved)).state() == "passed"
    unpinned = roll(built(run=moved, policy=UNPINNED), policy=UNPINNED)
    assert obstacles(unpinned) == ("blocked", ["other_commit"])


def test_a_fork_is_pending_a_command_or_blocked_if_no_command_can_build_it():
    assert obstacles(roll(proposals=[FORK])) == ("pending", ["fork_waits"])
    assert obstacles(roll(proposals=[FORK], policy=UNPINNED)) == ("blocked", ["fork_closed"])
    assert obstacles(roll(proposals=[FORK, PULL])) == ("pending", ["not_started"])


def test_an_empty_matrix_is_no_pass():
    assert obstacles(roll(refs=())) == ("blocked", ["no_refs"])
    assert roll(refs=()).state("gfx94X") == "blocked"


def test_an_observed_run_must_appear_for_each_pull_request_and_hold_every_cell():
    assert roll(observed(), policy=OBSERVED).state() == "passed"
    assert obstacles(roll(policy=OBSERVED)) == ("pending", ["not_seen"])
    both = roll(observed(), policy=OBSERVED, proposals=[PULL, FORK])
    assert obstacles(both) == ("pending", ["not_seen"])
    short = roll(observed(), policy=OBSERVED, refs=(REF, "nightly"))
    assert obstacles(short) == ("blocked", ["cells_missing"])


@pytest.mark.parametrize(
    ("changes", "needed"),
    [
        (Changes(written=("README.md",), complete=True), False),
        (Changes(written=("README.md",), complete=False), True),
        (Changes(written=("old/a",), removed=("build/a",), complete=True), True),
    ],
)
def test_a_path_that_is_moved_away_or_may_be_unlisted_needs_the_build(changes, needed):
    channel = load_policy(PRESUBMIT).channels["presubmit"]
    assert (why_not_needed(channel, PULL.replace(changes=changes)) is None) == needed


def test_triage_labels_are_shown_and_excuse_nothing():
    cell = Cell("linux", "3.12", REF)
    why = Diagnosis(cell=cell, family="gfx94X", label="flaky", evidence="Passed @ try 2.")
    view = rollup_check(roll(built(["gfx94X"], diagnoses=(why,))))
    assert view.conclusion == "failure"
    assert f"- gfx94X in `linux py3.12 {REF}` (**flaky**): Passed @\u200b try 2." in view.summary


def test_four_hundred_failing_jobs_fit_and_keep_their_table():
    names = [f"gfx{number}" for number in range(15)]
    policy = changed(FAMILIES, f"families = {names}", PRESUBMIT)
    policy += "".join(f'[families.{name}]\nrunners.linux = "gpu"\n' for name in names)
    refs = [f"release/2.{number}" for number in range(25)]
    failures = tuple(FailedTest(name="\u6e2c" * 300, message="\U0001f525|" * 300) for _ in range(9))
    builds = []
    for ref in refs:
        build, terms = built(names, policy=policy, ref=ref)
        [cell] = build.verdict.cells
        failed = {"failures": failures, "failed_tests": 9}
        targets = tuple(t.replace(legs=(t.legs[0].replace(**failed),)) for t in cell.targets)
        verdict = build.verdict.replace(cells=(cell.replace(targets=targets),))
        builds.append((build.replace(verdict=verdict), terms))
    rollup = roll(*builds, policy=policy, refs=refs)

    for view in (rollup_check(rollup), family_check(rollup, "gfx0")):
        assert max(len(view.summary.encode()), len(view.text.encode())) <= MAX_BYTES
        assert view.summary.count("\n| `linux py3.12 release/") == 25


@pytest.mark.parametrize(
    ("body", "broken"),
    [
        ("Ten chars. Fixes #12", []),
        ("Ten chars. abc-12", []),
        ("Ten chars. https://example.com/acme/wheels/issues/12", []),
        ("Ten chars. XABC-12 &#12;", ["Reference"]),
        (
            "## Motivation\r\n<!-- Say why, and name an issue such as #12 -->",
            ["Description", "Reference"],
        ),
    ],
)
def test_readiness_counts_only_what_the_author_wrote(body, broken):
    rules = Readiness(min_description=10, ticket_prefixes=("ABC",))
    assert [f.rule for f in check_rules(rules, PULL.replace(body=body)) if not f.passed] == broken


@pytest.mark.parametrize(
    ("changes", "passed"),
    [(Changes(removed=("a.whl",), complete=True), True), (Changes(complete=False), False)],
)
def test_a_forbidden_file_may_be_removed_but_not_hidden_in_a_long_list(changes, passed):
    rules = Readiness(min_description=0, require_reference=False, forbidden_files=("*.whl",))
    assert [each.passed for each in check_rules(rules, PULL.replace(changes=changes))] == [passed]
