"""The examples of docs/adopting.md, with the policy that it uses."""

import json
import re
import shlex
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

import pytest
import yaml

from bot.config import load_config
from bot.doctor.action import action_findings, record_findings
from bot.doctor.definition import parse_definition
from bot.examples import example
from bot.policy.load import load_policy
from bot.retries.provenance import Provenance, changes
from bot.sandbox.wheels import build_wheels, make_wheel
from bot.stars import matches_any
from bot.wheels.manifest import run_prefix
from bot.wheels.metadata import project_of
from tests.support.act import ACTION, PYTHON
from tests.support.examples import ROOT, blocks, commands, tool
from tests.support.generator import generate_pages
from tests.support.policies import adding, changed
from tests.support.runner import expand

PAGE = "adopting.md"
STAGE, UPLOAD_AND_OUTPUT, TEST, *_ = blocks(PAGE, "yaml")
[WRAPPERS] = (each.splitlines() for each in blocks(PAGE, "sh") if each.startswith("${"))
THEROCK = example("therock.toml")
VERSION = "2.14.0+rocm10.1"
CELL = "release / Build | py 3.12 | torch release/2.13"
SOURCES = {
    "external-builds/pytorch/pytorch": "ROCm/pytorch",
    "external-builds/pytorch/pytorch_audio": "pytorch/audio",
    "external-builds/pytorch/pytorch_vision": "pytorch/vision",
    "external-builds/pytorch/triton": "ROCm/triton",
    "external-builds/pytorch/apex": "ROCm/apex",
    ".": "ROCm/TheRock",
}
SCRIPTS = {
    "self_test.py": """
import rocm, unittest
class Sdk(unittest.TestCase):
    def test_version(self): assert rocm.__version__
unittest.main()
""",
    "smoke_test.py": "import torch\ndef test_version(): assert torch.__version__",
    "suite_test.py": """
import os, torch
def test_add(): assert torch.__version__
def test_chronic(): assert "CHRONIC" not in os.environ
def test_after(): assert torch.__version__
""",
    "run_suite.py": """
import os, subprocess, sys
report = "external-builds/pytorch/pytorch/test/test-reports/python-pytest/test_ops/test_ops-1.xml"
command = [sys.executable, "-m", "pytest", "-x", f"--junitxml={report}", "suite_test.py"]
os._exit(subprocess.run(command).returncode)
""",
}
"""Stand-ins for the three suites. The first writes no report, and imports no staged project."""
SUITES = {
    "Run rocm-sdk sanity tests": "python self_test.py",
    "Run PyTorch smoketests": "python -m pytest smoke_test.py --junitxml=smoke.xml",
    "Run PyTorch tests": "python run_suite.py",
}
INSTALL = f"""
python -m venv --without-pip env && echo "$PWD/env/bin" >> "$GITHUB_PATH"
python -m pip --python env install pytest
python -m pip --python env install --index-url "$INDEX_URL" "torch[device-$DEVICE]=={VERSION}"
"""
KNOWN = f"""
[[known_failure]]
tests = ["*::*test_chronic*"]
issue = "https://example.com/issues/1"
until = {datetime.now(UTC).date() + timedelta(30)}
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


def test_a_cell_passes_when_its_jobs_are_in_a_called_release_workflow(verdict, shared):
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
def test_the_commands_of_the_first_releases_guide_still_work(wheelgate, shared, command):
    result = wheelgate(*shlex.split(command.format(shared)), f"--policy={ROOT}/config/therock.toml")

    assert (result.status, "release/2.1" in result.out) == (0, True)


def test_each_stream_stages_where_its_role_may_write_and_its_channel_reads():
    [name] = re.findall(r"`(\S+)` for `acme/wheels`", (ROOT / "docs" / PAGE).read_text())
    [statement] = json.loads(example("iam/build.json").replace("acme/wheels", name))["Statement"]
    [step] = yaml.safe_load(STAGE)
    streams = {key: each for key, each in load_policy(THEROCK).channels.items() if each.observe}

    assert len(streams) == 5
    for stream, channel in streams.items():
        assert expand(step["with"]["to"], {"inputs.release_type": stream}) == channel.staging
        folder = run_prefix(channel.staging.replace("s3://", "arn:aws:s3:::"), "ROCm/rockrel", 1)
        assert fnmatchcase(folder, statement["Resource"]) == (stream == "nightly")


@pytest.mark.parametrize(
    ("name", "ignored"),
    [
        ("Quartz - started - release PyTorch wheels (rockrel)", True),
        ("Quartz - completed - release PyTorch wheels (rockrel)", True),
        ("release / Quartz - completed - release PyTorch wheels", True),
        (f"{CELL} / Quartz - completed - build PyTorch wheels", True),
        (f"{CELL} / Dispatch PyTorch Full Test | torch release/2.13", True),
        (f"{CELL} / Configure PyTorch Tests", False),
        ("release / setup_matrix", False),
    ],
)
def test_only_notification_and_full_suite_dispatch_jobs_are_ignored(name, ignored):
    workflow = load_policy(THEROCK).workflows["linux-fanout"]
    assert matches_any(workflow.ignore_jobs, name) == ignored


def checkout(folder, repository):
    """Make a repository with one commit, and return its SHA."""
    folder.mkdir(parents=True, exist_ok=True)
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    origin = f"https://example.com/{repository}{'.git' * (folder.name != 'apex')}"
    commit = ["commit", "-q", "--allow-empty", "-m", repository]
    for arguments in (["init", "-q"], ["remote", "add", "origin", origin], commit):
        subprocess.run([*git, *arguments], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def their_workflow(targets, localise=str, released="", environ=()):
    """The page's steps, with just enough of TheRock's jobs around them."""

    def ours(text):
        owner, commit = ACTION.split("@")
        text = text.replace("OWNER/wheelgate", owner).replace("COMMIT", commit)
        return yaml.safe_load(localise(text))

    def job(name, *steps):
        setup = {"uses": "actions/setup-python@v6", "with": {"python-version": PYTHON}}
        steps = [{"uses": "actions/checkout@v5", "with": {"ref": "theirs"}}, setup, *steps]
        return {"name": name, "runs-on": "ubuntu-latest", "steps": steps}

    outputs, (install, upload) = ours(UPLOAD_AND_OUTPUT), ours(TEST)
    publish = {"id": "publish-pytorch-wheels", "if": outputs.pop("if")}
    publish["run"] = f'echo "package_index_url={released}" >> "$GITHUB_OUTPUT"'
    build = job("Build", publish, *ours(STAGE)) | {"outputs": outputs}
    # Their test job is a called workflow, with the family as an input.
    install["with"]["family"] = "${{ matrix.family }}"
    suites = (
        {"name": name, "shell": "bash", "run": f"{wrapper}\n{command}"}
        for wrapper, (name, command) in zip(WRAPPERS, SUITES.items(), strict=True)
    )
    test = job("${{ matrix.family }}", {"run": INSTALL}, install, *suites, upload)
    test |= {"needs": "build", "strategy": {"matrix": {"include": targets}}}
    test["env"] = {
        "DEVICE": "${{ matrix.device }}",
        "INDEX_URL": "${{ needs.build.outputs.package_index_url }}",
        **dict(environ),
    }
    names = ("pytorch_git_ref", "amdgpu_families", "release_type")
    workflow = {
        "name": "Theirs",
        "on": {"workflow_dispatch": {"inputs": {name: {"type": "string"} for name in names}}},
        "env": {"PACKAGE_DIST_DIR": "dist"},
        "jobs": {"build": build, "test": test},
    }
    return yaml.dump(workflow, width=200)


def test_the_steps_pass_actionlint_and_doctor(tmp_path):
    text = their_workflow([{"family": "gfx1151", "device": "gfx1151"}])
    (file := tmp_path / "theirs.yml").write_text(text)
    done = subprocess.run([tool("actionlint"), file], capture_output=True, text=True)
    definition = parse_definition(text)

    assert done.returncode == 0, done.stdout
    assert not [*action_findings("theirs.yml", definition)]
    assert not [*record_findings("theirs.yml", {"theirs.yml": definition}, "", builds=True)]


class Night:
    """One build and its tests on gfx1151, under act."""

    def __init__(self, world, act, folder):
        self.world, self.act, self.index = world, act, world.stores / "theirs"
        act.source = folder / "TheRock"
        self.commits = {name: checkout(act.source / at, name) for at, name in SOURCES.items()}
        for name, text in SCRIPTS.items():
            (act.source / name).write_text(text)
        wheels = {"devices": ["gfx1151"], "packages": ["torch", "torchaudio"], "version": VERSION}
        build_wheels(
            act.source / "dist", platform="linux", python=PYTHON, requires=["rocm==10.1"], **wheels
        )
        for store in (self.index, world.stores / "nightly"):
            make_wheel(store / "rocm", "rocm", "10.1")
            generate_pages(store)

    async def start(self, more=""):
        policy = adding("channels.nightly", 'families = ["gfx1151"]')
        policy = re.sub(r"(?m)^test_steps = .*", f"test_steps = {json.dumps([*SUITES])}", policy)
        policy = changed("/staging/", "/staging/nightly/", policy)
        policy = changed('python = ["3.12"]', f'python = ["{PYTHON}"]', policy)
        await self.world.start(policy + more)
        self.story = await self.world.new_ref("release/2.14")

    def upload_as_today(self):
        for wheel in (self.act.source / "dist").iterdir():
            (folder := self.index / project_of(wheel.name)).mkdir()
            shutil.copy(wheel, folder)
        generate_pages(self.index)

    async def play(self, mode, *, index="theirs", token=None, **environ):
        world, story = self.world, self.story
        targets = [{"family": "gfx1151", "device": "gfx1151"}]
        text = their_workflow(targets, world.localise, f"{world.index_url}theirs/", environ)
        await self.act.play(
            story.run,
            {"theirs.yml": text},
            "theirs.yml",
            inputs={
                "pytorch_git_ref": "release/2.14",
                "amdgpu_families": "gfx1151",
                "release_type": "nightly",
            },
            variables={"WHEELGATE": mode, "INDEX_NIGHTLY": f"{world.index_url}{index}/"},
            job=lambda name: story.cell.job(None if name == "Build" else name),
            token=token or world.github.user_token(),
        )
        story.run.finish()
        await world.settle()


@pytest.fixture
def night(idle_world, act, tmp_path):
    return Night(idle_world, act, tmp_path)


@pytest.mark.slow
async def test_a_gated_build_ships_with_its_known_failure_and_its_six_commits(night):
    await night.start(KNOWN)
    await night.play("gate", CHRONIC="1")

    assert night.story.check.conclusion == "success", night.story.summary
    assert await night.world.pip_install("torch[device-gfx1151]", python=PYTHON) == VERSION
    [receipt] = night.world.receipts()
    [cell] = receipt.cells
    assert (cell.commit, cell.sources) == (night.commits["ROCm/pytorch"], night.commits)
    assert "suite_test::test_chronic" in receipt.model_dump_json()
    earlier = Provenance(sources=dict.fromkeys(night.commits, "0" * 40))
    moved = changes(earlier, Provenance(sources=cell.sources), "ROCm/rockrel", "")
    assert {each.name for each in moved} == {*SOURCES.values()}


@pytest.mark.slow
@pytest.mark.parametrize("fails", [False, True])
async def test_in_shadow_the_tests_keep_their_status_and_release_nothing(night, fails):
    await night.start(KNOWN)
    night.upload_as_today()
    await night.play("shadow", **({"CHRONIC": "1"} if fails else {}))

    expected = "failure" if fails else "success"
    assert [job.conclusion for job in night.story.run.jobs] == ["success", expected]
    assert night.story.check.conclusion == "failure", night.story.summary
    assert night.world.receipts() == []
    if not fails:  # The server is gating, and the variable was left behind.
        assert "`shadow`" in night.story.summary.replace("\\", "")


@pytest.mark.slow
async def test_in_shadow_the_tests_run_though_every_step_of_wheelgate_fails(night):
    await night.start()
    night.upload_as_today()
    await night.play("shadow", index="no-such-index", token="revoked")

    assert "cannot read '.github/wheelgate.toml'" in night.act.log
    assert "no-such-index" in night.act.log
    assert not night.act.uploaded
    assert [job.conclusion for job in night.story.run.jobs] == ["success", "success"]
    assert "3 passed" in night.act.log
