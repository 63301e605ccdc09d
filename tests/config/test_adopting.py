"""The examples of docs/adopting.md, with the policy that it uses."""

import json

import pytest
import yaml

from bot.config import load_config
from bot.doctor.workflows import workflow_findings
from bot.examples import example
from bot.policy.load import load_policy
from bot.sandbox.wheels import build_wheels
from tests.support.examples import ROOT, blocks, commands
from tests.support.policies import adding
from tests.support.runner import Runner

PAGE = "adopting.md"
STAGE, INSTALL, EVIDENCE, DISPATCH = blocks(PAGE, "yaml")
THEROCK = example("therock.toml")
VERSION = "2.14.0+rocm10.1"


def test_verdict_names_what_held_last_nights_run(wheelgate, tmp_path, monkeypatch):
    cell = "Build | py 3.12 | torch nightly"
    test = "Test | gfx1151 | linux-gfx1151-gpu-rocm / Test PyTorch | gfx1151"
    jobs = [
        {"id": 1, "name": f"{cell} / {cell}", "status": "completed", "conclusion": "success"},
        {"id": 2, "name": f"{cell} / {test}", "status": "completed", "conclusion": "failure"},
    ]
    (tmp_path / "jobs.json").write_text(json.dumps({"total_count": 2, "jobs": jobs}))
    (tmp_path / "config").symlink_to(ROOT / "config")
    monkeypatch.chdir(tmp_path)

    result = wheelgate(*commands(PAGE, "verdict")[0], "--json")

    [judged] = [each for each in result.json["cells"] if each["python"] == "3.12"]
    assert (result.status, judged["targets"]["gfx1151"]) == (1, "failed")


def test_the_server_config_is_in_shadow_and_allows_the_policy(tmp_path):
    (tmp_path / "server.toml").write_text(blocks(PAGE, "toml")[0])
    [repository] = load_config(tmp_path / "server.toml").repositories.values()
    assert repository.shadow
    assert repository.checked_policy(THEROCK, "therock.toml")


def test_the_workflow_changes_meet_what_the_policy_dispatches(wheelgate, monkeypatch):
    monkeypatch.chdir(ROOT)
    linux, _windows = wheelgate(*commands(PAGE, "plan")[0], "--json").json["runs"]
    workflow = yaml.load(DISPATCH, yaml.BaseLoader) | {"jobs": {}}
    existing = ["python_version", "pytorch_git_ref", "amdgpu_families", "test_amdgpu_families"]
    workflow["on"]["workflow_dispatch"]["inputs"] |= {x: {} for x in [*existing, "rocm_version"]}

    texts = {linux["workflow"]: yaml.dump(workflow)}
    assert list(workflow_findings(load_policy(THEROCK), texts, enterprise=True)) == []


@pytest.mark.slow
async def test_the_steps_stage_install_and_prove_a_build_that_then_ships(idle_world, tmp_path):
    world = await idle_world.start(adding("workflows.linux", "require_evidence = true"))
    story = await world.new_ref("release/2.14")
    cell = story.cell
    (world.stores / "nightly").mkdir(exist_ok=True)

    async def play(family, steps, environ, **inputs):
        world.clock.advance(1)
        job = cell.job(family).start()
        inputs |= {"python_version": "3.12", "pytorch_git_ref": "release/2.14"}
        context = {f"inputs.{name}": value for name, value in inputs.items()}
        runner = Runner(tmp_path / str(job.id), story.run, context, index_url=world.index_url)
        runner.set(environ | {"PIP_TARGET": runner.temp / "site"})
        reports = runner.workspace / "test-reports"
        reports.mkdir()
        (reports / "a.xml").write_text("<testsuite><testcase name='a'/></testsuite>")
        done = await runner.steps(yaml.safe_load(world.localise(steps)))
        assert set(done.values()) == {"success"}, runner.log
        job.finish("success", steps=cell.steps("success"))
        return runner.context

    devices = {name: family.devices[0] for name, family in world.policy.families.items()}
    wheels = {"devices": list(devices.values()), "packages": ["torch", "torchaudio"]}
    build_wheels(tmp_path / "dist", platform="linux", python="3.12", version=VERSION, **wheels)
    environ = {"PACKAGE_DIST_DIR": tmp_path / "dist", "PYTORCH_SHA": "a" * 40}
    staged = await play(None, STAGE, environ, amdgpu_families=";".join(devices))
    for family in cell.tested:
        await play(
            family,
            INSTALL + EVIDENCE,
            {"DEVICE": devices[family], "PIP_PYTHON_VERSION": "3.12", "PIP_ONLY_BINARY": ":all:"}
            | {"PIP_PLATFORM": "linux_x86_64"},
            amdgpu_family=family,
            package_index_url=staged["steps.stage.outputs.index_url"],
            torch_version=staged["steps.stage.outputs.torch_version"],
        )
    await story.finish()

    assert await world.pip_install("torch[device-gfx1151]") == VERSION
