"""The examples of docs/adopting.md, with the policy that it uses."""

import json
import sys

import pytest
import yaml

from bot.config import load_config
from bot.doctor.workflows import workflow_findings
from bot.examples import example
from bot.policy.load import load_policy
from bot.sandbox.wheels import build_wheels
from tests.support.examples import ROOT, blocks, commands
from tests.support.junit import SAMPLES, case, suite
from tests.support.policies import adding, changed
from tests.support.runner import Runner

PAGE = "adopting.md"
STAGE, INSTALL, EVIDENCE, DISPATCH = blocks(PAGE, "yaml")
THEROCK = example("therock.toml")
VERSION = "2.14.0+rocm10.1"
PYTHON = "{}.{}".format(*sys.version_info)
"""The runner has no other, and the gate checks the version."""
TESTS = f"""
- name: Leave reports as PyTorch's runner does
  run: |
    mkdir -p "$REPORTS/python-pytest/test_ops" && cd "$_"
    cp "{SAMPLES}/pytest-first-try.xml" test_ops-7c1e.xml
    cp "{SAMPLES}/pytest-second-try.xml" test_ops-02af.xml
    echo '{suite(tests=0)}' > test_ops-b3d0.xml
"""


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
    policy = adding("workflows.linux", "require_evidence = true")
    world = await idle_world.start(changed('python = ["3.12"]', f'python = ["{PYTHON}"]', policy))
    story = await world.new_ref("release/2.14")
    cell = story.cell
    (world.stores / "nightly").mkdir(exist_ok=True)

    async def play(family, steps, environ, **inputs):
        world.clock.advance(1)
        job = cell.job(family).start()
        inputs |= {"python_version": PYTHON, "pytorch_git_ref": "release/2.14"}
        context = {f"inputs.{name}": value for name, value in inputs.items()}
        runner = Runner(tmp_path / str(job.id), story.run, context, index_url=world.index_url)
        site = runner.temp / "site"
        paths = f"{site}:{ROOT}:{runner.environ['PYTHONPATH']}"
        runner.set(environ | {"PIP_TARGET": site, "PYTHONPATH": paths, "REPORTS": "test-reports"})
        (runner.workspace / "test-reports").mkdir()
        (runner.workspace / "test-reports/old.xml").write_text(suite(case("fail")))
        done = await runner.steps(yaml.safe_load(world.localise(steps)))
        assert set(done.values()) == {"success"}, runner.log
        job.finish("success", steps=cell.steps("success"))
        return runner.context

    devices = {name: family.devices[0] for name, family in world.policy.families.items()}
    wheels = {"devices": list(devices.values()), "packages": ["torch", "torchaudio"]}
    build_wheels(tmp_path / "dist", platform="linux", python=PYTHON, version=VERSION, **wheels)
    environ = {"PACKAGE_DIST_DIR": tmp_path / "dist", "PYTORCH_SHA": "a" * 40}
    staged = await play(None, STAGE, environ, amdgpu_families=";".join(devices))
    for family in cell.tested:
        await play(
            family,
            INSTALL + TESTS + EVIDENCE,
            {"DEVICE": devices[family]},
            amdgpu_family=family,
            package_index_url=staged["steps.stage.outputs.index_url"],
            torch_version=staged["steps.stage.outputs.torch_version"],
        )
    await story.finish()

    assert await world.pip_install("torch[device-gfx1151]", python=PYTHON) == VERSION
