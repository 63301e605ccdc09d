"""Reads a project's git checkout, to find defaults for `init` and scripts for `doctor`."""

import re
import subprocess
from pathlib import Path


def origin_repository(directory: Path) -> str | None:
    """Return the owner/name in the URL of the git remote `origin`, or None."""
    address = _git(directory, "config", "--get", "remote.origin.url")
    pattern = r"(?:\w+://[^/]+/|[^/:]+:)(\w[\w.-]*/[\w.-]+?)(?:\.git)?/?"
    found = re.fullmatch(pattern, address, re.ASCII)
    return found[1] if found else None


def origin_branch(directory: Path) -> str | None:
    """Return the default branch of the git remote `origin`, as recorded when it was cloned."""
    head = _git(directory, "symbolic-ref", "refs/remotes/origin/HEAD")
    name = head.removeprefix("refs/remotes/origin/")
    return name if re.fullmatch(r"\w[\w.+/-]*", name, re.ASCII) else None


def tests_folder(directory: Path) -> str:
    return next((name for name in ("tests", "test") if (directory / name).is_dir()), "tests")


def client_lines(directory: Path) -> str:
    """Return the checkout's lines that mention wheelgate, outside workflows and documents."""
    others = (":!.github/workflows", ":!*.md", ":!*.rst")
    flags = ("--no-index", "--exclude-standard", "-Iih")
    return _git(directory, "grep", *flags, "wheelgate", "--", ".", *others)


def _git(directory: Path, *arguments: str) -> str:
    """Run git and return its output, or "" if there is no git or no repository."""
    command = ["git", "-C", str(directory), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace").strip()
