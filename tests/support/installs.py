"""Wheels with every kind of member, and real environments to install them into."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from bot.sandbox.clients import isolated_environment
from bot.wheels.digest import wheel_digest
from bot.wheels.metadata import project_of
from handlers.job.distributions import read_environment

EVERY_KIND = {
    "host/__init__.py": "kernels = 1\n",
    "host/lib/libhost.so": "\x7fELF" * 300_000,
    "host/a, b.txt": "",
    "host/größe.txt": "large",
    "host/sourceless.pyc": "code",
    "host/__pycache__/shipped.cpython-311.pyc": "cache",
    "host/_vendor/other-1.dist-info/RECORD": "vendored",
    "host.libs/libgomp.so.1": "library",
    "hostmodule.py": "",
    "tests/__init__.py": "",
    "host-1.data/purelib/host/pure.py": "pure = 1\n",
    "host-1.data/platlib/host/plat.py": "plat = 1\n",
    "host-1.data/scripts/rewritten": "#!python\nprint(1)\n",
    "host-1.data/scripts/windowed.py": "#!pythonw -u\r\nprint(2)\n",
    "host-1.data/scripts/kept": "#!/usr/bin/env python\nprint(3)\n",
    "host-1.data/scripts/host-run": "replaced by the entry point",
    "host-1.data/headers/host.h": "int add();\n",
    "host-1.data/data/share/host/notes.txt": "notes",
    "host-1.dist-info/licenses/LICENSE": "terms",
    "host-1.dist-info/entry_points.txt": (
        "[console_scripts]\nhost-run = host:main\n[gui_scripts]\nHostView=host:main\n"
    ),
}


def write_wheel(folder, project, members, *, version="1", listed=None):
    """A wheel whose RECORD has hex hashes, as split wheels do, and lists `listed` if given."""
    info = f"{project}-{version}.dist-info"
    members = {
        **members,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    }
    rows = [
        f'"{name}",sha256={hashlib.sha256(members.get(name, "").encode()).hexdigest()},1\n'
        for name in (members if listed is None else listed)
    ]
    members[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{project}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


def staged_digest(wheel):
    with wheel.open("rb") as file:
        return wheel_digest(wheel.name, file)


@dataclass
class Venv:
    """A virtual environment with no pip."""

    root: Path

    @classmethod
    def create(cls, root):
        venv.create(root, symlinks=True)
        return cls(root)

    @property
    def python(self):
        return str(self.root / "bin/python")

    @property
    def site(self):
        return Path(sysconfig.get_path("purelib", "venv", {"base": self.root}))

    def uv(self, *arguments):
        cache = f"--cache-dir={self.root.parent / 'uv-cache'}"
        install = ["pip", "install", "--offline", "--no-config", cache, f"--python={self.python}"]
        self._run(find_uv_bin(), *install, *arguments)

    def pip(self, *arguments):
        where = [] if "--target" in arguments else [f"--prefix={self.root}", "--ignore-installed"]
        self._run(sys.executable, "-m", "pip", "install", *where, *arguments)

    def matching(self, *wheels):
        """The projects of those wheels that the environment is proven to hold."""
        self.warnings = []
        installed = read_environment(self.python, self.warnings.append).installed
        digests = {each.project: each.content_sha256 for each in installed}
        assert len(digests) == len(installed)
        staged = [(project_of(wheel.name), staged_digest(wheel)) for wheel in wheels]
        return [project for project, digest in staged if digests.get(project) == digest]

    def _run(self, *command):
        variables = isolated_environment() | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        command = [*map(os.fspath, command), "--quiet", "--no-index", "--no-deps"]
        subprocess.run(command, env=variables, check=True)
