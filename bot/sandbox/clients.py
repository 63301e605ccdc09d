"""Runs pip against one given index, ignoring the user's pip settings, cache and proxies."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from bot.errors import Refused
from bot.sandbox.wheels import PLATFORM_TAGS


def isolated_environment() -> dict[str, str]:
    """Return this process's environment without pip, uv and proxy settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("PIP_", "UV_")) and not name.upper().endswith("_PROXY")
    }
    return kept | {"PIP_CONFIG_FILE": os.devnull, "NO_PROXY": "*"}


def pip_install(
    index_url: str,
    requirements: Sequence[str],
    target: Path | None = None,
    *,
    platform: str | None = None,
    python: str | None = None,
) -> dict[str, Any]:
    """Run pip to install into `target`, or as a dry run without it. Returns pip's JSON report.

    `platform` and `python` select wheels for another machine. Raises Refused if pip fails.
    """
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--no-input"]
        command += ["--disable-pip-version-check", "--no-cache-dir", "--no-compile", "--retries=0"]
        command += ["--only-binary=:all:", "--ignore-installed", f"--index-url={index_url}"]
        command += [f"--report={report}", f"--target={target or Path(scratch, 'target')}"]
        command += [] if target else ["--dry-run"]
        command += [f"--platform={PLATFORM_TAGS[platform]}"] if platform else []
        command += [f"--python-version={python}"] if python else []
        done = subprocess.run(
            [*command, "--", *requirements],
            env=isolated_environment(),
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            cause = " ".join(done.stderr.split())[-600:]
            raise Refused(f"pip could not install {' '.join(requirements)}: {cause}")
        result: dict[str, Any] = json.loads(report.read_bytes())
        return result


def installed_versions(report: dict[str, Any]) -> dict[str, str]:
    """The version of each project in an install report."""
    entries = (entry["metadata"] for entry in report["install"])
    return {canonicalize_name(entry["name"]): entry["version"] for entry in entries}
