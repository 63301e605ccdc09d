"""Ordinary mistakes in a workflow, each of which could hide a failure."""

import pytest

from bot.gate.facts import Artifact
from bot.gate.judge import judge
from bot.releases.caveats import caveats
from tests.support.legs import SHARDS, all_legs, leg, leg_job, with_legs
from tests.support.policies import POLICY, adding
from tests.support.runs import (
    REF,
    STEPS,
    at,
    build,
    codes,
    evidence,
    facts,
    fanned,
    gpu,
    green,
    installed,
    job,
    junit,
    manifest,
    terms,
)

RED = {"reports": (junit(tests=50, failed=37),)}
BYPASS = adding("families.gfx1151", "bypass_tests_for_releases = true")
SUITE = "Distributed | gfx1151"


def verdict(jobs, *artifacts, policy=POLICY, **fields):
    return judge(terms(policy), facts(jobs, [manifest(), *artifacts], **fields))


@pytest.mark.parametrize(
    ("end", "proof", "expected"),
    [
        ("failure", {}, ["test_failed"]),
        ("success", RED, ["tests_failed"]),
        ("success", {}, []),
        ("skipped", None, []),
    ],
)
def test_a_test_job_that_is_named_after_a_chip_still_counts(end, proof, expected):
    proofs = [] if proof is None else [evidence("gfx942", **proof)]
    assert codes(verdict([*green(), gpu("gfx942", end)], *proofs)) == expected


def test_a_family_that_the_manifest_leaves_out_cannot_hide_its_failed_tests():
    policy = adding("channels.nightly", "allow_fewer_families = true")
    uploads = [manifest(families=("gfx94X",)), evidence("gfx1151", **RED)]

    [reason] = judge(terms(policy), facts(green(), uploads)).cells[0].reasons

    assert "37 tests failed in gfx1151's 'pytest.xml'. gfx1151 is no target" in reason.message


@pytest.mark.parametrize(("again", "expected"), [([], ["evidence_unmatched"]), ([SUITE], [])])
def test_failures_of_an_unnamed_suite_stand_until_that_suite_runs_again(again, expected):
    jobs = [*green(), job(SUITE, start=40), gpu("gfx1151", attempt=2, start=100)]
    jobs += [job(name, attempt=2, start=100) for name in again]

    assert codes(verdict(jobs, evidence("gfx1151", 45, **RED), attempt=2)) == expected


@pytest.mark.parametrize(
    ("name", "state"),
    [(SUITE, "pending"), ("test-GFX1151", "pending"), ("gfx11510", "passed"), ("Notify", "passed")],
)
def test_a_running_job_that_names_a_family_is_waited_for_where_there_is_evidence(name, state):
    jobs = [*green(), job(name, "in_progress", start=20)]

    assert verdict(jobs, evidence("gfx1151"), finished=False).state == state
    assert verdict(jobs, finished=False).state == "passed"


@pytest.mark.parametrize(
    ("python", "states"), [("3.13", ["passed", "blocked"]), ("3.1", ["passed"] * 2)]
)
def test_in_a_fan_out_run_an_unnamed_job_tells_only_of_the_cell_that_it_names(python, states):
    jobs = [
        *fanned("3.12"),
        *fanned("3.13"),
        job(f"py{python} {REF} gfx906", "failure", steps=STEPS),
    ]
    uploads = [manifest(), manifest(python="3.13")]

    result = judge(terms(channel="fanout", workflow="fanout"), facts(jobs, uploads))

    assert [cell.state for cell in result.cells] == states


@pytest.mark.parametrize(
    "others",
    [
        [job("GPU tests, renamed", "failure", steps=STEPS)],
        [job("Smoke", "failure", steps=STEPS), gpu("gfx1151", "skipped")],
        [gpu("gfx1151"), job("Try gfx906", "failure", steps=STEPS)],
    ],
)
def test_a_bypass_does_not_cover_a_failure_under_another_name(others):
    result = verdict([build(), gpu("gfx94X"), *others], policy=BYPASS)
    assert codes(result) == ["bypass_doubted"]


def test_a_bypass_of_a_dead_pool_stands_beside_an_unrelated_failure():
    jobs = [
        build(),
        gpu("gfx94X"),
        gpu("gfx1151", "cancelled", steps={}),
        job("Lint", "failure", steps=STEPS),
    ]
    assert verdict(jobs, policy=BYPASS).state == "passed"


def test_legs_that_ran_beside_a_bypassed_one_still_give_warnings():
    policy = adding("families.gfx1151", "bypass_tests_for_releases = true", SHARDS)
    dead = leg_job(policy, "gfx1151", leg(shard=6), "cancelled", steps={})
    jobs = [each for each in all_legs(policy) if each.name != dead.name]
    hollow = evidence("gfx1151", axes={"shard": "1"}, reports=(junit(tests=100, skipped=99),))

    result = verdict([*jobs, dead], hollow, policy=policy)

    [warning] = caveats(result, result.cells, terms(policy).workflow, {})
    assert (result.state, "skipped 99 of 100" in warning) == ("passed", True)


@pytest.mark.parametrize(
    ("first", "expected"), [("success", ["evidence_missing"]), ("failure", [])]
)
def test_a_job_that_was_green_with_failed_tests_needs_evidence_on_its_next_try(first, expected):
    jobs = [build(), gpu("gfx94X"), gpu("gfx1151", first), gpu("gfx1151", attempt=2, start=100)]
    assert codes(verdict(jobs, evidence("gfx1151", **RED), attempt=2)) == expected


def test_failures_under_another_cells_python_hold_the_cell_that_left_no_evidence():
    policy = adding("channels.fanout", 'scope = "cell"')
    uploads = [manifest(), manifest(python="3.13"), evidence("gfx1151", **RED)]

    result = judge(
        terms(policy, "fanout", "fanout"), facts(fanned("3.12") + fanned("3.13"), uploads)
    )

    assert result.shipments == []


def test_unreadable_evidence_from_a_job_that_collects_it_blocks():
    bundle = Artifact(id=9, name="wheelgate-evidence-all", created_at=at(45), error="Two files.")

    [reason] = verdict([*green(), job("Collect", start=40)], bundle).reasons

    assert "a name that does not start with wheelgate-evidence" in reason.message


@pytest.mark.parametrize(("written", "expected"), [(1, ["evidence_foreign"]), (2, [])])
def test_an_evidence_file_of_an_earlier_attempt_proves_nothing(written, expected):
    jobs = [build(), gpu("gfx94X"), gpu("gfx1151", "failure"), gpu("gfx1151", attempt=2, start=100)]
    proof = evidence("gfx1151", 105, run_attempt=written)
    assert codes(verdict(jobs, proof, attempt=2)) == expected


def test_evidence_that_names_no_leg_is_told_which_axis_to_give():
    policy = adding("workflows.linux", "require_evidence = true", SHARDS)
    result = verdict(all_legs(policy), evidence("gfx94X"), policy=policy)
    assert "Give `wheelgate evidence` --axis shard=VALUE" in result.cells[0].reasons[0].message


@pytest.mark.parametrize(
    ("pattern", "values"),
    [
        ("Test {family}-{suite}", ["gpu", "multi-gpu"]),
        ("Test {family}_{suite}", ["distributed", "inductor_distributed"]),
        ("Test {suite}-{family}", ["slow", "slow-gradcheck"]),
        ("Test {family} {runner} {suite}", ["tests", "slow tests"]),
        ("Test {family} {suite} {runner}", ["slow", "slow tests"]),
    ],
)
def test_legs_whose_values_overlap_are_told_apart(pattern, values):
    policy = with_legs(pattern, f"{{ suite = {values} }}")
    assert verdict(all_legs(policy), policy=policy).state == "passed"


@pytest.mark.parametrize("suite", ["slow", "slow tests", "multi-gpu"])
@pytest.mark.parametrize("pattern", ["Test {family} {suite}", "Test {family}-{suite}"])
def test_a_further_leg_counts_whatever_its_value_holds(pattern, suite):
    policy = with_legs(pattern, '{ suite = ["unit"] }')
    further = leg_job(policy, "gfx94X", leg(suite=suite), "failure")

    [reason] = verdict([*all_legs(policy), further], policy=policy).cells[0].reasons

    assert (reason.code, reason.family) == ("test_failed", "gfx94X")


@pytest.mark.parametrize(
    ("pattern", "end"),
    [("Test {platform} {family}", "failure"), ("Test cu126 {family}", "success")],
)
def test_another_platforms_job_is_no_further_leg(pattern, end):
    policy = with_legs(pattern, "").replace("linux =", "cu126 =").replace('"linux"\n', '"cu126"\n')
    jobs = [
        build(),
        *(job(f"Test cu126 {f}", start=20, steps=STEPS) for f in ("gfx94X", "gfx1151")),
    ]

    result = judge(terms(policy), facts([*jobs, job("Test cu130 gfx94X", end, steps=STEPS)]))

    assert result.state == "passed"


@pytest.mark.parametrize(
    ("wanted", "version", "expected"),
    [
        ("2.13.0", "2.12.0", ["not_installed"]),
        ("2.1", "2.13.0", ["not_installed"]),
        ("2.13", "2.13.1+cu130", []),
        ("2.13.0", "2.13.0a0+git7", []),
        ("2.13.0", "2.13", []),
        ("nightly", "2.15.0.dev20260105", []),
    ],
)
def test_a_leg_that_is_named_after_a_projects_version_must_have_that(wanted, version, expected):
    policy = with_legs("Test {family}, numpy {numpy}", f'{{ numpy = ["{wanted}"] }}')
    found = installed(), installed(project="numpy", version=version)
    proof = evidence("gfx94X", axes={"numpy": wanted}, installed=found)

    assert codes(verdict(all_legs(policy), proof, policy=policy)) == expected
