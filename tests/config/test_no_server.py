"""From `init --no-server` to an index: its workflow under act, with the real cibuildwheel."""

import hashlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bot.policy.load import DEFAULT_PATH
from bot.sandbox import GitHub
from bot.sandbox.clock import Clock
from bot.sandbox.wheels import make_wheel
from handlers.cli import main
from tests.config.test_getting_started import PAGE, PROJECT
from tests.support import host_container
from tests.support.act import ACTION, PYTHON, download
from tests.support.examples import commands, tool
from tests.support.outlets import devpi_server
from tests.support.policies import changed
from tests.support.wrapped import write

pytestmark = pytest.mark.slow
WORKFLOW, TAG = ".github/workflows/release.yml", "v1.0"
ABI = f"cp{PYTHON.replace('.', '')}"
STAGE, SDIST_END = "      - name: Stage the wheel\n", "\n  gate:\n"
TEST = "from acme_kernels import native\ndef test_it(): assert native.twice(21) == 42"


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The wheels that the starter's jobs ask an index for, and a manylinux image's tools."""
    folder = tmp_path_factory.mktemp("image")
    tools = ["pip", "build", "virtualenv", "auditwheel", "patchelf"]
    wheels = download(folder, "cibuildwheel[uv]==4.4.0", *tools)
    install = [tool("uv"), "pip", "install", "--no-index", f"--find-links={folder}", "--compile"]
    subprocess.run(
        [*install, "--python", sys.executable, "--target", folder / "tools", *tools], check=True
    )
    script = f'#!/bin/sh\nPYTHONPATH={folder}/tools exec python -m auditwheel "$@"\n'
    (folder / "tools/bin/auditwheel").write_text(script)
    return wheels, folder / "tools"


class Release:
    """A project with a C extension, set up as the guide says."""

    def __init__(self, github, act, devpi, tools):
        self.github, self.act, self.devpi, self.tools = github, act, devpi, tools
        act.source, act.upload_to, act.make_python = Path.cwd(), devpi, self._make_python
        pyproject = changed("1.0.dev7", "1.0", PROJECT["pyproject.toml"])
        write(PROJECT | {"pyproject.toml": pyproject, "tests/test_it.py": TEST})

    def _make_python(self, folder):
        site = host_container.make_python(folder, self.tools)
        shutil.copy(host_container.__file__, site)
        (site / "sitecustomize.py").write_text("import host_container; host_container.install()")
        (folder / "bin/docker").symlink_to(shutil.which("true"))  # It is asked for its version.
        return folder / "bin"

    async def tag(self, *options, edits=()):
        """Push a tag, and return how each job ended. An edit is a file, an old text and a new."""
        init = commands(PAGE, "init")[0]
        assert main.run([*init, "--action", ACTION, "--python", PYTHON, *options]) == 0
        assert main.run(commands(PAGE, "doctor")[0]) == 0
        for name, old, new in edits:
            write({name: changed(old, new, Path(name).read_text())})
        files = {str(path): path.read_text() for path in Path(".github").rglob("*.*")}
        repo = self.github.add_repository("acme/wheels")
        repo.add_workflow("release.yml")
        repo.push(files=files)
        repo.tag(TAG)
        self.run = repo.start_run("release.yml", event="push", branch=TAG)
        settings = {
            "WHEELGATE_GITHUB_URL": self.github.url,
            "IMAGE_TOOLS": self.tools,
            "CIBW_DEPENDENCY_VERSIONS": "latest",
        }
        token = self.github.user_token()
        await self.act.play(self.run, files, WORKFLOW, tag=TAG, token=token, environ=settings)
        return {job.name.split()[0]: job.conclusion for job in self.run.jobs}

    @property
    def said(self):
        """What the gate's job printed."""
        return " ".join(line for line in self.act.log.splitlines() if "/Gate]" in line)


@pytest.fixture
async def release(act, image, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    wheels, tools = image
    act.wheels += wheels
    clock = Clock(time.time() - 300)
    async with GitHub(clock) as github, devpi_server(tmp_path / "devpi") as devpi:
        yield Release(github, act, devpi, tools)


async def test_a_skipped_sdist_job_leaves_the_index_empty(release):
    jobs = await release.tag(edits=[(WORKFLOW, "name: Sdist\n", "name: Sdist\n    if: false\n")])

    assert jobs == {"Wheel": "success", "Gate": "failure"}
    assert "Job 'Sdist' " in release.said
    assert await release.devpi.hashes() == {}


async def test_a_c_extension_built_against_one_torch_reaches_the_index(release, tmp_path):
    for version in ("2.8.0", "2.9.1"):
        release.act.wheels.append(make_wheel(tmp_path, "torch", version, tag="py3-none-any"))
    pinned = "import torch; assert torch.__version__ == '2.8.0'\n"
    write({name: pinned + Path(name).read_text() for name in ("setup.py", "tests/test_it.py")})
    write(
        {
            "setup.py": changed(
                pinned,
                f"import sys\nif 'bdist_wheel' in sys.argv: {pinned}",
                Path("setup.py").read_text(),
            )
        }
    )
    own = "assert open('build-requirements.txt').read() == 'ours'\n"
    if_built = f"import sys\nif 'bdist_wheel' in sys.argv: {own}"
    write({"build-requirements.txt": "ours", "setup.py": if_built + Path("setup.py").read_text()})

    jobs = await release.tag("--torch", "2.8.0")

    assert jobs == dict.fromkeys(["Wheel", "Sdist", "Gate", "Publish"], "success")
    built = {
        name: hashlib.sha256(data).hexdigest()
        for artifact, files in release.act.uploaded.items()
        for name, data in files.items()
        if artifact in ("sdist", f"wheel-linux-{PYTHON}")
    }
    [wheel, sdist] = sorted(built)
    assert (f"-{ABI}-manylinux" in wheel, sdist) == (True, "acme_kernels-1.0.tar.gz")
    assert await release.devpi.hashes() == built
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install"]
    pip += ["--no-cache-dir", "--target=user", "--index-url", release.devpi.index_url]
    subprocess.run([*pip, "--only-binary=:all:", "acme-kernels"], check=True)
    script = "from acme_kernels.native import twice; print(twice(4))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd="user") == b"8\n"


def before(text, command):
    return WORKFLOW, text, f"      - run: {command}\n{text}"


FAULTS = {
    "a failing test": (("tests/test_it.py", "42", "43"), "Wheel", "step 'Build and test"),
    "a missing Python": (
        (DEFAULT_PATH, f'"{PYTHON}"', f'"{PYTHON}", "3.99"'),
        None,
        "py3.99 v1.0: blocked",
    ),
    "a wheel swapped after its tests": (
        before(STAGE, "rm dist/*; cp other/*.whl dist"),
        None,
        "not the staged ones",
    ),
    "a wheel swapped after staging": (
        (WORKFLOW, '--python "$CELL_PYTHON"', '--python "$CELL_PYTHON"; cp other/*.whl dist/*.whl'),
        None,
        "has the bytes of the staged",
    ),
    "a red sdist job": (before(SDIST_END, "exit 1"), "Sdist", "Job 'Sdist' failed"),
}


@pytest.mark.parametrize(("edit", "red", "cause"), FAULTS.values(), ids=FAULTS)
async def test_a_fault_leaves_the_index_empty(release, edit, red, cause):
    make_wheel(Path("other"), "acme-kernels", "1.0", tag=f"{ABI}-{ABI}-manylinux_2_28_x86_64")

    jobs = await release.tag(edits=[edit])

    green = {"Wheel": "success", "Sdist": "success"}
    assert jobs == green | dict.fromkeys(filter(None, [red, "Gate"]), "failure")
    assert cause in release.said
    assert await release.devpi.hashes() == {}
