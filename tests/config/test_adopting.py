"""The examples of docs/adopting.md, with the policy that it uses."""

import json
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase

import pytest
import yaml

from bot.config import load_config
from bot.examples import example
from bot.sandbox.wheels import build_wheels
from bot.wheels.manifest import run_prefix
from tests.support.examples import ROOT, blocks, commands
from tests.support.junit import SAMPLES, suite
from tests.support.policies import adding, changed
from tests.support.runner import Runner, expand

PAGE = "adopting.md"
_, STAGE, OUTPUT, EVIDENCE, *_ = blocks(PAGE, "yaml")
THEROCK = example("therock.toml")
VERSION = "2.14.0+rocm10.1"
PYTHON = "{}.{}".format(*sys.version_info)
"""The runner has no other, and the gate checks the version."""
TESTS = f"""
- name: Install as their script does
  run: python -m pip install --index-url "$INDEX_URL" "torch[device-$DEVICE]=={VERSION}"
- name: Leave reports as PyTorch's runner does
  run: |
    mkdir -p external-builds/pytorch/pytorch/test/test-reports/python-pytest/test_ops && cd "$_"
    cp "{SAMPLES}/pytest-first-try.xml" test_ops-7c1e.xml
    cp "{SAMPLES}/pytest-second-try.xml" test_ops-02af.xml
    echo '{suite(tests=0)}' > test_ops-b3d0.xml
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


@pytest.mark.slow
async def test_the_steps_stage_install_and_prove_a_build_that_then_ships(idle_world, tmp_path):
    policy = adding("workflows.linux", "require_evidence = true")
    world = await idle_world.start(changed('python = ["3.12"]', f'python = ["{PYTHON}"]', policy))
    story = await world.new_ref("release/2.14")
    cell = story.cell
    (world.stores / "nightly").mkdir(exist_ok=True)
    devices = {name: family.devices[0] for name, family in world.policy.families.items()}
    context = {
        "inputs.python_version": PYTHON,
        "inputs.pytorch_git_ref": "release/2.14",
        "inputs.amdgpu_families": ";".join(devices),
        "inputs.release_type": "nightly",
        "vars.WHEELGATE_SOURCE": "set",
        "env.PACKAGE_DIST_DIR": str(tmp_path / "dist"),
    }

    async def play(family, steps, **environ):
        world.clock.advance(1)
        job = cell.job(family).start()
        given = context | {"inputs.amdgpu_family": family}
        folder = tmp_path / str(family)
        runner = Runner(
            folder, story.run, given, index_url=world.index_url, credentials=lambda _: {}
        )
        site = runner.temp / "site"
        paths = f"{site}:{ROOT}:{runner.environ['PYTHONPATH']}"
        runner.set(environ | {"PIP_TARGET": site, "PYTHONPATH": paths, "RUNNER_OS": "Linux"})
        runner.environ["PACKAGE_DIST_DIR"] = "/another/path"
        commit = checkout_pytorch(runner.workspace / "external-builds/pytorch/pytorch")
        steps = yaml.safe_load(world.localise(steps))
        for step in (each for each in steps if "run" in each):
            step["run"] = f"set -u\n{expand(step['run'], context)}"
        done = await runner.steps(steps)
        assert set(done.values()) == {"success"}, runner.log
        job.finish("success", steps=cell.steps("success"))
        return runner.context, commit

    wheels = {"devices": list(devices.values()), "packages": ["torch", "torchaudio"]}
    build_wheels(tmp_path / "dist", platform="linux", python=PYTHON, version=VERSION, **wheels)
    staged, commit = await play(None, STAGE)
    index_url = expand(yaml.safe_load(OUTPUT)["package_index_url"], staged)
    for family in cell.tested:
        await play(family, TESTS + EVIDENCE, DEVICE=devices[family], INDEX_URL=index_url)
    await story.finish()

    assert await world.pip_install("torch[device-gfx1151]", python=PYTHON) == VERSION
    assert commit in world.receipts()[0].model_dump_json()
