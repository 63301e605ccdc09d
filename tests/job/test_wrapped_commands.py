"""How a command of `wheelgate test` ends, and what the gate makes of that."""

import os
import pty
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from uv import find_uv_bin

from bot.gate.judge import judge
from bot.releases.explain import observations
from bot.wheels.manifest import Manifest
from handlers.job import evidence_file, gpus
from handlers.job.main import run
from tests.support import runs
from tests.support.installs import write_wheel
from tests.support.junit import case, suite
from tests.support.policies import adding
from tests.support.wrapped import PYTEST, PYTHON, Job, write

PASSED, FAILED = suite(case("pass")), suite(case("fail"))
WAIT = "print('ready', flush=True); import time; time.sleep(30)"


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path, monkeypatch)
    job.install({"torch/__init__.py": ""})
    return job


def python(code=""):
    return ["python", "-c", f"import os, signal, sys, torch\n{code}"]


def reporting(text, name="r.xml", then=""):
    return python(f"with open({name!r}, 'w') as file: file.write({text!r})\n{then}")


def test_a_command_without_a_report_is_one_test(job):
    assert job.test(python()) == 0
    assert job.codes() == []
    assert job.record().tests == 1
    assert observations(job.record()) == ["Its tests imported the installed torch."]


def test_a_wheel_that_cannot_be_imported_is_one_failed_test(job):
    job.install({"vision/__init__.py": "import missing"}, "vision")
    assert job.test(["python", "-c", "import vision"]) == 1
    assert job.codes() == ["command_failed"]
    assert [(each.tests, each.failed) for each in job.evidence.reports] == [(1, 1)]
    assert [each.name for each in job.evidence.failures] == ["python -c"]


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), signal.SIGKILL)", 137)]
)
def test_a_crash_after_a_green_report_blocks(job, ending, status):
    assert job.test(reporting(PASSED, then=ending), "--junit r.xml") == status
    assert job.codes() == ["command_failed"]
    assert f"exit status {status}" in job.message("command_failed")
    assert job.evidence.failed == 1


@pytest.mark.parametrize(
    ("code", "script", "expected"),
    [
        ("sys.exit(1)", "python t.py || true", ["command_failed"]),
        ("import atexit; atexit.register(os._exit, 9)", "python t.py||:", ["command_failed"]),
        ("", "set -e; python t.py; rm -r .pytest_cache || true", []),
        ("os.kill(os.getpid(), 9)", "python t.py || true; echo done", ["command_failed"]),
        ("raise OSError", "python t.py | cat", ["command_failed"]),
        ("", "rm absent || true; python t.py; echo done", []),
        ("os.execv(sys.executable, [sys.executable, '-c', ''])", "python t.py; echo done", []),
        ("os.system(\"python -c 'import os, torch; os._exit(9)'\")", "python t.py; echo done", []),
        ("os.wait() if os.fork() else os._exit(9)", "python t.py; echo done", []),
    ],
)
def test_a_script_cannot_hide_a_crash_but_tests_may_crash_their_children(
    job, code, script, expected
):
    write({"t.py": reporting(PASSED, then=code)[2]})
    assert job.test(["sh", "-c", script], "--junit r.xml") == 0
    assert job.codes() == expected


@pytest.mark.parametrize(
    "command",
    [["bash", "-c", "python t.py | cat"], ["env", "A=1", "/bin/sh", "run"], ["./run.sh"]],
)
def test_a_shell_needs_a_report(job, command, capsys):
    job.test(python())
    assert job.test(command, "--optional-junit r.xml") == 2
    assert "Name the tests' report with --junit" in capsys.readouterr().err
    assert job.codes() == ["command_failed"]


@pytest.mark.parametrize("command", ["pytest", "python -mpytest -q", "python -m unittest"])
def test_a_test_runner_needs_a_report(job, command, capsys):
    job.test(python())
    assert job.test(command) == 2
    assert "succeeds even if it skips every test" in capsys.readouterr().err
    assert job.codes() == ["command_failed"]


def test_a_folder_may_be_named_after_a_test_runner(job):
    write({"tests/unittest/a.txt": "", "smoke.py": "import torch"})
    assert (job.test("python smoke.py tests/unittest"), job.codes()) == (0, [])


def test_a_command_whose_optional_reports_are_all_absent_does_not_count_as_a_test(job):
    assert job.test(python(), "--optional-junit r.xml") == 0
    assert job.codes() == ["no_tests"]


@pytest.mark.parametrize(
    ("flag", "expected"), [("--junit", ["no_tests"]), ("--optional-junit", [])]
)
def test_a_passing_suite_does_not_cover_one_that_is_skipped_whole(job, flag, expected):
    job.test(reporting(PASSED), "--junit *.xml")
    write({"gpu.xml": suite(case("skip"))})
    job.pack(f"{flag} gpu.xml")
    assert job.codes() == expected


def test_an_expected_failure_in_a_script_is_no_crash(job):
    write(
        {
            "test_a.py": "import pytest, torch\ndef test_a(): pass\n"
            "@pytest.mark.xfail\ndef test_b(): 1/0"
        }
    )
    assert job.test(["sh", "-c", f"{PYTEST} --junitxml r.xml; echo done"], "--junit r.xml") == 0
    assert job.codes() == []


def test_a_command_may_end_without_cleaning_up(job):
    assert job.test(python("os._exit(0)")) == 0
    assert job.codes() == []


@pytest.mark.parametrize(
    ("command", "flags", "status"),
    [("absent", "", 127), ("./pytest.ini", "", 126), ("true", "--environment absent", 2)],
)
def test_a_command_that_cannot_start_leaves_evidence_that_blocks(job, command, flags, status):
    job.test(python())
    assert job.test(command, flags) == status
    assert job.codes() == ["command_failed"]


def test_streams_and_arguments_pass_through_and_stay_out_of_the_evidence(job):
    command = [*python("print(input(), sys.argv[1:])"), "--", "--junit", "--token=secret", ""]
    process = job.start(command, stdin=subprocess.PIPE)
    assert process.communicate("in\n")[0] == "in ['--', '--junit', '--token=secret', '']\n"
    assert "secret" not in Path("out/e.json").read_text()


@pytest.mark.parametrize(
    "command",
    [["TOKEN=secret", "python"], ["python --token secret"], ["python", "-m", "a --token secret"]],
)
def test_a_mistyped_command_keeps_its_secrets(job, command):
    assert job.test(command) != 0
    assert "secret" not in Path("out/e.json").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_job_blocks_even_if_the_command_ends_well(job, number):
    handler = f"signal.signal({int(number)}, lambda *_: os.write(1, b'got it') and os._exit(0))"
    process = job.start(python(f"{handler}\n{WAIT}"), stdin=subprocess.DEVNULL)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    assert (process.communicate()[0], process.returncode) == ("got it", 128 + number)
    assert job.codes() == ["command_failed"]
    assert job.evidence.failed == 0  # Or a lost runner would be taken for a failed test.


def test_a_key_press_reaches_the_command_once(job):
    keyboard, terminal = pty.openpty()
    code = "signal.signal(2, lambda *_: os.write(1, b'got it'))\n" + WAIT.replace("30", "1")
    process = job.start(
        python(code), stdin=terminal, preexec_fn=lambda: os.login_tty(os.dup(terminal))
    )
    said = b""
    while b"ready" not in said:
        said += os.read(keyboard, 1000)
    os.write(keyboard, b"\x03")
    process.communicate()
    assert (process.returncode, os.read(keyboard, 1000).count(b"got it")) == (130, 1)
    os.close(keyboard)
    os.close(terminal)


def test_if_wheelgate_is_killed_what_it_leaves_blocks(job, monkeypatch):
    job.test(python())
    monkeypatch.setenv("TMPDIR", str(job.folder))
    job.start(python("os.kill(os.getppid(), signal.SIGKILL)")).communicate()
    job.test(python())
    assert job.codes() == ["command_failed"]
    assert "did not run to its end" in job.message("command_failed")


@pytest.mark.parametrize("code", ["", "os.chmod('r.xml', 0o600)", "os.rename('r.xml', 's.xml')"])
def test_a_report_that_the_command_did_not_write_does_not_count(job, code):
    write({"r.xml": PASSED})
    assert job.test(python(code), "--junit *.xml") == 0
    assert job.codes() == ["no_tests"]


def test_a_command_with_an_optional_report_does_not_itself_count_as_a_test(job):
    job.test(reporting(suite(case("skip"))), "--optional-junit r.xml")
    assert job.codes() == ["no_tests"]


def test_an_old_failing_report_is_ignored_when_the_command_writes_a_new_one(job):
    write({"r.xml": FAILED, "old.xml": FAILED})
    job.test(reporting(PASSED), "--junit *.xml")
    assert (job.codes(), job.record().tests) == ([], 1)


@pytest.mark.parametrize("text", [FAILED, PASSED[:20]])
def test_a_bad_report_blocks_whatever_the_exit_status(job, text):
    assert job.test(reporting(text), "--junit r.xml") == 0
    assert job.codes() == ["no_tests", "tests_failed"][text == FAILED :]


def test_installs_are_recorded_before_the_tests_can_change_them(job):
    module = job.env.site / "torch/__init__.py"
    module.unlink()
    module.write_text("patched = True")
    job.test(python("open(torch.__file__, 'w').close()"))
    assert job.codes() == ["wrong_wheel"]


@pytest.mark.parametrize(
    ("project", "text", "version", "expected"),
    [
        ("torch", "", "1", []),
        ("torch", "rebuilt = True", "1", ["wrong_wheel"]),
        ("torch", "", "2", ["wrong_wheel"]),
        ("other", "", "2", []),
    ],
)
def test_a_command_may_reinstall_only_the_staged_bytes(job, project, text, version, expected):
    job.install({"other/__init__.py": ""}, "other", staged=False)
    members = {f"{project}/__init__.py": text}
    wheel = write_wheel(job.folder / "rebuilt", project, members, version=version)
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-config", "--no-cache"]
    install += ["--reinstall", f"--python={job.env.python}", str(wheel)]
    code = f"import subprocess; subprocess.check_call({install}); import torch"
    assert job.test(["python", "-c", code]) == 0
    assert job.codes() == expected


def test_a_second_leg_cannot_write_to_the_first_legs_evidence_file(job, capsys):
    job.test(python("sys.exit(1)"))
    before = job.evidence
    assert job.test(python("open('ran', 'w')"), "--axis shard=2") == 2
    assert job.pack("--axis shard=2") == 2
    assert capsys.readouterr().err.count("Give --out a folder") == 2
    assert (job.evidence, Path("ran").exists()) == (before, False)


def test_a_policy_without_families_needs_no_flag_for_them(job):
    cell = ["--platform", "linux", "--python", PYTHON, "--ref", "main"]
    store = (job.folder / "staging").as_uri() + "/"
    assert run(["stage", str(job.folder / "dist"), *cell, "--to", store, "--manifest=m.json"]) == 0
    assert run(["test", *cell, "--out", "out/e.json", "--", *python()]) == 0
    policy = f"""
        version = 1
        [workflows.linux]
        file = "build.yml"
        platform = "linux"
        packages = ["torch"]
        [channels.nightly]
        observe = ["push"]
        workflows = ["linux"]
        python = ["{PYTHON}"]
        refs = ["main"]
        staging = "{store}"
        release = "{(job.folder / "release").as_uri()}/"
        release_url = "http://127.0.0.1/release/"
    """
    records = [
        runs.manifest().replace(manifest=Manifest.from_json(Path("m.json").read_text())),
        runs.evidence("").replace(evidence=job.evidence),
    ]
    verdict = judge(runs.terms(policy), runs.facts([runs.job("Build"), runs.job("Test")], records))
    assert (verdict.state, runs.codes(verdict), len(verdict.shipments)) == ("passed", [], 1)


def test_calls_add_up_even_if_they_overwrite_one_report(job):
    job.test(reporting(suite(case("pass", "a"), case("pass", "b"))), "--junit r.xml")
    job.test(reporting(PASSED), "--junit r.xml")
    job.test(python())
    assert (job.codes(), job.record().tests) == ([], 4)


@pytest.mark.parametrize("code", ["", "import shutil; shutil.rmtree('out')"])
def test_a_later_call_cannot_remove_a_failure(job, code):
    job.test(reporting(FAILED, then="sys.exit(1)"), "--junit r.xml")
    assert job.test(reporting(PASSED, then=code), "--junit r.xml") == 0
    assert job.codes() == ["command_failed", "tests_failed"]


def test_calls_at_the_same_time_lose_nothing(job):
    calls = [job.start(python(f"sys.exit({status})")) for status in range(4)]
    for each in calls:
        each.communicate()
    assert sorted(each.exit_status for each in job.evidence.commands) == [0, 1, 2, 3]
    assert [each.name for each in Path("out").iterdir()] == ["e.json"]


def test_a_lock_that_is_left_behind_is_named(job, monkeypatch, capsys):
    monkeypatch.setattr(evidence_file, "LOCK_SECONDS", 0)
    write({"out/.e.json.lock": ""})
    assert job.test(python()) == 2
    assert ".e.json.lock is left from a call that was killed" in capsys.readouterr().err


def test_the_receipt_notes_tests_that_ran_outside_wheelgate_test(job):
    write({"native.xml": PASSED})
    job.pack("--junit *.xml")
    assert observations(job.record())[0].startswith("Its tests ran without `wheelgate test`")

    job.test(reporting(PASSED), "--junit *.xml")
    assert job.record().tests == 2
    assert observations(job.record())[1].startswith("Some of its tests ran without")


def test_an_already_counted_report_does_not_count_for_the_next_suite(job):
    job.test(reporting(PASSED), "--junit *.xml")
    assert job.codes() == []

    job.pack("--junit *.xml")
    assert job.codes() == ["report_missing"]


SUBTESTS = """
import unittest, torch
class Ops(unittest.TestCase):
    def test_add(self):
        for dtype in range(5):
            with self.subTest(dtype=dtype):
                if dtype < {}: self.skipTest("this GPU lacks the dtype")
    test_mul = test_matmul = test_add
"""


@pytest.mark.parametrize(("skipped", "ran", "expected"), [(1, 15, []), (5, 0, ["no_tests"])])
def test_subtests_count_as_pytest_counts_them(job, skipped, ran, expected):
    write({"test_ops.py": SUBTESTS.format(skipped)})
    assert job.test(f"{PYTEST} --junitxml r.xml", "--junit r.xml") == 0
    [report] = job.evidence.reports
    assert (report.tests - report.skipped, report.skipped) == (ran, 3 * skipped)
    assert job.codes(adding("workflows.linux", "max_skipped = 0.5")) == expected


def test_a_recorded_report_with_skipped_subtests_passes(job, shared):
    text = (shared / "inputs/skipped-subtests.xml").read_text()
    job.test(reporting(text, then="import pytest; pytest.main(['-q'])"), "--junit r.xml")
    assert [(each.tests, each.skipped) for each in job.evidence.reports] == [(19, 3)]
    assert job.codes(adding("workflows.linux", "max_skipped = 0.5")) == []


def agent(number, name, marketing, kind):
    fields = {"Name": name, "Marketing Name": marketing, "Vendor Name": "AMD", "Device Type": kind}
    lines = [f"  {key + ':':25}{value:35}" for key, value in fields.items()]
    isa = ["  ISA Info:   ", "    ISA 1   ", f"      Name:      amdgcn-amd-amdhsa--{name}   "]
    return "\n".join(["*******   ", f"Agent {number}   ", "*******   ", *lines, *isa, ""])


def tool(job, name, script):
    (path := job.env.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_the_receipt_lists_the_runners_gpus(job):
    agents = agent(1, "Ryzen", "Ryzen", "CPU") + agent(2, "gfx1151", "Radeon 8060S", "GPU")
    tool(job, "rocminfo", f"echo 'ROCk module is loaded\n{agents}{agent(3, 'gfx942', '', 'GPU')}'")
    tool(job, "nvidia-smi", r"printf 'NVIDIA H100 PCIe, 9.0\r\nNVIDIA H100 PCIe, 9.0\r\n'")
    job.test(python())
    job.test(python())
    listed = "2 x NVIDIA H100 PCIe (sm90), Radeon 8060S (gfx1151), AMD GPU (gfx942)"
    assert f"- gfx1151: passed, 2 tests\nIts runner showed {listed}.\n" in job.why()


def test_a_tool_that_hangs_or_fails_holds_nothing_up(job, monkeypatch):
    monkeypatch.setattr(gpus, "TIMEOUT_SECONDS", 0.2)
    tool(job, "rocminfo", f"exec {shutil.which('sleep')} 60")
    tool(job, "nvidia-smi", "echo 'NVIDIA-SMI has failed, as it found no driver.'; exit 9")
    start = time.monotonic()
    assert job.test(python()) == 0
    assert time.monotonic() - start < 30
    assert (job.codes(), job.record().gpus) == ([], ())
