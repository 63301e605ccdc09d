"""Failures and skips that a script, a Makefile or a second suite could hide."""

import pytest

from tests.support.wrapped import PYTEST, Job, write

pytestmark = pytest.mark.slow

FILES = {
    "test_good.py": "import torch\ndef test_a(): pass",
    "test_bad.py": "import torch\ndef test_b(): assert False",
    "test_crash.py": "import os\ndef test_f(): os.kill(os.getpid(), 9)",
    "test_skipped.py": "import pytest\ndef test_c(): pytest.skip('no GPU')",
    "test_flaky.py": "import os, torch\ndef test_d(): assert os.path.exists('x') or os.mkdir('x')",
    "test_nested.py": "import pytest, subprocess, torch\ndef test_e():\n"
    f" assert subprocess.call('{PYTEST} test_bad.py', shell=True) == 1\n"
    " assert pytest.main(['-q', '-p', 'no:cacheprovider', 'test_bad.py']) == 1",
    "smoke.py": "import torch, unittest\nclass T(unittest.TestCase):\n"
    " def test(self): self.fail()\nunittest.main(exit=False)",
}
GOOD = f"{PYTEST} --junitxml=r.xml test_good.py"


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path, monkeypatch)
    job.install({"torch/__init__.py": ""})
    write(FILES)
    return job


@pytest.mark.parametrize(
    "code",
    [
        "import pytest; pytest.main(['test_bad.py'])",
        "import pytest, torch; pytest.main(['test_skipped.py'])",
        f"import os; os.system('{PYTEST} test_bad.py | cat')",
        "import smoke",
    ],
)
def test_a_command_that_starts_a_test_runner_without_a_report_blocks(job, code):
    assert job.test(["python", "-c", code]) == 0
    assert job.codes() == ["command_failed"]
    assert "Name its report with --junit" in job.message("command_failed")


@pytest.mark.parametrize(
    "script",
    [
        f"{PYTEST} --junitxml=r.xml test_bad.py; {GOOD}",
        f"{GOOD}; {PYTEST} --junitxml=other.xml test_bad.py | cat",
        f"{PYTEST} test_misspelt.py; {GOOD}",
        f"python smoke.py; {GOOD}",
        f"{PYTEST} --no-such-option; {GOOD}",
        f"python -c 'import os; os.system(\"{PYTEST} test_crash.py\")'; {GOOD}",
    ],
)
def test_a_failed_run_that_no_report_shows_blocks(job, script):
    assert job.test(["sh", "-c", script], "--junit r.xml") == 0
    assert "no report shows that" in job.message("command_failed")
    assert job.evidence.is_red


@pytest.mark.parametrize(
    "script",
    [
        f"{PYTEST} --junitxml=r.xml test_nested.py",
        f"{PYTEST} -k nothing; {PYTEST} -p xdist.plugin -n 2 --junitxml=r.xml test_good.py",
        f"{PYTEST} --collect-only; {GOOD}",
        f"python -c 'import unittest; unittest.TestSuite().debug()' && {GOOD}",
        " || ".join(f"{PYTEST} --junitxml={x}.xml test_flaky.py" for x in ("r", "r-retry2")),
    ],
)
def test_a_run_within_a_test_or_a_reported_retry_does_not_block(job, script):
    assert job.test(["sh", "-c", script], "--junit r.xml --optional-junit r-*.xml") == 0
    assert job.codes() == []


@pytest.mark.parametrize("workers", ["", "-p xdist.plugin -n 1"])
def test_a_retry_must_cover_the_tests_that_a_stopped_run_never_reached(job, workers):
    write(
        {"test_many.py": "import pytest\n@pytest.mark.parametrize('n', range(50))\ndef test(n): 0"}
    )
    first = f"{PYTEST} {workers} -x --junitxml=r.xml test_flaky.py test_many.py"
    script = f"{first} || {PYTEST} --junitxml=r-retry2.xml test_flaky.py"
    assert job.test(["sh", "-c", script], "--junit r.xml --optional-junit r-*.xml") == 0
    assert "selected tests. Drop -x" in job.message("command_failed")


def test_a_run_of_pytest_that_escapes_the_watch_blocks(job):
    script = f"python -c 'import torch' && PYTHONPATH=src {GOOD}"
    assert job.test(["sh", "-c", script], "--junit r.xml") == 0
    assert "was not watched" in job.message("command_failed")


@pytest.mark.parametrize(
    ("flags", "codes"),
    [("--junit r.xml --junit gpu.xml", ["no_tests"]), ("--junit *.xml", [])],
)
def test_each_named_suite_must_run_a_test(job, flags, codes):
    job.test(["sh", "-c", f"{GOOD} && {PYTEST} --junitxml=gpu.xml test_skipped.py"], flags)
    assert job.codes() == codes


def test_a_platform_option_that_differs_from_the_runners_os_is_refused(job, capsys):
    assert job.test(["python", "-c", "import torch"], "--platform windows") == 2
    assert "--platform is windows, but this runner is linux" in capsys.readouterr().err
    assert job.evidence.is_red
