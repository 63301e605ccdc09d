"""config/publish.yml under the linters. tests/scenarios/test_publishing.py runs its steps."""

import subprocess

import pytest

from tests.config.test_examples import tool
from tests.support.examples import ROOT


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--no-config"]])
def test_the_publish_workflow_passes_the_linters(linter):
    command = [tool(linter[0]), *linter[1:], ROOT / "config" / "publish.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
