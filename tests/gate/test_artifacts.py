"""The gate's rules on manifests."""

import pytest

from bot.gate.judge import judge
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import (
    build,
    codes,
    evidence,
    facts,
    gpu,
    green,
    junit,
    manifest,
    outcomes,
    records,
    terms,
    unreadable,
)

FEWER = adding("channels.nightly", "allow_fewer_families = true")


def verdict(staged, policy=POLICY, jobs=None):
    """The verdict on a run with these artifacts, and with evidence of each green test."""
    jobs = jobs or green()
    proofs = [each for each in records(jobs, terms(policy)) if each.evidence]
    return judge(terms(policy), facts(jobs, [*staged, *proofs]))


def test_a_passed_cell_carries_its_manifest():
    staged = manifest()

    assert [cell.manifests for [cell] in verdict([staged]).shipments] == [[staged.manifest]]


@pytest.mark.parametrize(
    ("artifacts", "code"),
    [
        ([], "manifest_missing"),
        ([manifest(), manifest(platform="windows")], "evidence_unmatched"),
        ([manifest(), manifest(commit="b" * 40)], "manifest_ambiguous"),
        ([manifest(run_id=8)], "manifest_foreign"),
        ([manifest(repository="other/wheels")], "manifest_foreign"),
        ([manifest(location="s3://wheels/staging/acme/wheels/77/a/")], "manifest_foreign"),
        ([manifest(location="s3://wheels/staging/acme/wheels/7/../8/")], "manifest_foreign"),
        ([manifest(location="s3://other/staging/acme/wheels/7/a/")], "manifest_foreign"),
        ([manifest(), unreadable("wheelgate-manifest")], "manifest_unreadable"),
    ],
)
def test_a_cell_has_exactly_one_manifest_of_its_own(artifacts, code):
    result = verdict(artifacts)

    assert (result.state, set(codes(result)) - {"unproven"}) == ("blocked", {code})


def test_the_manifest_is_that_of_the_latest_build():
    tests = [gpu(family, attempt=2, start=80) for family in ("gfx94X", "gfx1151")]
    jobs = [*green(), build(attempt=2, start=60), *tests]
    newer = manifest(run_attempt=2, commit="b" * 40)

    assert verdict([newer, manifest()], jobs=jobs).cells[0].manifests == [newer.manifest]
    assert "manifest_missing" in codes(verdict([manifest()], jobs=jobs))


def test_a_further_family_in_the_manifest_becomes_a_target():
    result = verdict([manifest(families=("gfx94X", "gfx1151", "gfx906", "gfx999"))])

    assert (result.state, outcomes(result)["gfx999"]) == ("blocked", "untested")


def test_a_family_that_the_manifest_lacks_blocks_unless_allowed():
    fewer, jobs = [manifest(families=("gfx94X",))], green()[:2]
    allowed = verdict(fewer, FEWER, jobs)

    assert codes(verdict(fewer, jobs=jobs)) == ["family_not_built"]
    assert (allowed.state, outcomes(allowed)) == ("passed", {"gfx94X": "passed"})


def test_a_manifest_cannot_leave_out_a_family_whose_test_failed():
    fewer, red = manifest(families=("gfx94X",)), evidence("gfx1151", reports=(junit(failed=1),))

    assert codes(verdict([fewer], FEWER, [*green()[:2], gpu("gfx1151", "failure")])) == [
        "test_failed"
    ]
    assert codes(verdict([fewer, red], FEWER, green()[:2])) == ["step_missing", "tests_failed"]


def test_with_a_build_per_family_each_has_its_own_manifest():
    policy = changed('torch {ref}"', 'torch {ref} | {family}"')
    families = ("gfx94X", "gfx1151", "gfx906")
    builds = [build().replace(name=f"{build().name} | {family}") for family in families]
    manifests = [manifest(families=(family,)) for family in families]

    whole = verdict(manifests, policy, [*builds, *green()[1:]])
    short = verdict(manifests[:2], policy, [*builds[:2], *green()[1:]])

    assert (whole.state, len(whole.cells[0].manifests)) == ("passed", 3)
    assert (short.state, codes(short)) == ("blocked", ["build_missing"])
