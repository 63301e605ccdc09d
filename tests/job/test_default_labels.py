"""One test command must serve every Python and tag, as cibuildwheel's does."""

import pytest

from handlers.job.main import run
from tests.support.wrapped import PYTHON, Job

LABELS = ["--platform=linux", "--out=out/e.json"]
COMMANDS = [
    ["test", *LABELS, "--", "python", "-c", "pass"],
    ["evidence", *LABELS, "--environment=python"],
]


@pytest.mark.parametrize("command", COMMANDS)
def test_python_defaults_to_the_environments_and_ref_to_github_ref_name(
    command, tmp_path, monkeypatch
):
    job = Job(tmp_path, monkeypatch)
    assert run(command) == 2

    monkeypatch.setenv("GITHUB_REF_NAME", "v1.0")

    assert run(command) == 0
    assert (job.evidence.python, job.evidence.ref) == (PYTHON, "v1.0")


def test_an_install_report_needs_the_python(tmp_path, monkeypatch, capsys):
    Job(tmp_path, monkeypatch)

    assert run(["evidence", *LABELS, "--ref=main", "--install-report=r.json"]) == 2
    assert "with --python" in capsys.readouterr().err
