"""Runs `wheelgate stage`, pip, pytest and `wheelgate evidence` as a workflow's jobs do."""

import json

from bot.sandbox.clients import pip_install
from bot.sandbox.wheels import build_wheels
from tests.released import saved_store
from tests.released.making import Job
from tests.released.saved import FIRST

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
    job = Job(FIRST, root, minio)
    wheels = {"version": VERSION, "devices": ["gfx942"], "packages": ["torch"]}
    build_wheels(root / "dist", platform="linux", python="3.12", **wheels)
    stage = ["stage", "dist", "--to", f"{saved_store.STORE}staging/", *CELL, "--families", "gfx94X"]
    outputs = job.wheelgate(*stage, "--commit", "c0ffee00" * 5, "--manifest", "manifest.json")

    wanted = [f"torch[device-gfx942]=={outputs['torch_version']}"]
    cell = {"platform": "linux", "python": "3.12"}
    report = pip_install(outputs["index_url"], wanted, root / "site", **cell)
    (root / "pip.json").write_text(json.dumps(report))
    (root / "test_torch.py").write_text(TESTS)
    job.python("pytest", "test_torch.py", "--junitxml=passed.xml", "-k", "not conv")
    job.python("pytest", "test_torch.py", "--junitxml=failed.xml", status=1)
    for name in ("passed", "failed"):
        evidence = ["evidence", *CELL, "--family", "gfx94X", "--install-report", "pip.json"]
        job.wheelgate(*evidence, "--junit", f"{name}.xml", "--out", f"evidence-{name}.json")
    job.save()
