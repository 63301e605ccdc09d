"""Stands in for cibuildwheel's container, so that the real cibuildwheel runs without Docker.

A container is a folder, and its commands see none of the job's variables. The manylinux image's
tools are in IMAGE_TOOLS, and its only Python is the one that runs cibuildwheel.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path, PurePosixPath

_OWN = re.compile(
    r"(?<![\w./}-])/(?=(project|output|host|opt/python|tmp/cibuildwheel|cibuildwheel-ca)\b)"
)


def make_python(folder, packages):
    """A new environment that borrows pip and more from a folder, and returns its site folder."""
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(f"{packages}\n")
    (folder / "bin/pip").write_text(f'#!/bin/sh\nexec {folder}/bin/python -m pip "$@"\n')
    (folder / "bin/pip").chmod(0o755)
    return site


class HostContainer:
    def __init__(self, *, cwd, **_):
        self.cwd, self.root = cwd, Path(tempfile.mkdtemp())

    def __enter__(self):
        (self.root / "host").symlink_to("/")
        (self.root / "project").mkdir()
        abi = "cp{}{}".format(*sys.version_info)
        make_python(self.root / f"opt/python/{abi}-{abi}", os.environ["IMAGE_TOOLS"])
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.root)

    def _real(self, text):
        return _OWN.sub(f"{self.root}/", str(text))

    def get_environment(self):
        settings = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        tools = f"{os.environ['IMAGE_TOOLS']}/bin"
        return settings | {"PATH": f"{tools}:{os.defpath}"}

    def call(self, args, env=None, capture_output=False, cwd=None):
        variables = {k: self._real(v) for k, v in (env or self.get_environment()).items()}
        done = subprocess.run(
            ["env", *map(self._real, args)],
            env=variables | {"HOME": str(self.root), "TMPDIR": str(self.root)},
            cwd=self._real(cwd or self.cwd),
            capture_output=capture_output,
            text=True,
            check=True,
        )
        return (done.stdout or "").replace(f"{self.root}/opt/", "/opt/")

    def environment_executor(self, command, environment):
        return self.call(command, environment, capture_output=True)

    def copy_into(self, source, target):
        if source.is_dir():
            shutil.copytree(source, self._real(target), dirs_exist_ok=True)
        else:
            shutil.copy(source, self._real(target))

    def copy_out(self, source, target):
        shutil.copytree(self._real(source), target, dirs_exist_ok=True)

    def glob(self, folder, pattern):
        return [PurePosixPath(folder, x.name) for x in Path(self._real(folder)).glob(pattern)]


def install():
    """Put it into cibuildwheel, if that is what this process runs."""
    if sys.orig_argv[1:3] == ["-m", "cibuildwheel"]:
        from cibuildwheel.platforms import linux

        linux.OCIContainer = HostContainer
