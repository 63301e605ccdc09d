"""Runs `wheelgate stage`, pip, pytest and `wheelgate evidence` so that each field gets a value."""

import json
import sys
import venv

from bot.sandbox.clients import pip_install
from bot.sandbox.wheels import build_wheels, make_sdist
from tests.released.making import Job
from tests.released.saved import SECOND
from tests.released.saved_store import STORE

VERSION = "2.14.0+rocm7.1"
CELL = ["--platform", "linux", "--python", "3.12", "--ref", "release/2.14", "--axis", "sdk=7.1"]
TESTS = """
import os
import pytest

def test_device():
    import amd_torch_device_gfx942

@pytest.mark.skip(reason="It needs two GPUs.")
def test_all_reduce():
    pass

def test_flaky():
    if "WARM" not in os.environ:
        raise TimeoutError("The first call took too long")

def test_conv():
    raise ArithmeticError("Mismatch of 0.3 in “größe”")
"""


def make_uploads(root, minio):
    assert sys.version_info[:2] == (3, 11), "The policy's test_python names this interpreter."
    job = Job(SECOND, root, minio)
    cell = {"platform": "linux", "python": "3.12"}
    wheels = {"version": VERSION, "devices": ["gfx942"], "packages": ["torch", "triton"]}
    build_wheels(root / "dist", **cell, **wheels)
    make_sdist(root / "dist", "torch", VERSION)
    outputs = job.wheelgate(
        *("stage", "dist", "--to", f"{STORE}staging/", *CELL, "--families", "gfx94X", "--sdists"),
        *("--commit", "c0ffee00" * 5, "--source", f"acme/triton@{'decaf000' * 5}"),
        *("--manifest", "manifest.json"),
    )

    venv.create(root / "env", symlinks=True)
    [site] = root.glob("env/lib/python*/site-packages")
    (root / "site").symlink_to(site)
    wanted = [f"torch[device-gfx942]=={outputs['torch_version']}"]
    report = pip_install(outputs["index_url"], wanted, site, **cell)
    (root / "pip.json").write_text(json.dumps(report))
    (root / "test_torch.py").write_text(TESTS)
    (root / "test_onnx.py").write_text("import pytest\npytest.importorskip('onnx')\n")
    job.python("pytest", "test_torch.py", "--junitxml=failed.xml", status=1)
    job.python(
        "pytest",
        "test_torch.py",
        "test_onnx.py",
        "--junitxml=first.xml",
        "-k",
        "not conv",
        status=1,
    )
    job.environ["WARM"] = "1"
    job.python("pytest", "test_torch.py", "--junitxml=retry.xml", "-k", "flaky")

    def evidence(name, shard, *flags):
        leg = [*CELL, "--family", "gfx94X", "--axis", f"shard={shard}"]
        leg += ["--axis", "test_python=3.11"]
        job.wheelgate("evidence", *leg, *flags, "--out", f"evidence-{name}.json")

    by_report = ["--install-report", "pip.json"]
    passed = ["--junit", "first.xml", "--optional-junit", "retry.xml"]
    evidence("failed", 1, *by_report, "--junit", "failed.xml", "--junit", "absent.xml")
    evidence("passed", 1, *by_report, *passed)
    job.environ["PYTHONPATH"] = "site"
    evidence("environment", 2, "--environment", "env/bin/python", *passed)
    job.save()
