"""A self-test of one of the build's dependencies, such as `rocm-sdk test`, beside the suite."""

from functools import partial

import pytest

from bot.wheels.manifest import StagedFile
from tests.support import wrapped
from tests.support.wrapped import PYTEST, Job, write

pytestmark = pytest.mark.slow

UNITTEST = "import unittest; unittest.TextTestRunner().run(unittest.TestSuite([{}]))"
SELF_TEST = ["python", "-c", "import sdk; " + UNITTEST.format("")]


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(wrapped, "StagedFile", partial(StagedFile, dependencies=("sdk",)))
    job = Job(tmp_path, monkeypatch)
    for project in ("torch", "sdk", "other"):
        job.install({f"{project}/__init__.py": ""}, project, staged=project == "torch")
    return job


def test_a_self_test_blocks_until_another_command_imports_the_build(job):
    job.test(SELF_TEST)
    assert job.codes() == ["command_failed"]

    job.test(["python", "-c", "import torch"])
    assert job.codes() == []


@pytest.mark.parametrize(
    ("command", "flags"),
    [(["python", "-c", "import other"], ""), (f"{PYTEST} --junitxml=t.xml", "--junit t.xml")],
    ids=["no dependency", "a suite"],
)
def test_any_other_command_must_import_the_build_itself(job, command, flags):
    write({"test_a.py": "def test_a(): import sdk"})
    job.test(["python", "-c", "import torch"])
    job.test(command, flags)

    assert job.codes() == ["not_imported"]


@pytest.mark.parametrize(
    "code",
    [
        "import sdk, torch; " + UNITTEST.format(""),
        "import sdk; " + UNITTEST.format("unittest.FunctionTestCase(lambda: 1 / 0)"),
    ],
    ids=["it uses the build", "it drops a failure"],
)
def test_a_reportless_test_runner_blocks_if_it_imports_the_build_or_hides_a_failure(job, code):
    job.test(["python", "-c", "import torch"])
    job.test(["python", "-c", code])

    assert job.codes() == ["command_failed"]
