"""Evidence whose uploader is in doubt, and failures that a re-run must not erase."""

import pytest

from bot.gate.facts import Ending, EndingKind
from bot.gate.judge import judge
from tests.support.legs import all_legs, leg, leg_job, with_legs
from tests.support.policies import POLICY, WITH_WINDOWS, adding
from tests.support.runs import (
    STEPS,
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
FAILED_STEP = STEPS | {"Run PyTorch tests": "failure"}
FAILED_UPLOAD = STEPS | {"Run actions/upload-artifact@v4": "failure"}
SUITE = "Distributed tests"
UNMATCHED = ["evidence_unmatched"]
FLAWS = [
    ({"reports": (), "missing_reports": ("ops.xml",)}, "no_tests"),
    ({"missing_reports": ("full.xml",)}, "report_missing"),
    ({"installed": (installed(sha256="b" * 64),)}, "wrong_wheel"),
    (RED, "tests_failed"),
]
SHARED_UPLOADS = [
    pytest.param(gpu("gfx1151"), [evidence("gfx1151")], id="it has its own"),
    pytest.param(gpu("gfx1151", "failure", steps=FAILED_UPLOAD), [], id="its name was taken"),
    pytest.param(gpu("gfx1151", "failure", steps=dict.fromkeys(STEPS)), [], id="lost runner"),
    pytest.param(
        gpu("gfx1151", "failure", steps=FAILED_STEP, ending=Ending(kind=EndingKind.SHUT_DOWN)),
        [],
        id="shut down",
    ),
    pytest.param(
        gpu("gfx1151", "failure", steps={"Install": "failure"} | dict.fromkeys(STEPS, "skipped")),
        [],
        id="failed before its tests",
    ),
]


def verdict(jobs, *artifacts, policy=POLICY, **fields):
    attempt = max(each.run_attempt for each in jobs)
    return judge(terms(policy), facts(jobs, [manifest(), *artifacts], attempt=attempt, **fields))


def after_rerun(first, uploads, *others, **fields):
    """gfx1151 is green in attempt 2. Failures were uploaded in its name during attempt 1."""
    jobs = [build(), gpu("gfx94X"), first, gpu("gfx1151", attempt=2, start=100), *others]
    uploads = [evidence("gfx94X"), *uploads]
    proofs = [evidence("gfx1151", 26, **RED), evidence("gfx1151", 105, run_attempt=2)]
    return verdict(jobs, *uploads, *proofs, **fields)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("rival", [SUITE, gpu("gfx942").name])
@pytest.mark.parametrize(("first", "uploads"), SHARED_UPLOADS)
def test_failures_that_a_parallel_job_may_have_uploaded_outlast_a_rerun(
    first, uploads, rival, late
):
    result = after_rerun(first, uploads, job(rival, start=20), late_artifacts=late)

    assert codes(result) == UNMATCHED
    assert f"may be from job '{rival}'" in result.cells[0].reasons[0].message


@pytest.mark.parametrize(("first", "uploads"), SHARED_UPLOADS)
def test_without_such_a_job_at_the_upload_a_rerun_ends_them(first, uploads):
    assert after_rerun(first, uploads, job(SUITE, start=40)).state == "passed"


@pytest.mark.parametrize("first", [gpu("gfx1151"), gpu("gfx1151", "failure", steps=FAILED_STEP)])
def test_the_one_evidence_of_a_job_that_ran_its_tests_is_its_own(first):
    assert after_rerun(first, [], job(SUITE, start=20)).state == "passed"


@pytest.mark.parametrize(
    ("end", "expected"),
    [("success", []), ("skipped", UNMATCHED), ("cancelled", UNMATCHED), ("in_progress", UNMATCHED)],
)
def test_they_stand_until_the_parallel_job_gives_a_new_result(end, expected):
    others = job(SUITE, start=20), job(SUITE, end, attempt=2, start=100)
    assert codes(after_rerun(gpu("gfx1151"), [evidence("gfx1151")], *others)) == expected


@pytest.mark.parametrize(("flaw", "code"), FLAWS)
@pytest.mark.parametrize("family", ["gfx1151", "gfx942"])
def test_flawed_evidence_of_a_green_job_stands_until_that_job_leaves_new(family, flaw, code):
    jobs, flawed = [*green(), gpu("gfx942")], evidence(family, **flaw)
    again = [*jobs, gpu(family, attempt=2, start=100)]

    assert codes(verdict(jobs, flawed)) == [code]
    assert codes(verdict(again, flawed)) == ["evidence_missing"]
    assert codes(verdict(again, flawed, evidence(family, 105, run_attempt=2))) == []


def test_sound_evidence_of_an_earlier_build_asks_for_none():
    again = [
        build(attempt=2, start=60),
        *(gpu(f, attempt=2, start=80) for f in ("gfx94X", "gfx1151")),
    ]
    files = [manifest().manifest.files[0].replace(sha256="b" * 64)]
    rebuilt = manifest(65, run_attempt=2, files=tuple(files))

    assert verdict([*green(), *again], rebuilt, evidence("gfx1151")).state == "passed"


@pytest.mark.parametrize(
    ("uploader", "expected"), [("default", []), ("more", ["evidence_missing"])]
)
def test_a_further_leg_answers_only_for_failures_that_no_other_job_explains(uploader, expected):
    policy = with_legs("Test {family} / {config}", '{ config = ["default"] }')
    again = {"attempt": 2, "start": 100}
    jobs = [*all_legs(policy), leg_job(policy, "gfx1151", leg(config="more"))]
    jobs += [leg_job(policy, "gfx1151", leg(config=each), **again) for each in ("default", "more")]
    old = evidence("gfx1151", axes={"config": uploader}, **RED)
    new = evidence("gfx1151", 105, axes={"config": "default"}, run_attempt=2)

    assert codes(verdict(jobs, old, new, policy=policy)) == expected


@pytest.mark.parametrize("rule", ["", 'families = ["gfx1151"]'], ids=["cell", "family"])
@pytest.mark.parametrize(
    ("runs", "uploads", "ships"),
    [
        pytest.param(True, [RED], True, id="of its own job"),
        pytest.param(False, [RED], False, id="of no such job"),
        pytest.param(True, [RED, {}], False, id="beside that job's own"),
        pytest.param(False, [{}], True, id="without a failure"),
    ],
)
def test_failures_under_excluded_labels_are_dropped_only_as_that_jobs_own(
    rule, runs, uploads, ships
):
    policy = f'{POLICY}\n[[exclude]]\npython = ["3.13"]\n{rule}\n'
    jobs = fanned("3.12") + fanned("3.13")[: 3 if runs else 2]
    staged = [manifest(), manifest(python="3.13", families=("gfx94X", "gfx906"))]
    proofs = [evidence("gfx1151", python="3.13", **each) for each in uploads]

    result = judge(terms(policy, "fanout", "fanout"), facts(jobs, [*staged, *proofs]))

    assert bool(result.shipments) == ships


@pytest.mark.parametrize(
    ("running", "uploads", "expected"),
    [
        (None, [{}], UNMATCHED),
        ("gfx1151", [{}], []),
        ("gfx1151", [RED], UNMATCHED),
        ("gfx94X", [RED], []),
        ("gfx94X", [RED, {}], UNMATCHED),
    ],
)
def test_evidence_of_another_platform_is_left_alone_only_if_its_test_was_running(
    running, uploads, expected
):
    others = [job(f"Win test {running}", start=20)] if running else []
    proofs = [evidence("gfx94X", platform="windows", **each) for each in uploads]

    assert codes(verdict(green() + others, *proofs, policy=WITH_WINDOWS)) == expected


@pytest.mark.parametrize(
    ("proof", "expected"),
    [
        ({"reports": (junit(tests=100, skipped=99),)}, ["too_many_skipped"]),
        ({"reports": (junit(tests=1),)}, []),
    ],
)
def test_beside_a_bypassed_leg_the_others_are_held_to_max_skipped_alone(proof, expected):
    limits = 'max_skipped = 0.5\nmin_tests = 15\nmust_install = ["torch"]'
    policy = adding("workflows.linux", limits, with_legs("{family} {n}", "{ n = [1, 2] }"))
    policy = adding("families.gfx1151", "bypass_tests_for_releases = true", policy)
    jobs = all_legs(policy, {("gfx1151", leg(n=2)): "skipped"})
    proofs = [evidence("gfx94X", axes={"n": n}) for n in "12"]
    proofs.append(evidence("gfx1151", axes={"n": "1"}, **proof))

    assert codes(verdict(jobs, *proofs, policy=policy)) == expected


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("end", ["cancelled", "skipped"])
@pytest.mark.parametrize("family", ["gfx906", "gfx942"])
def test_a_job_that_never_ran_answers_for_no_evidence(family, end, late):
    jobs = [*green(), gpu(family, end, steps={}), job(SUITE, start=20)]
    assert codes(verdict(jobs, evidence(family, **RED), late_artifacts=late)) == UNMATCHED


@pytest.mark.parametrize("other", [("gfx94X", "2"), ("gfx1151", "1")], ids=["--axis", "--family"])
@pytest.mark.parametrize(
    ("steps", "uploads", "expected"),
    [
        pytest.param(FAILED_UPLOAD, 0, ["evidence_missing"], id="the name was taken"),
        pytest.param(FAILED_STEP | {"Upload": "failure"}, 0, ["evidence_missing"], id="both red"),
        pytest.param(FAILED_STEP, 1, ["evidence_missing"], id="two artifacts"),
        pytest.param(FAILED_STEP, 0, [], id="its own failures"),
        pytest.param({"Upload, Run PyTorch tests": "failure"}, 0, [], id="in a test step"),
    ],
)
def test_a_rerun_does_not_erase_failures_that_a_green_leg_uploaded_under_fixed_labels(
    other, steps, uploads, expected
):
    policy, first = with_legs("Test {family} {n}", "{ n = [1, 2] }"), {"n": "1"}
    jobs = all_legs(policy, {("gfx94X", leg(n=1)): None})
    jobs.append(leg_job(policy, "gfx94X", leg(n=1), "failure", steps=steps))
    jobs.append(leg_job(policy, "gfx94X", leg(n=1), attempt=2, start=100))
    rest = {("gfx94X", "2"), ("gfx1151", "1"), ("gfx1151", "2")} - {other}
    proofs = [evidence(family, axes={"n": n}) for family, n in rest]
    proofs += [evidence("gfx94X", axes=first, **each) for each in [RED, *[{}] * uploads]]
    proofs.append(evidence("gfx94X", 105, axes=first, run_attempt=2))

    assert codes(verdict(jobs, *proofs, policy=policy)) == expected
