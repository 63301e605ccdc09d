"""Turns the inputs of an Action into options of the job client."""

import json
import os
import re
import shlex
import subprocess
import sys
from base64 import b64decode
from glob import glob
from pathlib import Path
from urllib.parse import quote
from urllib.request import Request, urlopen

_REPOSITORY = re.compile(r"[/:](\w[\w.-]*/[\w.-]+?)(\.git)?/?$")


def given(name: str) -> str:
    """Return an input, or "" if the step has none of that name."""
    return str(json.loads(os.environ.get("WHEELGATE_INPUTS", "{}")).get(name) or "").strip()


def options(*names: str) -> list[str]:
    """Return the platform, the axes and those of the named inputs that are given."""
    values = {"platform": given("platform") or os.environ.get("RUNNER_OS", "").lower()}
    values |= {name: given(name) for name in names}
    axes = (f"--axis={axis}" for axis in given("axes").split())
    return [*(f"--{name}={value}" for name, value in values.items() if value), *axes]


def is_shadow() -> bool:
    if (value := given("shadow").lower()) not in ("", "true", "false"):
        sys.exit(f"::error::wheelgate: shadow takes true or false, not {value!r}.")
    return value == "true"


def fetch_policy() -> bytes:
    """Read the policy from the default branch of the run's repository, as the server does."""
    path, repository = given("policy"), os.environ["GITHUB_REPOSITORY"]
    url = f"{os.environ['GITHUB_API_URL']}/repos/{repository}/contents/{quote(path)}"
    request = Request(url, headers={"Accept": "application/vnd.github+json"})
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['WHEELGATE_TOKEN']}")
    try:
        with urlopen(request, timeout=30) as response:
            return b64decode(json.load(response)["content"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(
            f"::error::wheelgate cannot read {path!r} on the default branch of {repository}: "
            f"{error}. The file must be there, and the job needs `contents: read`."
        )


def commit_options() -> list[str]:
    """Return --commit for the first of `checkouts`, and --source for each."""
    words = shlex.shlex(given("checkouts"), posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    folders: list[Path] = []
    for pattern in words:
        matches = map(Path, sorted(glob(pattern)))  # noqa: PTH207
        if not (found := [each.resolve() for each in matches if (each / ".git").exists()]):
            sys.exit(f"::error::wheelgate: {pattern!r} in checkouts matches no Git checkout.")
        folders += found
    commits = {folder: _git(folder, "rev-parse", "HEAD") for folder in folders}
    result = [f"--commit={commits[first]}" for first in folders[:1]]
    for folder, commit in commits.items():
        # The address may hold a token, so no message shows it.
        if not (origin := _REPOSITORY.search(_git(folder, "config", "remote.origin.url"))):
            sys.exit(f"::error::wheelgate: the origin of {folder} does not end in OWNER/NAME.")
        result.append(f"--source={origin[1]}@{commit}")
    return result


def _git(folder: Path, *arguments: str) -> str:
    # With --git-dir, git reads a checkout that another user owns, as in a container.
    command = ["git", f"--git-dir={folder / '.git'}", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"::error::wheelgate: `git {' '.join(arguments)}` failed in {folder}.")
    return done.stdout.strip()
