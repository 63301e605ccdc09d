"""From a test job's JUnit files, through `wheelgate evidence`, to the verdict."""

import os
import time
from pathlib import Path

import pytest

from bot.gate.judge import judge
from bot.releases.caveats import caveats
from bot.wheels.evidence import Evidence
from handlers.cli.main import run
from tests.support.junit import SAMPLES, case, sample, suite
from tests.support.policies import POLICY, adding
from tests.support.runs import REF, codes, evidence, facts, green, installed, junit, manifest, terms

PASSED, FAILED, EMPTY = suite(case("pass", "smoke")), suite(case("fail")), suite(tests=0)
MINUTE = 60


@pytest.fixture(autouse=True)
def in_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"REPOSITORY": "acme/wheels", "RUN_ID": "7", "RUN_ATTEMPT": "1"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    monkeypatch.delenv("GITHUB_OUTPUT", raising=False)
    Path("pip.json").write_text('{"install": []}')


def write(**reports):
    for name, text in reports.items():
        Path(f"{name}.xml").write_text(text)


def backdate(name, seconds):
    os.utime(name, (Path(name).stat().st_mtime - seconds,) * 2)


def judged(flags, policy=POLICY):
    """The verdict on a green run. The job of gfx1151 used these flags, ten minutes in."""
    target = f"--platform linux --python 3.12 --ref {REF} --family gfx1151"
    assert run(f"evidence {target} --install-report pip.json --out out.json {flags}".split()) == 0
    packed = Evidence.from_json(Path("out.json").read_bytes())
    return verdict_on(minute=30, policy=policy, **vars(packed.replace(installed=(installed(),))))


def verdict_on(family="gfx1151", policy=POLICY, **fields):
    uploads = [manifest(), evidence("gfx94X"), evidence(family, **fields)]
    return judge(terms(policy), facts(green(), uploads))


def message(verdict):
    return verdict.cells[0].reasons[0].message


@pytest.mark.parametrize(
    ("flags", "code", "named"),
    [
        ("--junit smoke.xml --junit full.xml", "report_missing", "'full.xml'"),
        ("--junit smoke.xml report/*.xml", "report_missing", "'report/*.xml'"),
        ("--junit full.xml --optional-junit *.xml", "report_missing", "'full.xml'"),
        ("--junit full.xml", "no_tests", "'full.xml'"),
        ("--junit *.xml", "report_empty", "'empty.xml'"),
        ("--junit empty.xml --optional-junit *.xml", "report_empty", "'empty.xml'"),
        ("--junit *.xml --optional-junit *.xml", "report_empty", "'empty.xml'"),
        ("--optional-junit empty.xml", "no_tests", "'empty.xml'"),
        ("--optional-junit full.xml", "no_tests", "no JUnit report"),
    ],
)
def test_a_report_that_is_absent_or_empty_blocks_by_name(flags, code, named):
    write(smoke=PASSED, empty=EMPTY)
    verdict = judged(flags)
    assert (verdict.state, codes(verdict)) == ("blocked", [code])
    assert named in message(verdict)


@pytest.mark.parametrize(
    "flags",
    [
        "--junit smoke.xml --optional-junit retry.xml",
        "--junit smoke.xml --optional-junit *.xml",
        "--junit *.xml --optional-junit empty.xml",
        "--optional-junit *.xml",
    ],
)
def test_an_optional_report_may_be_absent_or_empty(flags):
    write(smoke=PASSED, empty=EMPTY)
    assert judged(flags).state == "passed"


@pytest.mark.parametrize(
    ("flags", "warns"),
    [
        ("--optional-junit a.xml b.xml", True),
        ("--junit a.xml b.xml --optional-junit retry*.xml", False),
        ("--junit a.xml b.xml --optional-junit b.xml", False),
    ],
)
def test_an_optional_glob_that_the_shell_expanded_gets_a_warning(capsys, flags, warns):
    write(a=PASSED, b=PASSED)
    judged(flags)
    assert ("put that glob in quotes" in capsys.readouterr().err) == warns


def test_a_failure_in_an_optional_report_blocks():
    write(smoke=PASSED, retry=FAILED)
    assert codes(judged("--junit smoke.xml --optional-junit retry.xml")) == ["tests_failed"]


def test_a_report_superseded_by_a_later_retry_is_not_treated_as_empty():
    write(ops=suite(case("fail"), at="01"), ops_retry=suite(case("pass"), at="09"))
    assert judged("--junit *.xml").state == "passed"


def test_no_real_tools_report_is_taken_for_an_empty_one():
    write(**{path.stem: sample(path.stem) for path in SAMPLES.glob("*.xml")})
    assert codes(judged("--junit *.xml")) == ["tests_failed"]


@pytest.mark.parametrize(
    ("report", "flag", "minutes", "expected"),
    [
        (PASSED, "--junit", 10, []),
        (PASSED, "--junit", 11, ["report_stale"]),
        (PASSED, "--junit", 21, ["report_stale"]),
        (PASSED, "--optional-junit", 21, ["report_stale"]),
        (FAILED, "--junit", 21, ["report_stale", "tests_failed"]),
    ],
    ids=["as old as its job", "of the job just before", "green", "optional", "red"],
)
def test_a_report_that_is_clearly_older_than_its_job_blocks(report, flag, minutes, expected):
    write(smoke=PASSED, old=report)
    backdate("old.xml", minutes * MINUTE)
    verdict = judged(f"--junit smoke.xml {flag} old.xml")
    assert codes(verdict) == expected
    if expected:
        cause = (
            f"may be left from an earlier job: it was {minutes} min old, and this job ran for 10"
        )
        assert f"'old.xml' {cause}" in message(verdict)


def test_a_runner_whose_clock_is_ahead_of_its_file_server_has_no_stale_report(monkeypatch):
    write(smoke=PASSED)
    later = time.time() + 600 * MINUTE
    monkeypatch.setattr(time, "time", lambda: later)
    assert judged("--junit smoke.xml").state == "passed"
    assert list(Path().glob(".*")) == []


def warnings(verdict, policy=POLICY):
    found = caveats(verdict, verdict.cells, terms(policy).workflow)
    return [each for each in found if "module" in each]


@pytest.mark.parametrize(
    "skip",
    [
        case('<skipped message="collection skipped"/>', "gpu.test_ops", classname=""),
        case("skip", "gpu.test_ops", classname="unittest.loader.ModuleSkipped"),
        case("skip", "setUpModule (gpu.test_ops)", classname=""),
        case("skip", "setUpClass (gpu.test_ops)", classname=""),
    ],
    ids=["pytest", "unittest on import", "unittest in setUpModule", "unittest in setUpClass"],
)
def test_a_module_that_is_skipped_whole_blocks_without_min_tests(skip):
    write(full=suite(skip, case("skip", "one"), case("pass")), retry=suite(skip))
    [reason] = judged("--junit *.xml").cells[0].reasons
    assert (reason.code, "tests: gpu.test_ops. If" in reason.message) == ("too_many_skipped", True)
    Path("out.json").unlink()
    assert judged("--junit *.xml", adding("workflows.linux", "min_tests = 1")).state == "passed"


def test_evidence_without_case_counts_or_report_ages_passes():
    assert verdict_on(reports=(junit(), junit(tests=0))).state == "passed"
