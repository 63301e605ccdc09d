"""From `init` to pip: the workflow's steps as written, on MinIO, under the IAM policies."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from bot.policy.load import DEFAULT_PATH, load_policy
from bot.sandbox.wheels import make_wheel
from handlers.cli import main
from tests.support.examples import ROOT, assume, blocks, commands, iam, role
from tests.support.runner import Runner, evaluate, expand

PAGE = "getting-started.md"
PYTHON = "{}.{}".format(*sys.version_info)
"""The runner has no other, whatever setup-python asks for, and the gate checks the version."""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import glob, os, shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""
TEST = """
import os, acme_kernels
def test_the_installed_wheel():
    assert "site-packages" in acme_kernels.__file__
    assert os.environ["FAMILY"] != "broken"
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


@pytest.fixture
def follow_the_guide(idle_world, project, minio, bucket, monkeypatch):
    """Returns the run that `wheelgate build` started, once its jobs have ended."""
    world = idle_world

    async def follow(*options):
        [init] = commands(PAGE, "init")
        options = ("--python", PYTHON, *options)
        assert main.run([*init, "--bucket", bucket.name, "--url", bucket.url, *options]) == 0
        assert main.run(commands(PAGE, "doctor")[0]) == 0
        files = {str(path): path.read_text() for path in Path(".github").rglob("*.*")}
        workflow = yaml.load(files[".github/workflows/wheels.yml"], yaml.BaseLoader)
        inputs = {
            name: {"required": "required" in spec, "choices": spec.get("options", ())}
            for name, spec in workflow["on"]["workflow_dispatch"]["inputs"].items()
        }
        world.repo.add_workflow("wheels.yml", inputs, run_name=workflow["run-name"])
        world.repo.push(files=files)
        world.rig.policy = load_policy(files[DEFAULT_PATH])

        minio.client.put_bucket_policy(Bucket=bucket.name, Policy=json.dumps(iam("bucket", bucket)))
        assume(monkeypatch, minio, iam("bot", bucket))
        [config] = blocks(PAGE, "toml")
        (world.root / "server.toml").write_text(config.replace("acme-wheels", bucket.name))
        await world.rig.start()
        status, printed = await world.wheelgate(*commands(PAGE, "build")[0])
        assert status == 0, printed
        await world.settle()

        [run] = world.repo.runs
        context = {f"inputs.{name}": value for name, value in run.inputs.items()}
        build, test = workflow["jobs"]["build"], workflow["jobs"]["test"]
        outputs = await play(run, workflow, build, context)
        context |= {f"needs.build.outputs.{name}": value for name, value in outputs.items()}
        for family in evaluate(test["strategy"]["matrix"]["family"], context):
            runner = expand(test["runs-on"], context | {"matrix.family": family})
            assert runner == world.policy.families[family].runners[run.inputs["platform"]]
            await play(run, workflow, test, context | {"matrix.family": family})
        run.finish()
        await world.settle()
        return run

    async def play(run, workflow, definition, context):
        world.clock.advance(1)
        job = run.add_job(expand(definition["name"], context)).start()
        runner = Runner(
            world.root / str(job.id),
            run,
            context,
            index_url=world.index_url,
            source=project,
            credentials=role(minio, iam("build", bucket)),
        )
        runner.set(workflow["env"] | definition["env"])
        runner.set({"PYTHONPATH": f"{ROOT}:{runner.environ['PYTHONPATH']}"})
        steps = await runner.steps(definition["steps"])
        print(runner.log)
        job.finish("failure" if "failure" in steps.values() else "success", steps=steps)
        return {k: expand(v, runner.context) for k, v in definition.get("outputs", {}).items()}

    return follow


async def test_what_init_writes_ships_a_wheel_that_pip_installs(follow_the_guide, idle_world):
    world = idle_world
    run = await follow_the_guide()

    assert (await world.db.builds.first(run_id=run.id)).id in run.title
    assert world.repo.checks[-1].conclusion == "success"
    index = world.policy.channels["nightly"].release_url
    installed = await world.pip(index, "acme-kernels", platform="linux", python=PYTHON)
    assert installed == {"acme-kernels": "1.0.dev7"}
    [receipt] = world.receipts()
    assert [(t.family, t.tests) for t in receipt.cells[0].targets] == [("sm80", 1), ("sm90", 1)]
    status, printed = await world.wheelgate(*commands(PAGE, "doctor")[1])
    assert (status, printed) == (0, "acme/wheels\n0 errors, 0 warnings, 0 checks skipped.\n")


async def test_on_windows_a_failing_test_leaves_evidence_and_holds_the_wheel(
    follow_the_guide, idle_world
):
    """The steps take their Windows branches, though under Linux."""
    run = await follow_the_guide("--platform", "windows", "--families", "broken")

    assert [each.name.split("-")[1:3] for each in run.artifacts] == [
        ["manifest", "windows"],
        ["evidence", "windows"],
    ]
    check = idle_world.repo.checks[-1]
    assert check.conclusion == "failure"
    assert "The test of broken failed in step 'Run tests'" in check.output["summary"]
    assert idle_world.receipts() == []
