"""The examples of docs/adopting.md, with the policy that it uses."""

import json
import re
import shlex
import subprocess
from fnmatch import fnmatchcase

import pytest
import yaml

from bot.config import load_config
from bot.examples import example
from bot.sandbox.wheels import build_wheels
from bot.wheels.manifest import run_prefix
from tests.support.act import ACTION, PYTHON
from tests.support.examples import ROOT, blocks, commands
from tests.support.junit import SAMPLES, suite
from tests.support.policies import adding, changed

PAGE = "adopting.md"
STAGE, OUTPUT, TEST, *_ = blocks(PAGE, "yaml")
THEROCK = example("therock.toml")
VERSION = "2.14.0+rocm10.1"
REPORTS = f"""
import pathlib, shutil, torch, unittest
folder = pathlib.Path("external-builds/pytorch/pytorch/test/test-reports/python-pytest/test_ops")
folder.mkdir(parents=True)
for sample, name in (("first", "7c1e"), ("second", "02af")):
    unittest.TestSuite().run(unittest.TestResult())
    shutil.copy(f"{SAMPLES}/pytest-{{sample}}-try.xml", folder / f"test_ops-{{name}}.xml")
(folder / "test_ops-b3d0.xml").write_text({suite(tests=0)!r})
"""
"""Leaves reports as PyTorch's runner does, each from a run of tests."""
INSTALL = f"""
python -m venv --without-pip env && echo "$PWD/env/bin" >> "$GITHUB_PATH"
python -m pip --python env install --index-url "$INDEX_URL" "torch[device-$DEVICE]=={VERSION}"
"""


@pytest.fixture
def verdict(wheelgate, tmp_path, monkeypatch):
    """The page's own command, on a list of jobs."""
    (tmp_path / "config").symlink_to(ROOT / "config")
    monkeypatch.chdir(tmp_path)

    def call(jobs, *more):
        (tmp_path / "jobs.json").write_text(jobs)
        result = wheelgate(*commands(PAGE, "verdict")[0], "--json", *more)
        [cell] = [each for each in result.json["cells"] if each["python"] == "3.12"]
        return result.status, cell

    return call


def test_verdict_names_what_held_last_nights_run(verdict):
    cell = "Build | py 3.12 | torch nightly"
    test = "Test | gfx1151 | linux-gfx1151-gpu-rocm / Test PyTorch | gfx1151"
    jobs = [
        {"id": id, "name": f"release / {cell} / {name}", "status": "completed", "conclusion": end}
        for id, name, end in [(1, cell, "success"), (2, test, "failure")]
    ]

    status, judged = verdict(json.dumps({"total_count": 2, "jobs": jobs}))

    assert (status, judged["targets"]["gfx1151"]) == (1, "failed")


def test_the_cell_of_a_wrapped_release_passes(verdict, shared):
    jobs = (shared / "inputs/jobs-wrapped-release.json").read_text()

    _, cell = verdict(jobs)

    assert (cell["ref"], cell["state"], cell["may_ship"]) == ("release/2.13", "passed", True)
    assert list(cell["targets"].values()).count("passed") == 9
    assert verdict(jobs, "--python=3.12")[0] == 0


def test_the_server_config_is_in_shadow_and_allows_the_policy(tmp_path):
    (tmp_path / "server.toml").write_text(blocks(PAGE, "toml")[0])
    [repository] = load_config(tmp_path / "server.toml").repositories.values()
    assert repository.shadow
    assert repository.checked_policy(THEROCK, "therock.toml")


@pytest.mark.parametrize(
    "command",
    [
        "plan --channel nightly --ref release/2.14 --python 3.12",
        "verdict {}/inputs/jobs-wrapped-release.json --channel fanout --workflow linux-fanout"
        " --python 3.12",
    ],
)
def test_the_channels_of_the_first_releases_guide_still_answer(wheelgate, shared, command):
    result = wheelgate(*shlex.split(command.format(shared)), f"--policy={ROOT}/config/therock.toml")

    assert (result.status, "release/2.1" in result.out) == (0, True)


def test_the_build_role_covers_the_path_that_rockrel_stages_to():
    [name] = re.findall(r"put `(\S+)` for `acme/wheels`", (ROOT / "docs" / PAGE).read_text())
    [statement] = json.loads(example("iam/build.json").replace("acme/wheels", name))["Statement"]

    folder = run_prefix("arn:aws:s3:::example-wheels/staging/", "ROCm/rockrel", 4711)

    assert fnmatchcase(folder, statement["Resource"])


def checkout_pytorch(folder):
    """A repository with one commit, whose SHA is returned."""
    folder.mkdir(parents=True)
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for arguments in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "a"]):
        subprocess.run([*git, *arguments], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def their_workflow(targets, localise):
    """The page's steps, with just enough of TheRock's jobs around them."""

    def job(name, steps, own=()):
        owner, commit = ACTION.split("@")
        steps = localise(steps).replace("OWNER/wheelgate", owner).replace("COMMIT", commit)
        setup = {"uses": "actions/setup-python@v6", "with": {"python-version": PYTHON}}
        steps = [
            {"uses": "actions/checkout@v5", "with": {"ref": "theirs"}},
            setup,
            *own,
            *yaml.safe_load(steps),
        ]
        return {"name": name, "runs-on": "ubuntu-latest", "steps": steps}

    build = job("Build", STAGE) | {"outputs": yaml.safe_load(OUTPUT)}
    test = job("${{ matrix.family }}", TEST, [{"run": INSTALL}])
    test |= {"needs": "build", "strategy": {"matrix": {"include": targets}}}
    test["env"] = {
        "AMDGPU_FAMILY": "${{ matrix.family }}",
        "DEVICE": "${{ matrix.device }}",
        "INDEX_URL": "${{ needs.build.outputs.package_index_url }}",
    }
    names = ("python_version", "pytorch_git_ref", "amdgpu_families", "release_type")
    return {
        "name": "Theirs",
        "on": {"workflow_dispatch": {"inputs": {name: {"type": "string"} for name in names}}},
        "env": {"PACKAGE_DIST_DIR": "dist"},
        "jobs": {"build": build, "test": test},
    }


@pytest.mark.slow
async def test_the_steps_stage_install_and_prove_a_build_that_then_ships(idle_world, act, tmp_path):
    policy = adding("workflows.linux", "require_evidence = true")
    policy = re.sub(r"(?m)^test_steps = .*", 'test_steps = ["Run PyTorch tests"]', policy)
    world = await idle_world.start(changed('python = ["3.12"]', f'python = ["{PYTHON}"]', policy))
    story = await world.new_ref("release/2.14")
    (world.stores / "nightly").mkdir(exist_ok=True)
    devices = {name: family.devices[0] for name, family in world.policy.families.items()}
    act.source = tmp_path / "TheRock"
    commit = checkout_pytorch(act.source / "external-builds/pytorch/pytorch")
    (act.source / "external-builds/pytorch/run_pytorch_tests.py").write_text(REPORTS)
    wheels = {"devices": list(devices.values()), "packages": ["torch", "torchaudio"]}
    build_wheels(act.source / "dist", platform="linux", python=PYTHON, version=VERSION, **wheels)
    targets = [{"family": family, "device": devices[family]} for family in story.cell.tested]

    await act.play(
        story.run,
        {"theirs.yml": yaml.dump(their_workflow(targets, world.localise), width=200)},
        "theirs.yml",
        inputs={
            "python_version": PYTHON,
            "pytorch_git_ref": "release/2.14",
            "amdgpu_families": ";".join(devices),
            "release_type": "nightly",
        },
        variables={"WHEELGATE_BUILD_ROLE": "build"},
        job=lambda name: story.cell.job(None if name == "Build" else name),
    )
    await story.finish()

    assert story.check.conclusion == "success", story.summary
    assert await world.pip_install("torch[device-gfx1151]", python=PYTHON) == VERSION
    assert commit in world.receipts()[0].model_dump_json()
    assert "boto3" not in act.downloads
