"""Reading a job's GitHub Actions environment, and writing its records and step outputs."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from bot.errors import BadInput

RECORDS = "WHEELGATE_RECORDS"
"""The environment variable that wheelgate's Action sets to the folder for this job's records."""


class JobEnvironment(TypedDict):
    """Identifies the GitHub Actions job that this process runs in."""

    repository: str
    run_id: int
    run_attempt: int
    check_run_id: int | None
    runner: str | None


def current_job() -> JobEnvironment:
    """Read the repository, run, attempt and job from the environment. The job's id is optional."""
    check_run = os.environ.get("WHEELGATE_CHECK_RUN_ID", "")
    return JobEnvironment(
        repository=_variable("GITHUB_REPOSITORY", r"[\w.-]+/[\w.-]+", "owner/name"),
        run_id=int(_variable("GITHUB_RUN_ID", r"[0-9]{1,18}", "a number")),
        run_attempt=int(_variable("GITHUB_RUN_ATTEMPT", r"[0-9]{1,9}", "a number")),
        check_run_id=int(check_run) if re.fullmatch(r"[1-9][0-9]{0,17}", check_run) else None,
        runner=os.environ.get("RUNNER_NAME", "")[:200].encode(errors="replace").decode() or None,
    )


class RecordPlace:
    """Where records are written: one file, or a folder that gets a file for each record."""

    def __init__(self, given: str | None, flag: str) -> None:
        if not (place := given or os.environ.get(RECORDS)):
            raise BadInput(
                f"Give {flag}, or install wheelgate with its Action, which sets a folder."
            )
        self.path = Path(place)
        self.is_folder = not given or place.endswith(("/", os.sep)) or os.path.isdir(place)  # noqa: PTH112
        uploaded = os.environ.get(RECORDS)
        if uploaded and Path(uploaded) not in (self.path, self.path.parent):
            warn(f"the Action's upload step does not see {flag} {place}. Leave the flag out.")

    def file(self, name: str) -> Path:
        """Return the path to which the record called `name` is written."""
        return self.path / f"{name}.json" if self.is_folder else self.path


def warn(message: str) -> None:
    print(f"wheelgate: {message}", file=sys.stderr)


def parse_axes(assignments: Iterable[str]) -> dict[str, str]:
    """Parse `--axis NAME=VALUE` flags into a dict, sorted by name."""
    axes: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and value and value.isprintable()):
            raise BadInput(f"--axis takes NAME=VALUE, such as shard=2, not {assignment[:100]!r}.")
        if axes.setdefault(name, value) != value:
            raise BadInput(f"--axis gives {name} two values, {axes[name]} and {value}. Give one.")
    return dict(sorted(axes.items()))


def write_file(path: Path, text: str, mode: str = "w") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8", errors="replace", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def set_outputs(outputs: Mapping[str, str]) -> None:
    """Write step outputs to GITHUB_OUTPUT, if that is set."""
    for name, value in outputs.items():
        if "\n" in value or "\r" in value:
            raise BadInput(f"The output {name} would hold a line break. Check the arguments.")
    if path := os.environ.get("GITHUB_OUTPUT"):
        write_file(Path(path), "".join(f"{k}={v}\n" for k, v in outputs.items()), "a")


def _variable(name: str, pattern: str, shape: str) -> str:
    value = os.environ.get(name, "")
    if not re.fullmatch(pattern, value):
        state = f"is {value[:60]!r}" if value else "is not set"
        raise BadInput(f"{name} {state}. GitHub Actions sets it; elsewhere, set it to {shape}.")
    return value
