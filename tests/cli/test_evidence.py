import json
from pathlib import Path

import pytest

from bot.sandbox.clients import pip_install
from bot.wheels.evidence import Evidence
from handlers.cli.main import run
from handlers.job import junit_files
from tests.support.junit import sample
from tests.support.releases import directory_site

JUNIT = """<testsuites><testsuite tests="999" failures="0">
<testcase classname="test_nn" name="passes"/>
<testcase classname="test_nn" name="fails"><failure message="1 &lt; 2"/><error/></testcase>
<testcase name="breaks"><error type="OSError"/></testcase>
<testcase name="skips"><skipped/></testcase>
</testsuite></testsuites>"""


@pytest.fixture(autouse=True)
def in_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = {"REPOSITORY": "acme/wheels", "RUN_ID": "4711", "RUN_ATTEMPT": "1", "OUTPUT": "output"}
    for name, value in job.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    Path("pip.json").write_text('{"install": []}')


TARGET = ["--platform", "linux", "--python", "3.12", "--ref", "nightly", "--family", "gfx1151"]


def pack(*junit, status=0):
    files = ["--install-report", "pip.json", "--out", "evidence.json", "--junit", *junit]
    assert run(["evidence", *TARGET, *files]) == status
    assert Path("output").read_text().startswith("evidence_artifact=wheelgate-evidence-linux-")
    return Evidence.from_json(Path("evidence.json").read_bytes())


def test_what_real_pip_installed_has_the_hashes_of_the_manifest(tmp_path):
    manifest = directory_site(tmp_path).staged()
    report = pip_install(manifest.index_url, ["torch[device-all]"], platform="linux", python="3.12")
    Path("pip.json").write_text(json.dumps(report), encoding="utf-16")
    installed = {(each.filename, each.sha256) for each in pack("*.xml").installed}
    assert installed == {(file.name, file.sha256) for file in manifest.files}


def test_test_cases_are_counted_once_and_claimed_totals_are_ignored():
    Path("a/b").mkdir(parents=True)
    Path("a/b/[1].xml").write_text(JUNIT)
    Path("empty.xml").write_text('<testsuite tests="5"/>')
    packed = pack("**/*.xml", "a/b/[1].xml")
    assert [(r.tests, r.failed, r.skipped) for r in packed.reports] == [(4, 2, 1), (0, 0, 0)]
    assert [(each.name, each.message) for each in packed.failures] == [
        ("test_nn::fails", "1 < 2"),
        ("breaks", "OSError"),
    ]


def test_a_job_that_failed_early_still_leaves_evidence(capsys):
    Path("pip.json").unlink()
    packed = pack("*.xml")
    assert (packed.installed, packed.reports) == ((), ())
    assert "no JUnit file matches *.xml" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", ["", JUNIT[:80], "<html/>", '<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>']
)
def test_an_unreadable_report_counts_as_a_failure_beside_the_good_ones(text, capsys):
    Path("bad.xml").write_text(text)
    Path("good.xml").write_text("<testsuite><testcase name='t'/></testsuite>")
    assert [(r.tests, r.failed) for r in pack("*.xml", status=2).reports] == [(0, 1), (1, 0)]
    (line,) = capsys.readouterr().err.splitlines()
    assert "bad.xml is not a JUnit report" in line


@pytest.mark.parametrize("limit", ["MAX_JUNIT_BYTES", "MAX_JUNIT_FILES"])
def test_input_past_a_limit_counts_as_a_failure(limit, monkeypatch):
    monkeypatch.setattr(junit_files, limit, 0)
    Path("a.xml").write_text(JUNIT)
    assert "limit" in pack("*.xml", status=2).failures[0].message


def test_many_long_failures_make_small_evidence():
    case = f'<testcase name="t"><failure message="{"x" * 2000}"/></testcase>'
    Path("a.xml").write_text(f"<testsuite>{case * 1000}</testsuite>")
    assert pack("a.xml").reports[0].failed == 1000
    assert Path("evidence.json").stat().st_size < 40_000


def test_credentials_in_an_install_report_are_left_out():
    source = {"url": "http://me:secret@127.0.0.1/a-1%2Bx.tar.gz?token=secret"}
    entry = {"download_info": source, "metadata": {"name": "A", "version": "1+x"}}
    Path("pip.json").write_text(json.dumps({"install": [entry]}))
    (installed,) = pack("*.xml").installed
    assert (installed.url, installed.sha256) == ("http://127.0.0.1/a-1%2Bx.tar.gz", None)


def test_a_file_that_is_not_a_pip_install_report_is_refused(capsys):
    Path("pip.json").write_text("[]")
    assert pack("*.xml", status=2).installed == ()
    assert "pip install --report" in capsys.readouterr().err


@pytest.mark.parametrize(
    "case",
    [
        pytest.param('<testcase name="DISABLED_a" status="notrun"/>', id="googletest"),
        pytest.param('<testcase name="a" status="disabled"/>', id="ctest"),
    ],
)
def test_a_case_that_never_ran_is_no_test(case):
    Path("a.xml").write_text(f"<testsuite>{case}</testsuite>")
    assert [(r.tests, r.skipped) for r in pack("a.xml").reports] == [(1, 1)]


def test_every_install_report_counts_and_an_unreadable_one_voids_them_all():
    for name in ("pip", "more"):
        source = {"url": f"http://127.0.0.1/{name}-1.tar.gz"}
        entry = {"download_info": source, "metadata": {"name": name, "version": "1"}}
        Path(f"{name}.json").write_text(json.dumps({"install": [entry]}))
    both = ("*.xml", "--install-report", "more.json")
    assert [each.project for each in pack(*both).installed] == ["pip", "more"]

    Path("more.json").write_text("{")
    assert pack(*both, status=2).installs_unknown
    assert pack("*.xml").installs_unknown
    Path("evidence.json").unlink()
    assert pack(*both, status=2).installed == ()


def test_a_path_that_is_too_long_is_an_absent_file():
    assert pack("x" * 300, "--install-report", "y" * 300).reports == ()


def test_each_report_says_which_python_it_installed_into():
    for name, version in {"pip": "3.11", "more": "3.13", "again": "3.11"}.items():
        report = {"install": [], "environment": {"python_version": version}}
        Path(f"{name}.json").write_text(json.dumps(report))
    more = ["--install-report", "more.json", "--install-report", "again.json"]
    assert pack("*.xml", *more).interpreters == ("3.11", "3.13")

    Path("more.json").write_text('{"install": [], "environment": {"python_version": "new"}}')
    Path("evidence.json").unlink()
    assert pack("*.xml", *more, status=2).interpreters == ()


def test_each_leg_has_an_artifact_name_of_its_own():
    def name(*axes):
        Path("evidence.json").unlink(missing_ok=True)
        pack("*.xml", *(f"--axis={axis}" for axis in axes))
        return Path("output").read_text().splitlines()[-1].removeprefix("evidence_artifact=")

    def label(*axes):
        return name(*axes).rsplit("-", 2)[0]

    assert label() == "wheelgate-evidence-linux-3.12-nightly-gfx1151-c275aba60378"
    assert name().endswith("-1")
    assert name() != name(), "two jobs with the same labels must not overwrite each other"
    legs = [(), ("shard=1",), ("shard=2",), ("shard=1", "suite=a/b"), ("shard=1", "suite=a:b")]
    assert len({label(*leg) for leg in legs}) == len(legs)
    assert label("suite=torch==2.9", "shard=1") == label("shard=1", "suite=torch==2.9", "shard=1")
    Path("evidence.json").unlink()
    assert pack("*.xml", "--axis", "suite=a=b", "--axis", "n=1").axes == {"n": "1", "suite": "a=b"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Neither is given"),
        (["--environment=python", "--install-report=pip.json"], "Both are given"),
        (["--install-report=pip.json", "--axis=shard"], "NAME=VALUE, such as shard=2, not 'shard'"),
        (["--install-report=pip.json", "--axis=shard="], "not 'shard='"),
        (["--install-report=pip.json", "--axis==2"], "not '=2'"),
        (["--install-report=pip.json", "--axis=n=1", "--axis=n=2"], "gives n two values, 1 and 2"),
    ],
)
def test_wrong_options_are_named(wheelgate, arguments, cause):
    result = wheelgate("evidence", *TARGET, "--out", "evidence.json", *arguments)
    assert (result.status, Path("evidence.json").exists()) == (2, False)
    assert cause in result.err


def test_a_retry_in_a_new_process_is_shown_as_flaky(capsys):
    Path("f3.xml").write_text(sample("pytest-first-try"))
    Path("0a.xml").write_text(sample("pytest-second-try"))
    packed = pack("*.xml")
    assert (packed.failures, packed.flaky_tests) == ((), 1)
    assert packed.flaky[0].name == "test_ops.TestOps::test_conv"
    assert capsys.readouterr().out.endswith("2 tests, 0 failed, 0 skipped, 1 flaky.\n")

    Path("evidence.json").unlink()
    Path("cpu").mkdir()
    Path("0a.xml").rename("cpu/0a.xml")
    assert len(pack("**/*.xml").failures) == 1


def test_a_call_for_each_suite_keeps_the_reports_of_the_calls_before(monkeypatch):
    Path("ops.xml").write_text(JUNIT)
    Path("smoke.xml").write_text(sample("pytest-second-try"))
    pack("ops.xml")
    pack("crashed.xml")

    packed = pack("smoke.xml")

    assert (packed.failed, packed.missing_reports) == (2, ("crashed.xml",))
    assert len(pack(str(Path("ops.xml").resolve())).reports) == 2

    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    packed = pack("smoke.xml")
    assert (packed.failed, packed.missing_reports) == (0, ())


@pytest.mark.parametrize("second", ["ops.xml", "smoke.xml"], ids=["overwritten", "deleted"])
def test_earlier_failures_are_kept_when_their_report_is_overwritten_or_deleted(second):
    Path("ops.xml").write_text(JUNIT)
    failures = pack("ops.xml").failures
    Path("ops.xml").unlink()
    Path(second).write_text(sample("pytest-second-try"))

    for packed in (pack(second), pack(second)):
        assert (packed.failed, packed.failures) == (2, failures)
        assert [each.name for each in packed.reports] == ["ops.xml", second]
