"""config/action: its pins, its installer on several kinds of machine, and its steps under act."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from bot.sandbox.wheels import make_wheel
from tests.support.act import ACTION, PYTHON, copy_wheelgate, pythons
from tests.support.examples import ROOT, blocks, tool

BASE = os.path.realpath(sys.executable)
CELL = f"--platform linux --python {PYTHON} --ref main"
USES = ACTION.replace("@", "/config/action@")
UPLOADS = ACTION.replace("@", "/config/action/upload@")
slow = pytest.mark.slow


def pins(path):
    return dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / path).read_text()))


@pytest.mark.parametrize("name", [f"requirements{x}.txt" for x in ("", "-s3", "-gate")])
def test_the_actions_requirements_match_the_servers_and_contain_no_url(name):
    servers = pins("requirements.txt")
    del servers["python-dateutil"]  # That version needs Python 3.11.
    own = pins(f"config/action/{name}")

    assert own == {x: servers.get(x, own[x]) for x in own}, "Run: make pins"
    line = r"([\w-]+==\S+( ; [\w '!=]+)?| +--hash=sha256:\w{64})( \\)?\n"
    assert re.fullmatch(f"({line})+", (ROOT / "config/action" / name).read_text())


def test_the_actions_pass_zizmor():
    files = [*ROOT.glob("config/action/**/action.yml")]
    command = [tool("zizmor"), "--offline", "--no-config", "--strict-collection", *files]
    done = subprocess.run(command, capture_output=True, text=True)

    assert (len(files), done.returncode) == (3, 0), done.stdout + done.stderr


@slow
def test_every_pinned_wheel_is_pure(wheelhouse):
    for name, version in (
        pins("config/action/requirements.txt") | pins("config/action/requirements-s3.txt")
    ).items():
        [wheel] = (
            x for x in wheelhouse if x.name.startswith(f"{name.replace('-', '_')}-{version}-")
        )
        assert wheel.name.endswith("py3-none-any.whl")


class Job:
    """A job's shell, in folders whose names hold spaces. Its PATH has only what a test offers."""

    def __init__(self, root, wheelhouse):
        self.root, self.bin, self.workspace = root, root / "the bin", root / "work space"
        for folder in (self.bin, self.workspace, root / "the temp"):
            folder.mkdir()
        self.offer("sh", shutil.which("sh"))
        self.action = copy_wheelgate(root / "the actions") / "config" / "action"
        self.environ = {
            "PATH": str(self.bin),
            "HOME": str(root),
            "RUNNER_TEMP": str(root / "the temp"),
            "GITHUB_REPOSITORY": "acme/wheels",
            "GITHUB_RUN_ID": "4711",
            "GITHUB_RUN_ATTEMPT": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(wheelhouse[0].parent),
            "UV_OFFLINE": "1",
            "UV_FIND_LINKS": str(wheelhouse[0].parent),
        }
        make_wheel(self.workspace / "dist", "example", "1.0")

    def offer(self, name, program):
        (self.bin / name).symlink_to(program)

    def run(self, script, **environ):
        command, environ = ["sh", "-ec", script], self.environ | environ
        return subprocess.run(
            command, cwd=self.workspace, env=environ, capture_output=True, text=True
        )

    def output(self, script, **environ):
        done = self.run(script, **environ)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, **environ):
        """Run the Action's step, and take over what it leaves for later steps."""
        files = {name: self.root / name for name in ("GITHUB_ENV", "GITHUB_PATH")}
        for file in files.values():
            file.write_text("")
        [step] = yaml.safe_load((self.action / "action.yml").read_text())["runs"]["steps"]
        done = self.run(step["run"], GITHUB_ACTION_PATH=self.action, **files, **environ)
        self.environ |= dict(x.split("=", 1) for x in files["GITHUB_ENV"].read_text().splitlines())
        paths = files["GITHUB_PATH"].read_text().splitlines()
        self.environ["PATH"] = os.pathsep.join([*paths, self.environ["PATH"]])
        return done

    def stage(self, to=None, **environ):
        to = to or (self.root / "staging").as_uri()
        self.output(f"wheelgate stage dist --to {to} {CELL} --families a", **environ)
        return self.record("manifest")

    def record(self, kind):
        [file] = Path(self.environ["WHEELGATE_RECORDS"]).glob(f"wheelgate-{kind}-*.json")
        return json.loads(file.read_text())


@pytest.fixture
def job(tmp_path, wheelhouse):
    return Job(tmp_path, wheelhouse)


@pytest.mark.parametrize(
    ("script", "inputs", "message"),
    [
        ("install.py", {"shadow": "yes"}, "shadow takes true or false, not 'yes'"),
        ("stage.py", {"checkouts": "absent/*"}, "'absent/*' in checkouts matches no Git checkout"),
        ("stage.py", {"checkouts": "'a tree'"}, "`git rev-parse HEAD` failed in"),
    ],
)
def test_a_wrong_input_is_named_before_anything_is_installed(tmp_path, script, inputs, message):
    (tmp_path / "a tree/.git").mkdir(parents=True)
    environ = {"PATH": os.defpath, "WHEELGATE_INPUTS": json.dumps(inputs)}
    command = [BASE, "-ISB", ROOT / "config/action" / script]
    done = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)

    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


@slow
@pytest.mark.parametrize("status", [0, 7])
def test_in_shadow_a_call_that_the_client_refuses_still_runs_its_command(job, status):
    job.offer("python", BASE)
    job.install(WHEELGATE_INPUTS=json.dumps({"shadow": "true"}))

    done = job.run(f"wheelgate test --no-such-flag --junit t.xml -- sh -c 'exit {status}'")

    assert done.returncode == status
    assert "could not record these tests" in done.stdout


def bare_python(folder, *, ensurepip):
    """A Python as Debian ships it: no pip or venv, and marked as externally managed."""
    real = Path(tool("python-oldest")).resolve()
    stdlib, copy = real.parents[1] / "lib" / real.name, folder / "lib" / real.name
    copy.mkdir(parents=True)
    absent = {"site-packages", "venv"} | (set() if ensurepip else {"ensurepip"})
    for each in stdlib.iterdir():
        if each.name not in absent:
            (copy / each.name).symlink_to(each)
    (copy / "EXTERNALLY-MANAGED").write_text("[externally-managed]\n")
    (folder / "bin").mkdir()
    return shutil.copy(real, folder / "bin")


def failing_program(path):
    path.write_text("#!/bin/sh\nexit 1\n")
    path.chmod(0o755)


@slow
def test_the_client_and_the_jobs_python_environment_are_isolated_from_each_other(job):
    subprocess.run([BASE, "-m", "venv", "--without-pip", job.root / "env"], check=True)
    for name in ("bot", "handlers", "packaging", "pinned", "zipfile"):
        (job.workspace / f"{name}.py").write_text("raise SystemExit('The job shadows it.')")
    (job.workspace / "limits.txt").write_text("packaging==20.0\n")
    job.environ |= {
        "PATH": f"{job.root / 'env/bin'}:{job.bin}",
        "PIP_CONSTRAINT": "limits.txt",
        "PIP_REQUIRE_VIRTUALENV": "1",
        "PIP_NO_BINARY": ":all:",
        "PIP_TARGET": str(job.root / "env"),
    }
    before = sorted((job.root / "env").rglob("*"))
    python = job.output("command -v python")

    done = job.install(PYTHONPATH=job.workspace, WHEELGATE_CHECK_RUN_ID="77")

    assert done.returncode == 0, done.stderr
    assert (job.output("command -v python"), sorted((job.root / "env").rglob("*"))) == (
        python,
        before,
    )
    client = Path(job.environ["WHEELGATE_CLIENT"])
    assert sum(each.stat().st_size for each in client.rglob("*.*")) < 5e6
    looks = "import sys; print(sys.prefix, sys.flags.no_site, sys.flags.utf8_mode, *sys.path)"
    seen = job.output(f'wheelgate test {CELL} --family a -- python -c "{looks}"', LANG="C.UTF-8")
    assert (f"{job.root / 'env'} 0 0 " in seen, str(client / "lib") in seen) == (True, False)
    shutil.rmtree(job.root / "env")
    manifest = job.stage(PYTHONPATH=job.workspace, RUNNER_NAME="gpu-7")
    assert (manifest["check_run_id"], manifest["runner"]) == (77, "gpu-7")
    assert not list(client.rglob("boto3"))


@slow
@pytest.mark.parametrize("installer", ["ensurepip", "pip", "uv"])
def test_a_python_without_pip_or_venv_is_enough(job, installer):
    failing_program(job.bin / "python")  # As one that is too old fails the Action's question.
    job.offer(
        "python3.10", bare_python(job.root / "bare python", ensurepip=installer == "ensurepip")
    )
    if installer != "ensurepip":
        job.offer(installer, tool(installer))

    # Local wheels have no upload time, so only a bad date shows whether the installer got it.
    done = job.install(PIP_UPLOADED_PRIOR_TO="no date", UV_EXCLUDE_NEWER="no date")

    assert "It runs on" in done.stdout, done.stdout + done.stderr
    assert job.stage()["files"][0]["name"].startswith("example-1.0")


@slow
def test_the_tool_caches_python_is_used_if_path_has_none(job):
    (folder := job.root / "the cache/Python/3.12.1/x64/bin").mkdir(parents=True)
    (folder / "python").symlink_to(BASE)

    assert f"It runs on {BASE}." in job.install(RUNNER_TOOL_CACHE=job.root / "the cache").stdout


@slow
def test_what_a_job_lacks_is_named(job):
    if not Path("/opt/python").exists():
        done = job.install()
        assert (done.returncode, "needs Python 3.10 or later" in done.stdout) == (1, True)

    job.offer("python3", bare_python(job.root / "bare", ensurepip=False))
    done = job.install()
    assert (done.returncode, "needs pip, ensurepip or uv" in done.stderr) == (1, True)


@slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_wheel_with_other_bytes_is_refused(job, wheelhouse, installer):
    job.offer("python3", bare_python(job.root / "bare", ensurepip=False))
    job.offer(installer, tool(installer))
    index = shutil.copytree(wheelhouse[0].parent, job.root / "index", copy_function=os.symlink)
    for wheel in index.glob("packaging-*"):
        wheel.unlink()
    make_wheel(index, "packaging", pins("config/action/requirements.txt")["packaging"])

    done = job.install(PIP_FIND_LINKS=index, UV_FIND_LINKS=index)

    assert (done.returncode, "hash" in done.stderr.lower()) == (1, True), done.stderr
    assert "could not fetch the packages" in done.stderr
    assert "WHEELGATE_CLIENT" not in job.environ


@slow
def test_a_second_use_in_a_job_keeps_its_records_and_the_next_job_starts_with_none(job):
    job.offer("python", BASE)
    fresh = dict(job.environ)
    job.install()
    manifest = job.stage()

    assert (job.install().returncode, job.record("manifest")) == (0, manifest)

    job.environ = fresh
    job.install()
    assert list(Path(job.environ["WHEELGATE_RECORDS"]).iterdir()) == []


@slow
def test_a_copy_runs_at_another_path_under_other_pythons_as_in_a_container(job):
    job.offer("python", BASE)
    job.install()
    moved = Path(job.environ["WHEELGATE_CLIENT"]).rename(job.root / "host")
    shutil.rmtree(job.action.parents[1])
    job.environ = {k: v for k, v in job.environ.items() if not k.startswith("WHEELGATE_")}

    for version, python in pythons().items():
        labels = f"--platform linux --python {version} --ref main --family a"
        job.output(f'{python} -ISB "{moved}" test {labels} --environment {python} -- {python} -V')

    written = [json.loads(each.read_text())["python"] for each in (moved / "records").iterdir()]
    assert sorted(written) == sorted(pythons())


def workflow(steps):
    job = {"runs-on": "ubuntu-latest", "strategy": {"matrix": {"n": [1, 2]}}}
    setup = [{"uses": "actions/setup-python@v6", "with": {"python-version": PYTHON}}]
    job |= {"name": "Job ${{ matrix.n }}", "steps": [*setup, {"uses": USES}, *steps]}
    document = {"name": "Own", "on": "workflow_dispatch", "jobs": {"job": job}}
    return {"own.yml": yaml.dump(document, width=200)}


@pytest.fixture
def run(idle_world):
    idle_world.repo.add_workflow("own.yml", [])
    return idle_world.repo.start_run("own.yml")


def records(run):
    """The kind of each artifact, with the number of its files."""
    zips = ((x.name.split("-")[1], zipfile.ZipFile(io.BytesIO(x.content))) for x in run.artifacts)
    return sorted((kind, len(each.namelist())) for kind, each in zips)


@slow
async def test_one_step_uploads_every_record_under_names_of_its_own_job_and_attempt(
    act, run, tmp_path
):
    make_wheel(tmp_path / "dist", "example", "1.0")
    script = f"""
        wheelgate stage {tmp_path}/dist --to {tmp_path.as_uri()}/$RANDOM {CELL} --families "a;b"
        wheelgate test {CELL} --family a -- true
    """
    steps = [{"uses": UPLOADS}, {"run": script}, {"uses": UPLOADS}]
    steps += [{"run": f"wheelgate test {CELL} --family b -- false"}]
    steps += [{"if": "${{ !cancelled() }}", "uses": UPLOADS}]

    await act.play(run, workflow(steps), "own.yml")

    assert records(run) == [("evidence", 2)] * 2 + [("manifest", 1)] * 2
    assert all(each.name.endswith("-1") for each in run.artifacts)
    assert [[end for _, end in job.steps].count("failure") for job in run.jobs] == [1, 1]


@slow
async def test_the_guides_step_for_enterprise_server_uploads_the_evidence(act, run):
    *_, plain = map(yaml.safe_load, blocks("action.md", "yaml"))
    test = {"id": "test", "run": f"wheelgate test {CELL} --family f${{{{ matrix.n }}}} -- false"}

    await act.play(run, workflow([test, *plain]), "own.yml")

    assert records(run) == [("evidence", 1)] * 2
