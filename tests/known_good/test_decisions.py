import random
from datetime import UTC, datetime, timedelta

import pytest

from bot.gate.facts import Job
from bot.gate.reasons import Code, Reason
from bot.gate.verdict import CellVerdict, LegResult, Target, Verdict
from bot.known_good import listing
from bot.known_good.model import Entry, OfferedFile
from bot.known_good.rules import has_lapsed, target_state
from bot.known_good.selection import select
from bot.sandbox.wheels import build_wheels, make_wheel
from bot.wheels.contents import Contents, WheelSet
from bot.wheels.environment import Environment
from bot.wheels.metadata import read_wheel

CELL = {"platform": "linux", "python": "3.12", "ref": "nightly"}
DEVICES = {"gfx1150": ["gfx1150"], "gfx1151": ["gfx1151"], "gfx94X": ["gfx942"]}


def cell(outcome="passed", reasons=(), jobs=()):
    target = Target(family="A", outcome=outcome, legs=[LegResult(outcome=outcome, executions=jobs)])
    return CellVerdict(**CELL, builds=(), targets=[target], reasons=reasons)


def file(project, version, salt=0, **more):
    name, sha256 = f"{project}-{version}-py3-none-any.whl", f"{salt:064x}"
    return OfferedFile(name=name, size=1, sha256=sha256, etag="e", metadata_sha256=None, **more)


def entry(run, *files, **changes):
    at = datetime(2026, 8, 1, tzinfo=UTC) + timedelta(days=run)
    known = {"run_id": run, "run_url": "", "run_attempt": 1, "run_created_at": at, "built_at": at}
    place = {"location": "", "url": f"http://127.0.0.1/{run}/", "build_id": "b", "workflow": "w"}
    return Entry(**CELL | known | place | changes, family="A", files=files)


@pytest.mark.parametrize(
    ("outcome", "code", "family", "blocks", "state"),
    [
        ("passed", Code.TEST_FAILED, "B", True, "passed"),
        ("passed", Code.UNTESTED, "B", True, "passed"),
        ("passed", Code.TEST_RUNNING, "B", False, "passed"),
        ("passed", Code.PARTIAL_JOBS, None, True, "blocked"),
        ("passed", Code.EVIDENCE_UNMATCHED, None, True, "blocked"),
        ("passed", Code.JOB_AMBIGUOUS, "B", True, "blocked"),
        ("passed", Code.EVIDENCE_AMBIGUOUS, "B", True, "blocked"),
        ("passed", Code.MANIFEST_FOREIGN, "A", True, "blocked"),
        ("passed", Code.OTHER_JOB_RUNNING, None, False, "passed"),
        ("passed", Code.JOB_FAILED, None, True, "blocked"),
        ("passed", Code.ATTEMPT_PENDING, None, False, "pending"),
        ("bypassed", Code.TEST_FAILED, "B", True, "blocked"),
        ("pending", Code.TEST_FAILED, "B", True, "pending"),
    ],
)
def test_a_target_ignores_only_blockers_that_belong_to_another_family(
    outcome, code, family, blocks, state
):
    verdict = cell(outcome, [Reason(code=code, message="", family=family, blocks=blocks)])

    assert target_state(verdict, verdict.targets[0]) == state


@pytest.mark.parametrize(("failed_in", "lapsed"), [(1, False), (3, True)])
def test_a_re_run_that_failed_removes_a_build_even_while_the_next_is_running(failed_in, lapsed):
    job = Job(id=1, name="A", status="completed", conclusion="failure", run_attempt=failed_in)
    verdict = Verdict(scope="run", cells=[cell("pending", jobs=[job])])

    assert has_lapsed(entry(1, run_attempt=2), verdict) == lapsed


@pytest.mark.parametrize("device_extra", ["device-{device}", None])
def test_a_family_gets_the_main_wheels_and_its_own_and_shared_device_wheels(tmp_path, device_extra):
    packages, devices = ["torch", "torchvision", "triton"], ["gfx1150", "gfx1151", "gfx942"]
    cell = {"platform": "linux", "python": "3.12", "version": "2.14.0"}
    build_wheels(tmp_path, **cell, devices=devices, packages=packages)
    make_wheel(tmp_path, "blas-gfx942", "1", requires=["sdk-cdna==1"])
    wheels = []
    for path in sorted(tmp_path.iterdir()):
        with path.open("rb") as opened:
            wheels.append(read_wheel(path.name, opened))
    build = WheelSet("", list(DEVICES), Environment.of("linux", "3.12", wheels), wheels)

    chosen = select(build, "gfx1151", Contents(packages, ["amd-*"], device_extra, DEVICES))

    assert [wheel.project for wheel in chosen.wheels] == [
        "torch",
        "amd-torch-device-gfx1151",
        "amd-torch-device-gfx115x",
        "amd-torchvision-device-gfx1151",
        "torchvision",
        "triton",
    ]
    assert chosen.withheld == ("sdk-cdna",)


@pytest.mark.parametrize("seed", range(40))
def test_an_installer_picks_the_newest_build_whatever_its_version(seed):
    dice = random.Random(seed)
    known = ["2.0+rocm9.0", "2.0+rocm10.0", "2.0+git1a.rocm7", "2.1a0+rocm9.0", "1.9", "2.1"]
    entries = [entry(run, file("torch", dice.choice(known), run)) for run in range(1, 6)]

    page = listing.wanted_pages("", dice.sample(entries, 5), {})["torch/"].links.values()

    final = [link for link in page if not link.version.is_prerelease]
    best = max((x for x in final or page if x.yanked is None), key=lambda link: link.version)
    assert best.sha256 == entries[-1].files[0].sha256
    assert best.href.startswith("http://127.0.0.1/5/")
    assert "+" not in best.href


@pytest.mark.parametrize(("replaceable", "runs"), [(False, [2]), (True, [2, 1])])
def test_a_build_is_offered_with_other_bytes_only_if_keep_released_allows_it(replaceable, runs):
    entries = [
        entry(run, file("torch", run), file("triton", 3, run, replaceable=replaceable))
        for run in (1, 2)
    ]

    listed = listing.listed(entries)

    assert [each.run_id for each in listed] == runs
    page = listing.wanted_pages("", entries, {})["triton/"]
    assert [link.sha256 for link in page.links.values()] == [f"{2:064x}"]
