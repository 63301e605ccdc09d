"""The gate's rules on manifests and evidence."""

import pytest

from bot.gate.facts import Artifact
from bot.gate.judge import judge
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import (
    at,
    build,
    codes,
    evidence,
    facts,
    gpu,
    green,
    installed,
    junit,
    manifest,
    outcomes,
    terms,
)

PROVEN = adding("workflows.linux", "require_evidence = true")


def verdict(artifacts, policy=POLICY, jobs=None, **fields):
    return judge(terms(policy), facts(jobs or green(), artifacts, **fields))


def test_a_passed_cell_carries_its_manifest():
    staged = manifest()
    result = verdict([staged, manifest(python="3.13"), manifest(platform="windows")])

    assert (result.state, result.cells[0].manifests) == ("passed", [staged.manifest])


@pytest.mark.parametrize(
    ("artifacts", "code"),
    [
        ([], "manifest_missing"),
        ([manifest(minute=25)], "manifest_missing"),
        ([manifest(), manifest(commit="b" * 40)], "manifest_ambiguous"),
        ([manifest(run_id=8)], "manifest_foreign"),
        ([manifest(repository="other/wheels")], "manifest_foreign"),
        ([manifest(location="s3://wheels/staging/acme/wheels/77/a/")], "manifest_foreign"),
        ([manifest(location="s3://wheels/staging/acme/wheels/7/../8/")], "manifest_foreign"),
        ([manifest(location="s3://other/staging/acme/wheels/7/a/")], "manifest_foreign"),
        (
            [manifest(), Artifact(id=0, name="wheelgate-manifest", created_at=at(6), error="Bad.")],
            "manifest_unreadable",
        ),
    ],
)
def test_a_cell_has_exactly_one_manifest_of_its_own(artifacts, code):
    result = verdict(artifacts)

    assert (result.state, codes(result)) == ("blocked", [code])


def test_the_manifest_is_that_of_the_latest_build_by_time():
    again = [each.replace(run_attempt=2) for each in (build(start=60), gpu("gfx94X", start=80))]
    jobs = [*green(), *again, gpu("gfx1151", attempt=2, start=80)]
    newer = manifest(minute=65, commit="b" * 40)

    assert verdict([manifest(run_attempt=2), newer], jobs=jobs).cells[0].manifests == [
        newer.manifest
    ]
    assert codes(verdict([manifest(run_attempt=2)], jobs=jobs)) == ["manifest_missing"]


def test_a_further_family_in_the_manifest_becomes_a_target():
    result = verdict([manifest(families=("gfx94X", "gfx1151", "gfx906", "gfx999"))])

    assert (result.state, outcomes(result)["gfx999"]) == ("blocked", "untested")


def test_a_family_that_the_manifest_lacks_blocks_unless_allowed():
    fewer, jobs = [manifest(families=("gfx94X",))], green()[:2]
    allowed = verdict(fewer, adding("channels.nightly", "allow_fewer_families = true"), jobs)

    assert codes(verdict(fewer, jobs=jobs)) == ["family_not_built"]
    assert (allowed.state, outcomes(allowed)) == ("passed", {"gfx94X": "passed"})


def test_a_manifest_cannot_leave_out_a_family_whose_test_failed():
    policy = adding("channels.nightly", "allow_fewer_families = true")
    jobs = [*green()[:2], gpu("gfx1151", "failure")]

    assert codes(verdict([manifest(families=("gfx94X",))], policy, jobs)) == ["test_failed"]


def test_a_manifest_that_is_yet_to_be_read_is_waited_for():
    jobs = green()

    assert verdict([], jobs=jobs, finished=False, unread={jobs[0].id}).state == "pending"


def test_evidence_of_the_staged_hashes_passes():
    other = installed(project="numpy", filename="numpy-2.0-py3-none-any.whl", sha256=None)
    proofs = [evidence("gfx94X"), evidence("gfx1151", installed=(installed(), other))]
    result = verdict([manifest(), *proofs], PROVEN)

    assert (result.state, result.cells[0].targets[0].tests) == ("passed", 10)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"installed": (installed(sha256="b" * 64),)}, "wrong_wheel"),
        ({"installed": (installed(sha256=None),)}, "wrong_wheel"),
        ({"installed": (installed(filename="torch-2.13.0-py3-none-any.whl"),)}, "wrong_wheel"),
        ({"installed": ()}, "not_installed"),
        ({"reports": ()}, "no_tests"),
        ({"reports": (junit(tests=0),)}, "no_tests"),
        ({"reports": (junit(skipped=10),)}, "no_tests"),
        ({"reports": (junit(), junit(failed=1))}, "tests_failed"),
        ({"run_id": 8}, "evidence_foreign"),
        ({"minute": 5}, "evidence_missing"),
    ],
)
def test_evidence_that_proves_nothing_blocks(change, code):
    result = verdict([manifest(), evidence("gfx94X"), evidence("gfx1151", **change)], PROVEN)

    assert (result.state, codes(result), outcomes(result)["gfx1151"]) == (
        "blocked",
        [code],
        "failed",
    )


def test_required_evidence_blocks_a_bare_job_list():
    assert verdict(None, PROVEN).state == "blocked"


def test_with_a_build_per_family_each_has_its_own_manifest():
    policy = changed('torch {ref}"', 'torch {ref} | {family}"')
    families = ("gfx94X", "gfx1151", "gfx906")
    builds = [build().replace(name=f"{build().name} | {family}") for family in families]
    manifests = [manifest(families=(family,)) for family in families]

    whole = verdict(manifests, policy, [*builds, *green()[1:]])
    short = verdict(manifests[:2], policy, [*builds[:2], *green()[1:]])

    assert (whole.state, len(whole.cells[0].manifests)) == ("passed", 3)
    assert (short.state, codes(short)) == ("blocked", ["build_missing"])
