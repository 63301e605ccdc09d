"""`wheelgate test --policy` with real runners: what it excuses, and what it never does."""

import json
from pathlib import Path

import pytest

from tests.support.policies import POLICY
from tests.support.wrapped import PYTEST, Job, write

pytestmark = pytest.mark.slow

RUN = f"{PYTEST} --junitxml=r.xml"
FLAGS = "--policy policy.toml --junit r*.xml"
GOOD = "import os, pytest, torch, unittest\ndef test_good(): pass\n"
FILES = {
    "test_a.py": f"{GOOD}def test_known(): assert False\ndef test_later(): pass",
    "test_new.py": f"{GOOD}def test_new(): assert False",
    "test_fine.py": GOOD,
}
REPORTING_UNITTEST = """
import sys, torch, unittest
class T(unittest.TestCase):
    def test_good(self): pass
    def test_known(self): self.fail()
    def test_later(self): pass
class U(T): pass
cases = '<testcase classname="C" name="test_good"/>'
cases += '<testcase classname="C" name="test_known"><failure/></testcase>'
suites = (f'<testsuite name="{name}">{cases}</testsuite>'.replace("C", name) for name in "TU")
open("r.xml", "w").write(f"<testsuites>{''.join(suites)}</testsuites>")
unittest.main()
"""
# Like pytest-rerunfailures, it reports a failed try with the outcome "rerun".
RERUNNING_PLUGIN = """
from _pytest.runner import runtestprotocol
def pytest_runtest_protocol(item, nextitem):
    for is_last in (False, True):
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        again = not is_last and any(report.failed for report in reports)
        for report in reports:
            report.outcome = "rerun" if again and report.failed else report.outcome
            item.ihook.pytest_runtest_logreport(report=report)
        if not again:
            return True
        item._initrequest()
"""
# Like PyTorch's runner, it leaves only the class in each case's classname.
CLASS_ONLY_RUNNER = """
import pytest, re, sys
status = pytest.main(sys.argv[1:])
report = re.sub(r'classname="[^"]*[.]', 'classname="', open("r.xml").read())
open("r.xml", "w").write(report)
sys.exit(status)
"""
VETOING_PLUGIN = "def pytest_sessionfinish(session): session.exitstatus = 1"


def entry(*tests, until="2999-01-01", keys=""):
    head = f'[[known_failure]]\nissue = "https://example.com/1"\nuntil = {until}'
    return f"{POLICY}\n{head}\ntests = {json.dumps(tests)}\n{keys}\n"


LISTED = entry("*::test_known*", "test_broken*")


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path, monkeypatch)
    job.install({"torch/__init__.py": ""})
    write(FILES | {"policy.toml": LISTED})
    return job


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} test_a.py",
        f"{RUN} -x test_a.py",
        f"{RUN} -p xdist.plugin -n 2 test_a.py",
        [
            "python",
            "-c",
            f"import pytest, sys; sys.exit(pytest.main({RUN.split()[3:]} + ['test_a.py']))",
        ],
    ],
)
def test_a_listed_failure_passes_and_every_other_test_runs(job, command):
    assert job.test(command, FLAGS) == 0

    [report] = job.evidence.reports
    assert (report.tests, report.failed, report.known) == (3, 1, ("test_a::test_known",))
    assert job.codes(LISTED) == []
    assert job.codes(POLICY) == ["tests_failed"]


@pytest.mark.parametrize(("later", "status"), [("test_fine.py", 0), ("test_new.py", 1)])
def test_a_script_that_stops_at_a_failure_runs_its_later_suites(job, later, status):
    script = f"set -e; {RUN} test_a.py; {PYTEST} --junitxml=r2.xml {later}"

    assert job.test(["sh", "-c", script], FLAGS) == status
    assert [each.name for each in job.evidence.reports] == ["r.xml", "r2.xml"]


@pytest.mark.parametrize(
    "script",
    [
        f"{RUN} test_a.py; exit 1",
        f"{RUN} test_a.py; {RUN} test_fine.py",
        f"{RUN} test_a.py test_new.py; echo done",
        f"{RUN} test_a.py; python -c 'import os, torch; os.kill(os.getpid(), 9)'; echo done",
        f"{RUN} -p xdist.plugin -n 1 -x test_a.py; echo done",
        f"{RUN} -p vetoing test_a.py; echo done",
        "python suite.py; python -m unittest no_such_module; echo done",
    ],
)
def test_a_known_failure_does_not_excuse_another_fault_in_the_same_script(job, script):
    write({"suite.py": REPORTING_UNITTEST, "vetoing.py": VETOING_PLUGIN})

    assert job.test(["sh", "-c", script], FLAGS) == 1
    assert job.codes(LISTED)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("def test_known(): os.kill(os.getpid(), 9)", ""),
        ("def test_known(): os.kill(os.getpid(), 9)", "-p xdist.plugin -n 1"),
        ("import no_such_module", "--continue-on-collection-errors test_a.py"),
        ("def test_known(): pytest.fail('Timeout (>1.0s) from pytest-timeout.')", ""),
        ("def test_known(): raise KeyboardInterrupt", ""),
        ("def test_known(request): request.addfinalizer(lambda: 1 / 0); assert False", ""),
    ],
)
@pytest.mark.parametrize("ending", ["", "; echo done"])
def test_a_known_failure_that_crashes_times_out_or_errors_is_not_excused(
    job, source, options, ending
):
    write({"test_broken.py": GOOD + source})

    job.test(["sh", "-c", f"{RUN} {options} test_broken.py{ending}"], FLAGS)

    assert not any("test_broken" in name for name in job.evidence.known_failures)
    assert job.evidence.is_red
    assert job.codes(LISTED)


@pytest.mark.parametrize(
    "source",
    [
        "@pytest.fixture\ndef gpu(): 1 / 0\ndef test_known(gpu): pass",
        "@pytest.mark.parametrize('x', ['a/b.py::c [?]', 'é'])\ndef test_known(x): assert False",
        "def test_known(subtests):\n for i in range(3):\n  with subtests.test(i=i): assert not i",
        "class T(unittest.TestCase):\n def test_known(self):\n  with self.subTest(1): self.fail()",
    ],
)
def test_setups_parameters_and_subtests_are_excused_with_their_test(job, source):
    write({"deep/test_b.py": GOOD + source})

    assert job.test(f"{RUN} --junit-prefix=gpu deep", FLAGS) == 0
    assert job.evidence.known_failures
    assert job.codes(LISTED) == []


@pytest.mark.parametrize(("options", "status"), [("", 0), ("--failfast", 1)])
def test_unittest_passes_unless_it_stopped_early(job, options, status):
    write({"suite.py": REPORTING_UNITTEST})

    assert job.test(f"python suite.py {options}", FLAGS) == status
    assert (job.codes(LISTED) == []) == (status == 0)


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (entry("*::test_known", until="2020-01-01"), "its known failure ended on 2020-01-01"),
        (entry("*::test_other"), "does not list that as a known failure"),
        (entry("*::test_known", keys='families = ["gfx94X"]'), "ended with exit status 1"),
    ],
    ids=["ended", "another test", "another family"],
)
def test_a_failure_blocks_if_its_entry_has_expired_or_is_for_another_test_or_family(
    job, policy, reason
):
    write({"policy.toml": policy})

    assert job.test(f"{RUN} test_a.py", FLAGS) == 1
    assert reason in " ".join(x.message for x in job.verdict(policy).cells[0].reasons)


def test_a_script_still_retries_a_flaky_test_beside_a_listed_one(job):
    write({"test_z.py": f"{GOOD}def test_flaky(): assert os.path.exists('x') or os.mkdir('x')"})
    retry = f"{PYTEST} --junitxml=r-retry.xml test_z.py::test_flaky"

    assert job.test(["sh", "-c", f"{RUN} -x test_a.py test_z.py || {retry}"], FLAGS) == 0
    assert (job.evidence.flaky_tests, job.evidence.known_failures) == (1, ("test_a::test_known",))
    assert job.codes(LISTED) == []


@pytest.mark.parametrize(("first", "status"), [("wrong", 0), ("Timeout (>1.0s)", 1)])
def test_a_time_out_is_not_excused_by_a_plain_failure_of_its_rerun(job, first, status):
    source = f"TRIES = ['wrong', '{first}']\ndef test_known(): pytest.fail(TRIES.pop())"
    write({"rerunning.py": RERUNNING_PLUGIN, "test_b.py": GOOD + source})

    assert job.test(f"{RUN} -p rerunning test_b.py", FLAGS) == status
    assert job.evidence.commands[0].exit_status == status
    assert bool(job.evidence.known_failures) == (status == 0)


@pytest.mark.parametrize(
    ("pattern", "by_pytest", "by_class"),
    [
        ("*TestConv::test_fp16", 0, 0),
        ("TestConv::test_fp16", 1, 0),
        ("test.test_nn.TestConv::test_fp16", 0, 1),
    ],
)
def test_a_pattern_must_fit_the_name_in_the_report(job, pattern, by_pytest, by_class):
    source = "class TestConv(unittest.TestCase):\n def test_fp16(self): self.fail()"
    write({"test/test_nn.py": GOOD + source, "runner.py": CLASS_ONLY_RUNNER})
    write({"policy.toml": entry(pattern)})
    class_only = RUN.replace("-m pytest", "runner.py")

    assert [job.test(f"{x} test", FLAGS) for x in (RUN, class_only)] == [by_pytest, by_class]


@pytest.mark.parametrize(("pattern", "codes"), [("vision.*", ["tests_failed"]), ("*_known", [])])
def test_a_pattern_that_matches_every_test_of_a_target_excuses_none(job, pattern, codes):
    subtests = "\ndef test_parts(subtests):\n for i in range(3):\n  with subtests.test(i=i): pass"
    write({"vision/test_b.py": FILES["test_a.py"] + subtests, "policy.toml": entry(pattern)})

    job.test(f"{RUN} vision", FLAGS)

    assert job.codes(entry(pattern)) == codes


def test_past_the_limit_nothing_is_excused(job, monkeypatch, capfd):
    monkeypatch.setattr("handlers.job.known_failures.MAX_EXCUSED", 1)
    assert job.test(f"{RUN} test_a.py", FLAGS) == 0
    write({"test_b.py": FILES["test_a.py"]})

    assert job.test(f"{RUN} test_b.py", FLAGS) == 1
    assert "so none is excused" in capfd.readouterr().err


def test_evidence_counts_the_listed_tests_that_pass(job):
    write({"policy.toml": entry("*::test_known", "*::test_good", "*::test_gone")})

    assert job.test(f"{RUN} test_a.py test_fine.py", FLAGS) == 0
    assert job.evidence.listed_passes == {"*::test_good": 2}


def test_a_policy_as_windows_saves_it_reads_the_same(job):
    policy = entry("*::test_known", keys="matrix = { rocm = [7] }")
    Path("policy.toml").write_bytes(policy.replace("\n", "\r\n").encode("utf-16"))

    assert job.test(f"{RUN} test_a.py", f"{FLAGS} --axis rocm=7") == 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("= 1", "line 1"),
        ("[known_failure]", "two brackets"),
        (entry("t::a", keys='family = "x"'), "family"),
        (entry("t::a", keys='families = "gfx1151"'), "families"),
        (entry("t::a", until="2999-01-01T00:00:00"), "without a time"),
        (entry("*::*"), "every test"),
    ],
    ids=range(6),
)
def test_a_faulty_policy_is_refused_before_any_test(job, capfd, policy, message):
    write({"policy.toml": policy})

    assert job.test(f"{RUN} test_a.py", FLAGS) == 2
    assert message in capfd.readouterr().err
    assert not Path("r.xml").exists()
