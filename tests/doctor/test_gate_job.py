"""Checks of the gate job. Each test changes one thing in a workflow from `init`."""

import pytest

from tests.support.act import ACTION
from tests.support.policies import changed

PUBLISH = "      - uses: pypa/gh-action-pypi-publish@v1\n"
JUDGE, HAND_ON = "      - name: Judge the run\n", "--to passed/files\n"
NEEDS, PERMISSION = "    needs: gate\n", "      actions: read # For the run's jobs and records.\n"
IF = "${{ !cancelled() && needs.gate.result == 'success' }}"
UPLOAD = "      - run: twine upload passed/files/pypi/*\n"
TEST = "}}\n            test --platform"


@pytest.fixture
def doctor(wheelgate, tmp_path):
    """Returns what it finds in a starter after some replacements, beside some further files."""

    def call(*edits, files=None, app=False):
        wheelgate("init", tmp_path, "--action", ACTION, *([] if app else ["--no-server"]))
        path = tmp_path / ".github/workflows" / ("wheels-cell.yml" if app else "release.yml")
        for old, new in edits:
            path.write_text(changed(old, new, path.read_text()))
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
        result = wheelgate("doctor", "--checkout", tmp_path, "--json")
        found = [f"{x['level']} {x['code']}: {x['message']}" for x in result.json["findings"]]
        assert result.status == any(line.startswith("error") for line in found)
        return "\n".join(found)

    return call


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("wheelgate stage", "echo", "error release_unstaged"),
        ("wheelgate stage", "true # wheelgate stage", "error release_unstaged"),
        (TEST, "}}\n            --version", "error release_unproven"),
        ("wheelgate gate --", "echo --", "error gate_missing"),
        ("[wheel, sdist]", "[wheel]", "error gate_too_early: Job 'gate' does not wait for sdist"),
        ("if: always()", "if: success()", "error gate_skipped"),
        (PERMISSION, "", "may lack actions"),
        (f"{PERMISSION}      contents: read\n", PERMISSION, "may lack contents"),
        (NEEDS, "    needs: wheel\n", "Job 'publish' uploads to PyPI without waiting for the gate"),
        (JUDGE, PUBLISH + JUDGE, "Job 'gate' uploads to PyPI without waiting for the gate"),
        (IF, "always()", "even if the gate blocks"),
        (JUDGE, f"{JUDGE}        continue-on-error: true\n", "even if the gate blocks"),
        (HAND_ON, HAND_ON + PUBLISH, "Job 'gate' uploads to PyPI other files than the gate wrote"),
        (HAND_ON, f"{HAND_ON}{UPLOAD}      - run: twine upload dist/*.tar.gz\n", "other files"),
        ("name: passed\n      - uses: pypa", "name: sdist\n      - uses: pypa", "other files"),
    ],
)
def test_each_fault_in_the_release_workflow_is_an_error(doctor, old, new, expected):
    [error] = (line for line in doctor((old, new)).splitlines() if expected in line)
    assert error.startswith("error")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if: always()", "if: ${{ !cancelled() && github.ref_type == 'tag' }}"),
        (
            f"permissions:\n{PERMISSION}      contents: read\n      checks: read",
            "permissions: read-all",
        ),
        (IF, "always() && needs.gate.result == 'success'"),
        (IF, "${{ !cancelled() && !failure() }}"),
        (HAND_ON, HAND_ON + UPLOAD),
        ("-m build --sdist", "-m build --sdist\n          twine upload -r testpypi dist/*"),
    ],
)
def test_equivalent_correct_workflows_have_no_findings(doctor, old, new):
    assert doctor((old, new)) == ""


@pytest.mark.parametrize(
    "step",
    [
        "run: python -m twine upload dist/*",
        "run: uv publish",
        "uses: pypa/gh-action-pypi-publish@release/v1",
        "{ uses: PyO3/maturin-action@v1, with: { command: upload } }",
    ],
)
def test_an_upload_in_a_workflow_of_the_app_is_an_error(doctor, step):
    staging = "      - name: Stage wheels\n"
    found = doctor((staging, f"      - {step}\n{staging}"), app=True)
    assert (
        found == "error upload_past_gate: Job 'cell' uploads to PyPI without waiting for the gate."
    )


@pytest.mark.parametrize(("command", "code"), [("stage", "unstaged"), ("test", "unproven")])
def test_a_workflow_of_the_app_needs_both_records(doctor, command, code):
    assert doctor((f"wheelgate {command}", "echo"), app=True).startswith(f"error release_{code}")


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        ("pyproject.toml", """test-command = 'python "/host$WHEELGATE_CLIENT" test -- x'""", True),
        ("ci.py", 'run(["wheelgate", "evidence"])', True),
        ("ci.sh", "# wheelgate test", False),
        ("README.md", "wheelgate test", False),
    ],
)
def test_another_file_of_the_checkout_may_write_the_evidence(doctor, name, text, counts):
    found = doctor((TEST, "}}\n            --version"), files={name: text})
    assert ("release_unproven" not in found) == counts


def test_an_older_workflow_that_still_publishes_is_named(doctor):
    older = f"on: push\njobs:\n  upload:\n    steps:\n{PUBLISH}"
    found = doctor(files={".github/workflows/publish.yaml": older})
    assert found == "warning upload_past_gate: It uploads to PyPI, and no gate judges it."
