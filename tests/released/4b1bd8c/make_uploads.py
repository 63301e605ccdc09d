"""Runs `wheelgate stage`, pip, pytest and `wheelgate evidence` as a workflow's jobs do."""

import json
import os
import subprocess
import sys
from pathlib import Path

from bot.sandbox.clients import pip_install
from bot.sandbox.wheels import build_wheels
from tests.released import saved, saved_store

VERSION = "2.14.0+rocm7.1"
CELL = ["--platform", "linux", "--python", "3.12", "--ref", "release/2.14"]
TESTS = f"""
import pytest
import torch

def test_version():
    assert torch.__version__ == {VERSION!r}

def test_device():
    import amd_torch_device_gfx942

@pytest.mark.skip(reason="It needs two GPUs.")
def test_all_reduce():
    pass

def test_conv():
    raise ArithmeticError("Mismatch of 0.3")
"""


def make_uploads(root, minio):
    saved_store.restore(minio, {})
    job = {"GITHUB_REPOSITORY": "acme/wheels", "GITHUB_RUN_ID": "4711", "GITHUB_RUN_ATTEMPT": "1"}
    job |= {"GITHUB_OUTPUT": "output", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    job |= {"PYTHONPATH": os.pathsep.join([str(Path.cwd()), "site"])}
    names = {}

    def python(*arguments, status=0):
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=root, env=os.environ | job, capture_output=True)
        assert done.returncode == status, done

    def wheelgate(*arguments):
        """Keeps the file that is named last, and returns the step's outputs."""
        (root / "output").write_text("")
        python("handlers.cli", *arguments)
        text = (root / arguments[-1]).read_text().replace(minio.endpoint, saved.MINIO)
        saved.write_text(f"uploads/{arguments[-1]}", text)
        outputs = dict(line.split("=", 1) for line in (root / "output").read_text().splitlines())
        [names[arguments[-1]]] = [v for name, v in outputs.items() if name.endswith("_artifact")]
        return outputs

    wheels = {"version": VERSION, "devices": ["gfx942"], "packages": ["torch"]}
    build_wheels(root / "dist", platform="linux", python="3.12", **wheels)
    stage = ["stage", "dist", "--to", f"{saved_store.STORE}staging/", *CELL, "--families", "gfx94X"]
    outputs = wheelgate(*stage, "--commit", "c0ffee00" * 5, "--manifest", "manifest.json")

    wanted = [f"torch[device-gfx942]=={outputs['torch_version']}"]
    cell = {"platform": "linux", "python": "3.12"}
    report = pip_install(outputs["index_url"], wanted, root / "site", **cell)
    (root / "pip.json").write_text(json.dumps(report))
    (root / "test_torch.py").write_text(TESTS)
    python("pytest", "test_torch.py", "--junitxml=passed.xml", "-k", "not conv")
    python("pytest", "test_torch.py", "--junitxml=failed.xml", status=1)
    for name in ("passed", "failed"):
        evidence = ["evidence", *CELL, "--family", "gfx94X", "--install-report", "pip.json"]
        wheelgate(*evidence, "--junit", f"{name}.xml", "--out", f"evidence-{name}.json")

    saved.write_json("uploads/artifact-names.json", names)
    saved.write_json("uploads/store.json", saved_store.save(minio))
