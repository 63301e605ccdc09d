"""Fetches wheels that are pinned by hash with the job's own installer, and installs none in it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

# The job's index, proxy and cache apply. Its rules for its own packages do not.
SETTINGS = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_INPUT": "1",
}
DROPPED = (
    "PIP_PYTHON",
    "PIP_UPLOADED_PRIOR_TO",
    "UV_CONSTRAINT",
    "UV_EXCLUDE_NEWER",
    "UV_OVERRIDE",
)


def unpack(requirements: Path, target: Path, python: str = "3.10") -> None:
    """Make the folder `target` from a file of requirements, whole or not at all."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        unpacked = Path(scratch, "unpacked")
        command = [*_fetch_command(scratch, unpacked), "--quiet", "--no-deps", "--require-hashes"]
        command += ["--only-binary=:all:", f"--python-version={python}", "-r", str(requirements)]
        environ = {name: value for name, value in os.environ.items() if name not in DROPPED}
        if subprocess.run(command, env=environ | SETTINGS, check=False).returncode:
            sys.exit(
                f"::error::wheelgate could not fetch the packages of its {requirements.name}. "
                "The package index that this job uses must offer them."
            )
        for wheel in Path(scratch).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
        try:
            unpacked.rename(target)
        except OSError:
            if not target.is_dir():  # Otherwise another call of this job was quicker.
                raise


def _fetch_command(wheels: str, unpacked: Path) -> list[str]:
    """pip's command to download into `wheels`, or else uv's to install into `unpacked`."""
    if pip := _pip():
        return [*pip, "download", "--dest", wheels]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable, "--target", str(unpacked)]
    sys.exit(
        "::error::wheelgate needs pip, ensurepip or uv, and this job has none. "
        "Install one, or put actions/setup-python before wheelgate's Action."
    )


def _pip() -> list[str] | None:
    """This Python's pip, the wheel that its ensurepip holds, or another Python's pip."""
    python = [sys.executable, "-I"]
    if not subprocess.run([*python, "-c", "import pip"], capture_output=True).returncode:
        return [*python, "-m", "pip"]
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    for folder in filter(None, (bundled, sysconfig.get_config_var("WHEEL_PKG_DIR"))):
        for wheel in Path(folder).glob("pip-*.whl"):
            return [*python, str(wheel / "pip")]
    other = shutil.which("pip3") or shutil.which("pip")
    return [other] if other else None
