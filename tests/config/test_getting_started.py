"""From `init` to an install: its workflows under act, on MinIO, under its IAM policies."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bot.policy.load import DEFAULT_PATH, load_policy
from bot.sandbox.clients import isolated_environment
from bot.sandbox.wheels import make_wheel
from handlers.cli import main
from tests.support.act import ACTION, PYTHON, download, pythons
from tests.support.examples import assume, blocks, commands, role
from tests.support.installs import Venv
from tests.support.policies import changed

PAGE = "getting-started.md"
WORKFLOW, CELL = ".github/workflows/wheels.yml", ".github/workflows/wheels-cell.yml"
PROJECT = {
    "pyproject.toml": """
[build-system]
requires = ["setuptools"]

[project]
name = "acme-kernels"
version = "1.0.dev7"
""",
    "setup.py": """
from setuptools import Extension, setup
setup(
    package_dir={"": "src"},
    packages=["acme_kernels", "acme_kernels.ops"],
    ext_modules=[Extension("acme_kernels.native", ["native.c"])],
)
""",
    "native.c": """
#include <Python.h>
static PyObject *twice(PyObject *self, PyObject *number) { return PyNumber_Add(number, number); }
static PyMethodDef methods[] = {{"twice", twice, METH_O}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", NULL, 0, methods};
PyMODINIT_FUNC PyInit_native(void) {
    srand(1); /* For Python 3.10, auditwheel needs a module that links the C library. */
    return PyModuleDef_Init(&module);
}
""",
    "src/acme_kernels/__init__.py": "",
    "src/acme_kernels/ops/__init__.py": "def same(number): return number",
    "tests/test_it.py": """
import os
from acme_kernels import native, ops
def test_the_installed_wheel():
    assert ops.same(native.twice(21)) == 42
    assert os.environ["FAMILY"] != "broken"
""",
}
PREBUILT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import glob, os, shutil, torch
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    assert torch.__version__ == "2.8.0+cu" + os.environ["CELL_CUDA"]
    assert os.environ["TORCH_CUDA_ARCH_LIST"] == "12.0"
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""
TEST_OF_TORCHAUDIO = """
import importlib.util, os, pathlib, sys, torch
def test_the_library_is_beside_the_torch_of_its_cell():
    spec = importlib.util.find_spec("torchaudio")
    assert list(pathlib.Path(spec.origin).parent.glob("lib/*.so"))
    assert torch.__version__ == "2.8.0+cu" + os.environ["CELL_CUDA"]
    sys.modules["torchaudio"] = importlib.util.module_from_spec(spec)  # __init__ needs real torch.
    from torchaudio.version import __version__
    assert __version__.startswith("2.8.0")
"""


class Guide:
    """Takes the guide's steps in a project, which builds a C extension and tests it."""

    def __init__(self, world, act, project, minio, bucket, monkeypatch):
        self.world, self.act, self.minio, self.bucket = world, act, minio, bucket
        self.project, self.monkeypatch = project, monkeypatch
        act.source, act.credentials = project, lambda name: role(minio, self.iam(name))
        self.write(PROJECT)
        monkeypatch.chdir(project)

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)

    def serve(self, index, *wheels):
        """Put wheels on an index that is not the bucket's."""
        for wheel in wheels:
            folder = self.world.stores / index / wheel.name.partition("-")[0].replace("_", "-")
            folder.mkdir(parents=True)
            shutil.copy(wheel, folder)
            (folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')

    def iam(self, name):
        return json.loads(self.files[f".github/wheelgate-iam/{name}.json"])

    async def set_up(self, *options, python=(PYTHON,), edits=(), families=True):
        """`edits` are pairs of texts to replace in the cell's workflow."""
        world, bucket = self.world, self.bucket
        init = [*commands(PAGE, "init")[1], "--repository", "acme/wheels", "--action", ACTION]
        if not families:
            del init[(at := init.index("--families")) : at + 2]
        init += [f"--python={each}" for each in python]
        assert main.run([*init, "--bucket", bucket.name, "--url", bucket.url, *options]) == 0
        for old, new in edits:
            self.write({CELL: changed(old, new, Path(CELL).read_text())})
        assert main.run(commands(PAGE, "doctor")[0]) == 0
        self.files = {str(path): path.read_text() for path in Path(".github").rglob("*.*")}
        workflow = yaml.load(self.files[WORKFLOW], yaml.BaseLoader)
        declared = workflow["on"]["workflow_dispatch"]["inputs"]
        inputs = {name: {"required": "required" in spec} for name, spec in declared.items()}
        world.repo.add_workflow("wheels.yml", inputs, run_name=workflow["run-name"])
        world.repo.push(files=self.files)
        world.rig.policy = load_policy(self.files[DEFAULT_PATH])

        public = json.dumps(self.iam("bucket"))
        self.minio.client.put_bucket_policy(Bucket=bucket.name, Policy=public)
        assume(self.monkeypatch, self.minio, self.iam("bot"))
        [config] = blocks(PAGE, "toml")
        (world.root / "server.toml").write_text(config.replace("acme-wheels", bucket.name))
        await world.rig.start()
        await world.settle()

    async def build(self):
        status, printed = await self.world.wheelgate(*commands(PAGE, "build")[0])
        assert status == 0, printed

    async def play(self):
        """Returns the check of the one run that was dispatched, once its jobs have ended."""
        world = self.world
        await world.settle()
        [run] = world.repo.runs
        roles = {"WHEELGATE_BUILD_ROLE": "build", "WHEELGATE_PULLS_ROLE": "pulls"}
        labels = [each.runners["linux"] for each in world.policy.families.values()]
        await self.act.play(run, self.files, WORKFLOW, variables=roles, labels=labels)
        run.finish()
        await world.settle()
        self.run = run
        return next(each for each in world.repo.checks[::-1] if each.details_url == run.html_url)


@pytest.fixture
def guide(idle_world, act, tmp_path, minio, bucket, monkeypatch):
    return Guide(idle_world, act, tmp_path / "project", minio, bucket, monkeypatch)


async def test_a_c_extension_goes_from_its_source_to_a_release_that_pip_installs(guide, tmp_path):
    """Each job's client runs on the Python of its cell: the oldest, or the newest."""
    world = guide.world
    await guide.set_up(python=pythons())
    await guide.build()
    check = await guide.play()

    assert check.conclusion == "success", check.output["summary"]
    assert (await world.db.builds.first(run_id=guide.run.id)).id in guide.run.title
    [receipt] = world.receipts()
    tested = [[(each.family, each.tests) for each in cell.targets] for cell in receipt.cells]
    assert tested == [[("sm80", 1), ("sm90", 1)]] * 2
    assert ["-manylinux" in file.name for file in receipt.files] == [True, True]
    assert (guide.act.downloads.count("dacite"), guide.act.downloads.count("boto3")) == (6, 2)
    index = world.policy.channels["nightly"].release_url
    for version, python in pythons().items():
        assert guide.act.log.count(f"It runs on {python}.") == 3
        target = tmp_path / version
        await world.pip(index, "acme-kernels", platform=None, python=version, target=target)
        script = "from acme_kernels.native import twice; print(twice(4))"
        assert subprocess.check_output([python, "-c", script], cwd=target) == b"8\n"
    status, printed = await world.wheelgate(*commands(PAGE, "doctor")[1])
    assert (status, printed.splitlines()[-1]) == (0, "0 errors, 0 warnings, 0 checks skipped.")


async def test_a_project_without_families_is_tested_where_it_is_built(guide):
    await guide.set_up(families=False)
    await guide.build()
    check = await guide.play()

    assert check.conclusion == "success", check.output["summary"]
    assert (guide.world.policy.has_families, len(guide.world.receipts())) == (False, 1)


async def test_a_wheel_that_lacks_a_module_is_blocked_though_the_checkouts_tests_pass(guide):
    guide.write(
        {
            "setup.py": changed(', "acme_kernels.ops"', "", PROJECT["setup.py"]),
            "pytest.ini": "[pytest]\npythonpath = src\n",
            "tests/test_it.py": "from acme_kernels import ops\ndef test_it(): assert ops.same(1)",
        }
    )
    await guide.set_up("--families", "sm80")
    await guide.build()
    check = await guide.play()

    assert "1 passed" in guide.act.log
    assert (check.conclusion, guide.world.receipts()) == ("failure", [])
    assert "source/src/acme_kernels" in check.output["summary"].replace("\\", "")


async def test_a_wheel_that_cannot_be_imported_is_blocked_though_no_test_imports_it(guide):
    guide.write(
        {
            "src/acme_kernels/__init__.py": "from . import forgotten",
            "tests/test_it.py": "def test_it(): pass",
        }
    )
    await guide.set_up("--families", "sm80")
    await guide.build()
    check = await guide.play()

    assert (check.conclusion, guide.world.receipts()) == ("failure", [])
    assert "failed in step 'Import the wheel'" in check.output["summary"]


async def test_a_pull_requests_failing_test_leaves_evidence(guide):
    await guide.set_up("--families", "broken", "--pull-requests")
    guide.world.repo.open_pull(branch="faster")
    check = await guide.play()

    assert guide.act.checked_out[0] == guide.world.repo.head("faster").sha
    assert f"{guide.bucket.url}pulls/acme/wheels/" in guide.act.log
    assert [each.name.split("-")[1] for each in guide.run.artifacts] == ["manifest", "evidence"]
    assert check.conclusion == "failure"
    assert "broken' failed in step 'Run tests'" in check.output["summary"]
    assert "tests.test_it::test_the_installed_wheel" in check.output["summary"]


async def test_a_tag_releases_a_real_extension_that_pip_and_uv_install(guide, tmp_path):
    """torchaudio pins torch==2.8.0. A small stand-in for that needs a real project in turn."""
    world, real = guide.world, tmp_path / "real"
    filelock, torchaudio = download(real, "--no-deps", "torchaudio==2.8.0", "filelock")
    shutil.copy(torchaudio, guide.project)
    guide.write(
        {"pyproject.toml": PREBUILT, "backend.py": BACKEND, "tests/test_it.py": TEST_OF_TORCHAUDIO}
    )
    guide.act.wheels.append(filelock)
    for cuda in ("cu126", "cu130"):
        guide.serve(
            cuda, filelock, make_wheel(real, "torch", f"2.8.0+{cuda}", requires=["filelock"])
        )

    await guide.set_up(
        *("--package", "torchaudio", "--families", "sm120", "--axis", "cuda=126,130"),
        *("--torch", "2.8.0", "--torch-index", f"{world.index_url}cu{{cuda}}/"),
        *("--tags", "v{version}", "--installer", "uv"),
        edits=[('MODULE: "torchaudio"', 'MODULE: "torch"')],  # It would need the real torch.
    )
    world.repo.tag("v2.8.0")
    check = await guide.play()

    assert check.conclusion == "success", check.output["summary"]
    assert guide.act.checked_out[0] == "refs/tags/v2.8.0"
    [receipt] = world.receipts("release")
    assert len(receipt.cells) == 2
    for installer, start in (("pip", "pip install"), ("uv", "uv pip install")):
        command = re.search(f"`({start} .*?)`", check.output["summary"])[1]
        env = Venv.create(tmp_path / installer)
        await asyncio.to_thread(paste, command, env, guide.act.index_url)
        [torch] = real.glob(f"torch-*+cu{re.search('/release/cuda(1..)/', command)[1]}-*")
        assert env.matching(torchaudio, torch, filelock) == ["torchaudio", "torch", "filelock"]


def paste(command, env, usual_index):
    """Run a command in the shell of a user whose environment is `env`."""
    settings = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "VIRTUAL_ENV": str(env.root),
        "PYTHONPATH": "",
        "PIP_PYTHON": env.python,
        "PIP_INDEX_URL": usual_index,
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_INDEX_URL": usual_index,
        "UV_NO_CACHE": "1",
        "UV_NO_CONFIG": "1",
    }
    subprocess.run(["sh", "-c", command], env=isolated_environment() | settings, check=True)
