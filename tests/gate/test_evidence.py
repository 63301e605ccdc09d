import pytest

from bot.gate.facts import Artifact
from bot.gate.judge import judge
from bot.releases.caveats import caveats
from bot.releases.model import LastRelease
from bot.wheels.evidence import FailedTest
from bot.wheels.manifest import StagedFile
from tests.support.legs import PYTHONS, SHARDS, all_legs
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import (
    REF,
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

OWN, SHARED, OTHER = (f"amd-torch-device-{name}" for name in ("gfx1151", "gfx115x", "gfx942"))
AUDIO_OWN = "amd-torch-device-audio-gfx1151"
EXTRAS = {
    "torch": {"device-gfx1151": (OWN, SHARED), "device-gfx942": (OTHER,)},
    "torchaudio": {"device-gfx1151": (AUDIO_OWN,)},
}


def name_of(project):
    return f"{project.replace('-', '_')}-2.14.0-cp312-cp312-linux_x86_64.whl"


def staged(*, old=False):
    """A build of split wheels. An old manifest has neither extras nor digests."""

    def file(project):
        new = {"extras": EXTRAS.get(project, {}), "content_sha256": f"files of {project}"}
        return StagedFile(
            name=name_of(project), size=1, sha256="a" * 64, etag="e", **{} if old else new
        )

    return manifest(files=tuple(map(file, ("torch", "torchaudio", OWN, SHARED, OTHER, AUDIO_OWN))))


def by_pip(*projects):
    return tuple(installed(project=each, filename=name_of(each)) for each in projects)


def by_environment(*projects):
    fields = {"filename": "", "url": "", "sha256": None}
    return tuple(installed(project=p, content_sha256=f"files of {p}", **fields) for p in projects)


def verdict(policy=POLICY, *, old=False, more=(), **gfx1151):
    gfx1151.setdefault("installed", by_pip("torch", OWN, SHARED))
    proofs = [evidence("gfx94X", installed=by_pip("torch", OTHER)), evidence("gfx1151", **gfx1151)]
    return judge(terms(policy), facts(green(), [staged(old=old), *proofs, *more]))


def limited(line, policy=POLICY):
    return adding("workflows.linux", line, policy)


def warnings(result, policy=POLICY, releases=None):
    return " ".join(caveats(result, result.cells, terms(policy).workflow, releases or {}))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"reports": (junit(tests=400, failed=37),)}, "tests_failed"),
        ({"reports": (junit(tests=0),)}, "no_tests"),
        ({"reports": ()}, "no_tests"),
        ({"installed": (*by_pip(OWN, SHARED), installed(sha256="b" * 64))}, "wrong_wheel"),
        ({"run_id": 8}, "evidence_foreign"),
    ],
)
def test_evidence_counts_although_it_is_not_required(change, code):
    assert (codes(verdict()), codes(verdict(**change))) == ([], [code])


def test_unreadable_evidence_blocks_although_it_is_not_required():
    broken = Artifact(id=0, name="wheelgate-evidence-x", created_at=at(25), error="Bad.")

    assert codes(judge(terms(), facts(green(), [manifest(), broken]))) == ["evidence_unreadable"]


def test_failed_tests_block_in_a_channel_that_stages_nothing():
    policy = changed('release = "s3://wheels/nightly/"', "")
    failing = evidence("gfx1151", reports=(junit(failed=1),))

    assert codes(judge(terms(policy), facts(green(), [failing]))) == ["tests_failed"]


@pytest.mark.parametrize(
    "mistake",
    [
        {"python": "3.11"},
        {"ref": "refs/heads/release/2.14"},
        {"platform": "Linux"},
        {"family": "gfx115X"},
        {"axes": {"shard": "1"}},
        {"minute": 35},
    ],
)
def test_evidence_under_the_wrong_labels_blocks_and_is_named(mistake):
    failing = evidence(**{"family": "gfx1151", "reports": (junit(failed=37),)} | mistake)

    result = judge(terms(), facts(green(), [manifest(), failing]))

    assert (result.shipments, codes(result)) == ([], ["evidence_unmatched"])
    assert "with 37 failed tests" in result.cells[0].reasons[0].message


def test_evidence_of_an_earlier_try_no_longer_counts():
    jobs = [*green()[:2], gpu("gfx1151", "failure"), gpu("gfx1151", attempt=2, start=40)]
    earlier = [evidence("gfx1151", minute, reports=(junit(failed=1),)) for minute in (25, 31)]

    assert judge(terms(), facts(jobs, [manifest(), *earlier], attempt=2)).state == "passed"


@pytest.mark.parametrize("how", [by_pip, by_environment])
@pytest.mark.parametrize(
    ("projects", "lacking"),
    [
        (("torch", OTHER), OWN),
        (("torch",), OWN),
        (("torch", OWN), SHARED),
        (("torch", SHARED), OWN),
    ],
)
def test_a_target_needs_every_wheel_of_one_of_its_own_devices(how, projects, lacking):
    result = verdict(installed=how(*projects))

    assert codes(result) == ["device_not_installed"]
    assert name_of(lacking) in result.cells[0].reasons[0].message
    assert verdict(installed=how("torch", OWN, SHARED)).state == "passed"


def test_any_one_of_a_familys_devices_will_do():
    policy = changed('devices = ["gfx1151"]', 'devices = ["gfx1151", "gfx942"]')

    assert verdict(policy, installed=by_pip("torch", OTHER)).state == "passed"
    assert codes(verdict(policy, installed=by_pip("torch", OWN))) == ["device_not_installed"]


@pytest.mark.parametrize(
    ("policy", "old"),
    [
        (POLICY, True),
        (POLICY.replace('device_extra = "device-{device}"', ""), False),
        (changed('devices = ["gfx1151"]', ""), False),
        (changed('devices = ["gfx1151"]', 'devices = ["gfx1150"]'), False),
    ],
)
def test_where_extras_do_not_tell_the_wheels_names_do(policy, old):
    wrong = verdict(policy, old=old, installed=by_pip("torch", OTHER))

    assert (codes(verdict(policy, old=old)), codes(wrong)) == ([], ["device_not_installed"])


def test_an_environment_proves_nothing_if_a_file_differs_or_the_manifest_has_no_digests():
    host, *devices = by_environment("torch", OWN, SHARED)

    assert codes(verdict(installed=(host.replace(content_sha256="x"), *devices))) == ["wrong_wheel"]
    assert codes(verdict(installed=(host.replace(content_sha256=None), *devices))) == [
        "wrong_wheel"
    ]
    assert codes(verdict(installed=(host, *devices), old=True)) == ["unproven"]


def test_a_package_that_no_test_installed_ships_with_a_warning_unless_it_must_be():
    strict = limited('must_install = ["torchaudio"]')
    with_audio = by_pip("torch", OWN, SHARED, "torchaudio")

    assert (verdict().state, "No test installed torchaudio" in warnings(verdict())) == (
        "passed",
        True,
    )
    assert warnings(verdict(installed=with_audio)) == ""
    assert codes(verdict(strict)) == ["not_installed"]
    assert outcomes(verdict(strict, installed=(*with_audio, *by_pip(AUDIO_OWN)))) == {
        "gfx94X": "failed",
        "gfx1151": "passed",
        "gfx906": "bypassed",
    }
    assert "device_not_installed" in codes(verdict(strict, installed=with_audio))


@pytest.mark.parametrize("line", ['must_install = ["torch"]', "min_tests = 1", "max_skipped = 1"])
def test_a_limit_on_evidence_needs_evidence(line):
    result = judge(terms(limited(line)), facts(green(), [manifest()]))

    assert codes(result) == ["evidence_missing"]


@pytest.mark.parametrize(
    ("interpreters", "expected"),
    [
        (("3.11",), ["wrong_python"]),
        (("3.12", "3.13"), ["wrong_python"]),
        (("3.12",), []),
        ((), []),
    ],
)
def test_the_install_must_be_for_the_cells_python(interpreters, expected):
    assert codes(verdict(interpreters=interpreters)) == expected


def of_legs(policy, change):
    """A verdict in which `change` gives each of gfx94X's legs its evidence."""
    proofs = [
        evidence(family, axes=dict(key), **change(dict(key)) if family == "gfx94X" else {})
        for family in ("gfx94X", "gfx1151")
        for key in terms(policy).legs(family)
    ]
    return judge(terms(policy), facts(all_legs(policy), [manifest(), *proofs]))


def test_a_leg_runs_on_its_own_python():
    own = of_legs(PYTHONS, lambda axes: {"interpreters": (axes["test_python"].rstrip("t"),)})
    cells = of_legs(PYTHONS, lambda _: {"interpreters": ("3.12",)})

    assert (own.state, codes(cells)) == ("passed", ["wrong_python"])


def test_each_leg_has_its_own_evidence_and_their_tests_add_up():
    def failing(axes):
        return {"reports": (junit(failed=axes["shard"] == "4"),)}

    [reason] = of_legs(SHARDS, failing).cells[0].reasons

    assert (reason.code, reason.message.endswith("legs: shard=4.")) == ("tests_failed", True)
    assert of_legs(limited("min_tests = 60", SHARDS), lambda _: {}).state == "passed"
    assert codes(of_legs(limited("min_tests = 61", SHARDS), lambda _: {})) == ["too_few_tests"]


@pytest.mark.parametrize(("tests", "skipped"), [(20, 19), (10, 9), (40_000, 39_000)])
def test_a_suite_skipped_for_want_of_a_gpu_blocks_under_a_limit_and_warns_without(tests, skipped):
    reports = (junit(tests=tests, skipped=skipped),)
    fewest = limited(f"min_tests = {tests - skipped + 1}")

    assert "too_few_tests" in codes(verdict(fewest, reports=reports))
    assert codes(verdict(limited("max_skipped = 0.5"), reports=reports)) == ["too_many_skipped"]
    assert verdict(reports=reports).state == "passed"
    assert f"gfx1151 skipped {skipped:,} of {tests:,} tests" in warnings(verdict(reports=reports))


@pytest.mark.parametrize(("before", "warns"), [(20, True), (4000, True), (19, False)])
def test_half_as_many_tests_as_at_the_last_release_is_warned_of(before, warns):
    result = verdict()
    place = {"repository": "a/b", "channel": "c", "workflow": "w", "ref": REF, "python": "3.12"}
    last = LastRelease(**place, run_id=1, at=at(0), tests={"gfx1151": before})

    shown = warnings(result, releases={result.cells[0].cell: last})

    assert (f"gfx1151 ran 10 tests, against {before:,}" in shown) == warns


def test_a_flake_that_passed_within_its_job_passes_and_is_shown():
    result = verdict(flaky_tests=1, flaky=(FailedTest(name="test_conv", message="Close."),))

    assert (result.state, "within the job: test_conv." in warnings(result)) == ("passed", True)


@pytest.mark.parametrize("copies", [[manifest()], [evidence("gfx94X")], [manifest(7)] * 2])
def test_artifacts_with_the_same_content_count_once(copies):
    result = judge(terms(), facts(green(), [manifest(), evidence("gfx94X"), *copies]))

    assert (result.state, len(result.cells[0].manifests)) == ("passed", 1)


def on_enterprise(jobs, artifacts, minute=30, **fields):
    times = {"read_at": at(minute), "ended_at": at(30), "late_artifacts": True}
    return judge(terms(), facts(jobs, artifacts, **times | fields))


def test_artifacts_dated_at_the_runs_end_are_tied_by_their_attempt_on_enterprise_server():
    first = [manifest(30), evidence("gfx1151", 30, reports=(junit(failed=1),))]
    retried = [*green(), gpu("gfx1151", attempt=2, start=40)]
    rebuilt = [*green(), build(attempt=2, start=40)]
    rebuilt += [gpu(family, attempt=2, start=60) for family in ("gfx94X", "gfx1151")]

    assert on_enterprise(green(), first[:1]).state == "passed"
    assert codes(on_enterprise(green(), first)) == ["tests_failed"]
    second = [*first, evidence("gfx1151", 50, run_attempt=2)]
    assert on_enterprise(retried, second, 99, attempt=2).state == "passed"
    assert codes(on_enterprise(rebuilt, first[:1], 99, attempt=2)) == ["manifest_missing"]
    assert codes(judge(terms(), facts(green(), first[:1]))) == ["manifest_missing"]


def test_on_enterprise_server_an_artifact_counts_however_late_it_is_dated():
    jobs = [*green()[:2], gpu("gfx1151", "failure"), gpu("gfx1151", attempt=2, start=31)]
    assert on_enterprise(jobs, [manifest(32)], 99, attempt=2).state == "passed"


def test_on_enterprise_server_required_evidence_is_waited_for_after_the_manifest():
    times = {"read_at": at(31), "ended_at": at(30), "late_artifacts": True}
    result = judge(terms(limited("require_evidence = true")), facts(green(), [manifest()], **times))
    assert codes(result) == ["unsettled"]


def test_on_enterprise_server_an_artifact_is_waited_for_until_the_run_has_ended():
    assert codes(on_enterprise(green(), [], finished=False)) == ["artifact_pending"]
    assert codes(on_enterprise(green(), [], 31)) == ["unsettled"]
    assert codes(on_enterprise(green(), [], 41)) == ["manifest_missing"]
