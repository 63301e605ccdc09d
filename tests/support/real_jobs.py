"""Jobs of a sandbox run that use the real job client and real pip, on the tests' own Python."""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from bot.sandbox.clients import isolated_environment
from tests.support.installs import Venv

PYTHON = "{}.{}".format(*sys.version_info)
# With PYTHONPATH, the tests' own Python would see this checkout too.
_CLIENT = (
    f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import handlers.job.__main__"
)


class RealJob:
    def __init__(self, run, job, folder):
        self.folder, self.env = folder, Venv.create(folder / "env")
        self.variables = isolated_environment() | {
            "GITHUB_REPOSITORY": run.repo.full_name,
            "GITHUB_RUN_ID": str(run.id),
            "GITHUB_RUN_ATTEMPT": str(run.attempt),
            "GITHUB_OUTPUT": str(folder / "outputs"),
            "WHEELGATE_CHECK_RUN_ID": str(job.id),
            "PATH": f"{self.env.root}/bin{os.pathsep}{os.environ['PATH']}",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    async def step(self, *command):
        options = {"env": self.variables, "cwd": self.folder, "text": True, "capture_output": True}
        done = await asyncio.to_thread(subprocess.run, list(map(str, command)), **options)
        assert done.returncode == 0, done.stdout + done.stderr

    async def wheelgate(self, *arguments):
        await self.step(sys.executable, "-c", _CLIENT, *arguments)

    async def stage(self, dist, channel, *flags):
        """Returns the step's outputs."""
        store = ["--to", channel.staging, "--url", channel.staging_url]
        await self.wheelgate("stage", dist, *store, "--manifest", "manifest/", *flags)
        return dict(x.split("=", 1) for x in (self.folder / "outputs").read_text().splitlines())

    async def pip(self, index, *requirements):
        pip = [sys.executable, "-m", "pip", "--python", self.env.python, "install"]
        await self.step(*pip, "--no-cache-dir", "--index-url", index, *requirements)

    def add_pytest(self):
        """Link this Python's own into the environment."""
        for name in ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"):
            file = Path(find_spec(name).origin)
            source = file.parent if file.stem == "__init__" else file
            (self.env.site / source.name).symlink_to(source)

    async def test(self, labels, *command):
        await self.wheelgate("test", *labels, "--out", "evidence/", "--", *command)


@contextmanager
def real_job(world, run, name):
    """A job that succeeds, and uploads the records that its steps wrote."""
    job = run.add_job(name).start()
    with tempfile.TemporaryDirectory(dir=world.root) as folder:
        yield RealJob(run, job, Path(folder))
        for kind in ("manifest", "evidence"):
            if records := {x.name: x.read_text() for x in Path(folder, kind).glob("*.json")}:
                run.upload_artifact(f"wheelgate-{kind}-{job.id}", records)
    job.finish("success")
    world.clock.advance(1)
