import pytest

from bot.gate.judge import judge
from bot.releases.caveats import caveats
from bot.wheels.evidence import FailedTest
from bot.wheels.manifest import StagedFile
from tests.support.legs import PYTHONS, SHARDS, all_legs
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import (
    at,
    codes,
    evidence,
    facts,
    green,
    installed,
    junit,
    manifest,
    outcomes,
    recorded,
    terms,
)

OWN, SHARED, OTHER = (f"amd-torch-device-{name}" for name in ("gfx1151", "gfx115x", "gfx942"))
AUDIO_OWN = "amd-torch-device-audio-gfx1151"
EXTRAS = {
    "torch": {"device-gfx1151": (OWN, SHARED), "device-gfx942": (OTHER,)},
    "torchaudio": {"device-gfx1151": (AUDIO_OWN,)},
}
NO_RELEASE = changed('release = "s3://wheels/nightly/"', "")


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


def warnings(result, policy=POLICY):
    return " ".join(caveats(result, result.cells, terms(policy).workflow))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"reports": (junit(tests=400, failed=37),)}, "tests_failed"),
        ({"reports": (junit(tests=0),)}, "no_tests"),
        ({"reports": (junit(), junit(failed=1))}, "tests_failed"),
        ({"reports": (junit(skipped=10),)}, "no_tests"),
        ({"reports": ()}, "no_tests"),
        ({"installed": ()}, "not_installed"),
        ({"installed": (*by_pip(OWN, SHARED), installed(sha256=None))}, "wrong_wheel"),
        ({"installed": (*by_pip(OWN, SHARED), installed(filename=name_of("a")))}, "wrong_wheel"),
        ({"installed": (*by_pip(OWN, SHARED), installed(sha256="b" * 64))}, "wrong_wheel"),
        ({"run_id": 8}, "evidence_foreign"),
    ],
)
def test_failed_empty_or_mismatched_evidence_blocks(change, code):
    assert (codes(verdict()), codes(verdict(**change))) == ([], [code])


def test_failed_tests_block_in_a_channel_that_stages_nothing():
    failing = evidence("gfx1151", reports=(junit(failed=1),))

    assert codes(judge(terms(NO_RELEASE), facts(green(), [failing]))) == ["tests_failed"]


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
def test_without_extras_device_wheels_are_found_by_name(policy, old):
    wrong = verdict(policy, old=old, installed=by_pip("torch", OTHER))

    assert (codes(verdict(policy, old=old)), codes(wrong)) == ([], ["device_not_installed"])


def test_an_install_blocks_if_its_files_differ_or_the_manifest_has_no_digests():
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


@pytest.mark.parametrize(
    "line",
    ["require_evidence = true", 'must_install = ["torch"]', "min_tests = 1", "max_skipped = 1"],
)
def test_a_channel_without_releases_needs_evidence_only_if_the_policy_requires_it(line):
    run = facts(green(), [manifest()])

    assert codes(judge(terms(NO_RELEASE), run)) == []
    assert codes(judge(terms(limited(line, NO_RELEASE)), run)) == ["evidence_missing"]


@pytest.mark.parametrize("policy", [POLICY, limited("require_evidence = true")])
def test_shadow_mode_judges_jobs_alone_until_a_run_has_evidence(policy):
    bare = judge(terms(policy), facts(green(), [manifest()], shadow=True))
    begun = judge(terms(policy), recorded(green(), but=["gfx1151"], shadow=True))

    assert (bare.state, bare.jobs_alone, bare.shipments) == ("passed", True, [])
    assert (codes(begun), begun.jobs_alone) == (["evidence_missing"], False)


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
def test_a_suite_skipped_for_want_of_a_gpu_blocks(tests, skipped):
    reports = (junit(tests=tests, skipped=skipped),)
    fewest = limited(f"min_tests = {tests - skipped + 1}")

    assert "too_few_tests" in codes(verdict(fewest, reports=reports))
    assert codes(verdict(limited("max_skipped = 0.5"), reports=reports)) == ["too_many_skipped"]
    [reason] = verdict(reports=reports).cells[0].reasons
    assert reason.message.startswith(f"gfx1151 skipped {skipped:,} of {tests:,} tests")
    assert codes(verdict(limited("max_skipped = 0.98"), reports=reports)) == []
    assert codes(verdict(reports=(junit(tests=tests, skipped=tests * 8 // 10),))) == []


def test_a_flake_that_passed_within_its_job_passes_and_is_shown():
    result = verdict(flaky_tests=1, flaky=(FailedTest(name="test_conv", message="Close."),))

    assert (result.state, "within the job: test_conv." in warnings(result)) == ("passed", True)


@pytest.mark.parametrize("copies", [[manifest()], [evidence("gfx94X")], [manifest()] * 2])
def test_artifacts_with_the_same_content_count_once(copies):
    uploads = [manifest(), evidence("gfx94X"), evidence("gfx1151"), *copies]

    result = judge(terms(), facts(green(), uploads))

    assert (result.state, len(result.cells[0].manifests)) == ("passed", 1)


def on_enterprise(jobs, artifacts, minute=30, **fields):
    times = {"read_at": at(minute), "ended_at": at(30), "late_artifacts": True}
    return judge(terms(), facts(jobs, artifacts, **times | fields))


def test_on_enterprise_server_an_artifact_is_waited_for_until_the_run_has_ended():
    assert codes(on_enterprise(green(), [], finished=False)) == ["artifact_pending"]
    assert codes(on_enterprise(green(), [], 31)) == ["unsettled"]
    assert codes(on_enterprise(green(), [manifest()], 31)) == ["unsettled"]
    assert codes(on_enterprise(green(), [], 41)) == ["evidence_missing", "manifest_missing"]


@pytest.mark.parametrize(
    ("gpus", "blocked"),
    [
        (("Radeon 8060S (gfx1151)",), []),
        (("Radeon Graphics (gfx1036)", "Radeon 8060S (gfx1151)"), []),
        (("Radeon RX 7900 (gfx1100)",), ["wrong_gpu"]),
        (("NVIDIA H100 (sm90)",), ["wrong_gpu"]),
        ((), []),
    ],
)
def test_a_family_must_be_tested_on_a_gpu_of_its_own(gpus, blocked):
    assert codes(verdict(gpus=gpus)) == blocked


def test_without_packages_some_test_must_install_each_wheel():
    policy = changed('packages = ["torch", "torchaudio"]\nowns = ["amd-torch-device-*"]\n', "")
    policy = changed('device_extra = "device-{device}"\n', "", policy)
    policy = adding("channels.nightly", 'families = ["gfx94X", "gfx1151"]', policy)

    def result(*projects):
        build = manifest(files=staged().manifest.files, families=("gfx94X", "gfx1151"))
        proofs = evidence("gfx94X", installed=by_pip("torch", OTHER))
        own = evidence("gfx1151", installed=by_pip("torch", OWN, SHARED, AUDIO_OWN, *projects))
        return judge(terms(policy), facts(green(), [build, proofs, own]))

    assert (codes(result("torchaudio")), codes(result())) == ([], ["not_installed"])
    assert name_of("torchaudio") in result().cells[0].reasons[0].message
