"""From `init` to an install: the workflows' steps as written, on MinIO, under its IAM policies."""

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
from tests.support.examples import ROOT, assume, blocks, commands, role
from tests.support.installs import Venv
from tests.support.runner import Runner, expand, play_workflow

PAGE, WORKFLOW = "getting-started.md", ".github/workflows/wheels.yml"
PYTHON = "{}.{}".format(*sys.version_info)
"""The runner has no other, whatever setup-python asks for, and the gate checks the version."""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import glob, os, shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if cuda := os.environ.get("CELL_CUDA"):
        import torch
        assert torch.__version__ == "2.8.0+cu" + cuda
        assert os.environ["TORCH_CUDA_ARCH_LIST"] == "12.0"
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""
TEST = """
import os, acme_kernels
def test_the_installed_wheel():
    assert "site-packages" in acme_kernels.__file__
    assert os.environ["FAMILY"] != "broken"
"""
TEST_OF_TORCHAUDIO = """
import importlib.util, os, pathlib, torch
def test_the_library_is_beside_the_torch_of_its_cell():
    package = pathlib.Path(importlib.util.find_spec("torchaudio").origin).parent
    assert list(package.glob("lib/*.so"))
    assert torch.__version__ == "2.8.0+cu" + os.environ["CELL_CUDA"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A checkout that builds one wheel and tests it."""
    folder = tmp_path / "project"
    make_wheel(folder, "acme-kernels", "1.0.dev7")
    (folder / "tests").mkdir()
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "tests/test_it.py": TEST}
    for name, text in (files | {"acme_kernels.py": ""}).items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    return folder


class Guide:
    """Takes the guide's steps in a project."""

    def __init__(self, world, project, minio, bucket, monkeypatch):
        self.world, self.project, self.minio, self.bucket = world, project, minio, bucket
        self.monkeypatch, self.log = monkeypatch, ""
        self.usual_index = f"{world.index_url.rstrip('/')}/usual/"

    def serve(self, index, *wheels):
        """Put wheels on an index that is not the bucket's."""
        for wheel in wheels:
            folder = self.world.stores / index / wheel.name.partition("-")[0].replace("_", "-")
            folder.mkdir(parents=True)
            shutil.copy(wheel, folder)
            (folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')

    def iam(self, name):
        return json.loads(self.files[f".github/wheelgate-iam/{name}.json"])

    async def set_up(self, *options):
        world, bucket = self.world, self.bucket
        init = [*commands(PAGE, "init")[0], "--python", PYTHON, "--repository", "acme/wheels"]
        assert main.run([*init, "--bucket", bucket.name, "--url", bucket.url, *options]) == 0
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
        """Returns the one run that was dispatched, once its jobs have ended."""
        await self.world.settle()
        [self.run] = self.world.repo.runs
        context = {f"inputs.{name}": value for name, value in self.run.inputs.items()}
        await play_workflow(self.files, WORKFLOW, context, self._job)
        self.run.finish()
        await self.world.settle()
        return self.run

    async def _job(self, name, workflow, definition, context):
        world = self.world
        world.clock.advance(1)
        job = self.run.add_job(name).start()
        context |= {"vars.WHEELGATE_BUILD_ROLE": "build", "vars.WHEELGATE_PULLS_ROLE": "pulls"}
        if family := context.get("matrix.family"):
            platform = name.partition(" ")[0]
            assert expand(definition["runs-on"], context) == f"{platform}-{family}"
        runner = Runner(
            world.root / str(job.id),
            self.run,
            context,
            index_url=self.usual_index,
            source=self.project,
            credentials=lambda name: role(self.minio, self.iam(name)),
        )
        runner.set(workflow.get("env", {}) | definition.get("env", {}))
        runner.set({"PYTHONPATH": f"{ROOT}:{runner.environ['PYTHONPATH']}"})
        steps = await runner.steps(definition["steps"])
        print(runner.log)
        self.log += runner.log
        failed = "failure" in steps.values()
        job.finish("failure" if failed else "success", steps=steps)
        outputs = definition.get("outputs", {})
        return None if failed else {k: expand(v, runner.context) for k, v in outputs.items()}


@pytest.fixture
def guide(idle_world, project, minio, bucket, monkeypatch):
    return Guide(idle_world, project, minio, bucket, monkeypatch)


async def test_what_init_writes_ships_a_wheel_that_pip_installs(guide):
    world = guide.world
    await guide.set_up()
    await guide.build()
    run = await guide.play()

    assert (await world.db.builds.first(run_id=run.id)).id in run.title
    assert world.repo.checks[-1].conclusion == "success"
    index = world.policy.channels["nightly"].release_url
    installed = await world.pip(index, "acme-kernels", platform="linux", python=PYTHON)
    assert installed == {"acme-kernels": "1.0.dev7"}
    [receipt] = world.receipts()
    assert [(t.family, t.tests) for t in receipt.cells[0].targets] == [("sm80", 1), ("sm90", 1)]
    status, printed = await world.wheelgate(*commands(PAGE, "doctor")[1])
    assert (status, printed.splitlines()[-1]) == (0, "0 errors, 0 warnings, 0 checks skipped.")


async def test_on_windows_a_pull_requests_failing_test_leaves_evidence(guide):
    """The steps take their Windows branches, though under Linux."""
    await guide.set_up("--platform", "windows", "--families", "broken", "--pull-requests")
    guide.world.repo.open_pull(branch="faster")
    head = guide.world.repo.head("faster")
    run = await guide.play()

    assert [each.name.split("-")[1:3] for each in run.artifacts] == [
        ["manifest", "windows"],
        ["evidence", "windows"],
    ]
    assert guide.log.startswith(f"Checked out {head.sha}\n")
    assert f"{guide.bucket.url}pulls/acme/wheels/" in guide.log
    check = next(each for each in guide.world.repo.checks[::-1] if each.details_url == run.html_url)
    assert check.conclusion == "failure"
    assert "The test of broken failed in step 'Run tests'" in check.output["summary"]


async def test_a_tag_releases_a_real_extension_that_pip_and_uv_install(guide, project, tmp_path):
    """torchaudio pins torch==2.8.0. A small stand-in for that needs a real project in turn."""
    world, real = guide.world, tmp_path / "real"
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    download += ["--quiet", "--retries=0", "--disable-pip-version-check", f"--dest={real}"]
    if subprocess.run([*download, "torchaudio==2.8.0", "filelock"], check=False).returncode:
        pytest.skip("no package index answers")
    filelock, torchaudio = sorted(real.iterdir())
    next(project.glob("*.whl")).unlink()
    shutil.copy(torchaudio, project)
    (project / "tests/test_it.py").write_text(TEST_OF_TORCHAUDIO)
    guide.serve("usual", filelock, make_wheel(real, "pytest", "9"))
    for cuda in ("cu126", "cu130"):
        guide.serve(
            cuda, filelock, make_wheel(real, "torch", f"2.8.0+{cuda}", requires=["filelock"])
        )

    await guide.set_up(
        *("--package", "torchaudio", "--families", "sm120", "--axis", "cuda=126,130"),
        *("--torch", "2.8.0", "--torch-index", guide.usual_index.replace("usual", "cu{cuda}")),
        *("--tags", "v{version}", "--installer", "uv"),
    )
    world.repo.tag("v2.8.0")
    await guide.play()

    check = world.repo.checks[-1]
    assert check.conclusion == "success", check.output["summary"]
    assert guide.log.startswith("Checked out refs/tags/v2.8.0\n")
    [receipt] = world.receipts("release")
    assert len(receipt.cells) == 2
    for installer, start in (("pip", "pip install"), ("uv", "uv pip install")):
        command = re.search(f"`({start} .*?)`", check.output["summary"])[1]
        env = Venv.create(tmp_path / installer)
        await asyncio.to_thread(paste, command, env, guide.usual_index)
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
