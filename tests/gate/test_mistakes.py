"""Ordinary mistakes with a record's labels, and re-runs that could hide a failure."""

import pytest

from bot.gate.judge import judge
from bot.wheels.evidence import FailedTest
from tests.support.legs import SHARDS, all_legs, leg, with_legs
from tests.support.policies import POLICY, WITH_WINDOWS, adding
from tests.support.runs import (
    REF,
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
    of_job,
    recorded,
    terms,
    unnamed,
    unreadable,
)

RED = {"reports": (junit(tests=50, failed=37),)}
SUITE = "Distributed tests"
AGAIN = {"attempt": 2, "start": 100}


def verdict(jobs, *more, policy=POLICY, **fields):
    held = terms(policy)
    return judge(held, recorded(jobs, held, *more, **fields))


@pytest.mark.parametrize("policy", [POLICY, POLICY + '[[exclude]]\nfamilies = ["gfx906"]'])
@pytest.mark.parametrize("content", [RED, {}], ids=["red", "green"])
@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"python": "3.11"}, "py3.11"),
        ({"ref": "refs/heads/release/2.14"}, "refs/heads/"),
        ({"platform": "Linux"}, "Linux"),
        ({"family": "gfx942"}, "gfx942"),
        ({"axes": {"shard": "1"}}, "shard=1"),
    ],
)
def test_evidence_under_the_wrong_labels_blocks_and_is_named(mistake, named, content, policy):
    result = verdict(green(), evidence(**{"family": "gfx1151"} | content | mistake), policy=policy)

    assert (result.shipments, codes(result)[0]) == ([], "evidence_unmatched")
    assert named in result.cells[0].reasons[0].message


def test_evidence_that_names_no_leg_passes_none():
    result = verdict(all_legs(SHARDS), evidence("gfx94X"), policy=SHARDS, but=["gfx94X"])

    assert codes(result) == ["evidence_missing", "evidence_unmatched"]


def test_unreadable_evidence_from_a_job_that_collects_it_blocks():
    [reason] = verdict([*green(), job("Collect")], unreadable("wheelgate-evidence-all")).reasons

    assert "give it another name" in reason.message


@pytest.mark.parametrize(
    ("name", "end", "expected"),
    [
        (SUITE, "success", []),
        (SUITE, "skipped", ["evidence_unmatched"]),
        (SUITE, "failure", ["job_failed"]),
        (gpu("gfx1151").name, "success", ["evidence_unmatched"]),
    ],
)
@pytest.mark.parametrize(
    "upload",
    [lambda x: evidence("gfx942", **x), lambda x: manifest(python="3.11", **x)],
    ids=["evidence", "manifest"],
)
def test_a_mislabelled_record_blocks_until_its_own_job_passes(upload, name, end, expected):
    suite, held = job(SUITE), terms(cells=[("3.12", REF)])
    jobs = [*green(), suite, gpu("gfx1151", end, **AGAIN).replace(name=name)]

    assert codes(judge(held, recorded(jobs, held, upload(of_job(suite))))) == expected


@pytest.mark.parametrize("signed", [True, False])
def test_a_rerun_does_not_erase_failures_that_a_second_job_gave_the_same_labels(signed):
    suite = job(SUITE)
    jobs = [*green(), suite, gpu("gfx1151", **AGAIN)]
    red = evidence("gfx1151", **RED, **of_job(suite) if signed else {})

    assert codes(verdict(jobs, red)) == ["evidence_ambiguous"]


def test_a_rerun_keeps_a_second_jobs_failures_if_the_first_left_no_evidence():
    suite = job(SUITE)
    jobs = [*green()[:2], suite, gpu("gfx1151", "failure"), gpu("gfx1151", **AGAIN)]

    assert codes(verdict(jobs, evidence("gfx1151", **RED, **of_job(suite)))) == [
        "evidence_ambiguous"
    ]


def test_another_jobs_evidence_does_not_pass_a_leg():
    suite = job(SUITE)

    result = verdict([*green(), suite], evidence("gfx1151", **of_job(suite)), but=["gfx1151"])

    assert codes(result) == ["evidence_missing"]


@pytest.mark.parametrize("policy", [POLICY, unnamed()], ids=["patterns", "none"])
@pytest.mark.parametrize("first", [RED, {}], ids=["red", "green"])
def test_a_job_that_runs_again_needs_new_evidence(first, policy):
    jobs = [*green(), gpu("gfx1151", **AGAIN)]
    old, new = (
        evidence("gfx1151", **first, **of_job(jobs[2])),
        evidence("gfx1151", **of_job(jobs[3])),
    )

    def found(*proofs):
        return codes(judge(terms(policy), recorded(jobs, None, *proofs, but=["gfx1151"])))

    assert (found(old), found(old, new)) == (["evidence_missing"], [])


def test_failures_under_another_cells_python_hold_both_cells():
    held = terms(adding("channels.fanout", 'scope = "cell"'), "fanout", "fanout")
    run = recorded(fanned("3.12") + fanned("3.13"), held, but=["gfx1151"])
    proofs = [evidence("gfx1151"), evidence("gfx1151", **RED)]

    assert judge(held, facts(run.jobs, [*run.artifacts, *proofs])).shipping == []


@pytest.mark.parametrize("rule", ["", 'families = ["gfx1151"]'], ids=["cell", "family"])
def test_failures_labelled_with_an_excluded_cell_neither_block_nor_count_as_evidence(rule):
    held = terms(f'{POLICY}\n[[exclude]]\npython = ["3.13"]\n{rule}\n', "fanout", "fanout")
    jobs, red = fanned("3.12") + fanned("3.13")[:2], evidence("gfx1151", python="3.13", **RED)

    assert judge(held, recorded(jobs, held, red)).state == "passed"
    assert codes(judge(held, recorded(jobs, held, red, but=["gfx1151"]))) == ["evidence_missing"]


def test_evidence_for_another_workflows_platform_is_ignored():
    other = evidence("gfx1151", platform="windows", installed=(installed(sha256="b" * 64),), **RED)

    assert verdict(green(), other, policy=WITH_WINDOWS).state == "passed"


@pytest.mark.parametrize("end", ["cancelled", "skipped"])
def test_a_bypass_does_not_cover_evidence_beside_a_job_that_never_ran(end):
    jobs = [build(), gpu("gfx94X"), gpu("gfx1151"), gpu("gfx906", end, steps={})]

    assert verdict(jobs).state == "passed"
    assert verdict(jobs, evidence("gfx906", **RED)).state == "blocked"


@pytest.mark.parametrize(
    ("report", "expected"),
    [(junit(tests=100, skipped=60), ["too_many_skipped"]), (junit(tests=1), [])],
)
def test_if_one_leg_is_bypassed_only_max_skipped_applies_to_the_others(report, expected):
    limits = 'max_skipped = 0.5\nmin_tests = 15\nmust_install = ["torch"]'
    policy = adding("workflows.linux", limits, with_legs("{family} {n}", "{ n = [1, 2] }"))
    policy = adding("families.gfx1151", "bypass_tests_for_releases = true", policy)
    jobs = all_legs(policy, {("gfx1151", leg(n=2)): "skipped"})
    proof = evidence("gfx1151", axes={"n": "1"}, reports=(report,))

    assert codes(verdict(jobs, proof, policy=policy, but=["gfx1151"])) == expected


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
def test_a_leg_named_after_a_package_version_must_install_that_version(wanted, version, expected):
    policy = with_legs("Test {family}, numpy {numpy}", f'{{ numpy = ["{wanted}"] }}')
    found = installed(), installed(project="numpy", version=version)
    proof = evidence("gfx94X", axes={"numpy": wanted}, installed=found)

    assert codes(verdict(all_legs(policy), proof, policy=policy, but=["gfx94X"])) == expected


def test_failing_evidence_still_blocks_if_its_jobs_rerun_leaves_none():
    first, second = job(SUITE, start=20), job(SUITE, **AGAIN)
    test, again = gpu("gfx1151", "failure"), gpu("gfx1151", **AGAIN)
    red, sound = evidence("gfx1151", **RED, **of_job(first)), evidence("gfx1151", **of_job(again))
    built, other = build(), gpu("gfx94X")
    rest = [manifest(**of_job(built)), evidence("gfx94X", **of_job(other))]
    jobs = [built, other, first, test, second, again]
    result = judge(terms(unnamed()), facts(jobs, [*rest, red, sound], attempt=2))
    assert codes(result) == ["evidence_ambiguous"]


def test_a_build_whose_tests_fail_before_staging_names_those_tests():
    failed, failures = job("wheels", "failure"), (FailedTest(name="test_gemm", message="no"),)
    red = evidence("gfx1151", **RED, failures=failures, **of_job(failed))
    [cell] = judge(terms(unnamed(), cells=[("3.12", REF)]), facts([failed], [red])).cells
    assert "these tests failed: test_gemm." in cell.reasons[0].message
