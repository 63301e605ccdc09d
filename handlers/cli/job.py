"""What the commands that run inside a GitHub Actions job share."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from bot.errors import BadInput


class JobEnvironment(TypedDict):
    repository: str
    run_id: int
    run_attempt: int


def current_job() -> JobEnvironment:
    return JobEnvironment(
        repository=_variable("GITHUB_REPOSITORY", r"[\w.-]+/[\w.-]+", "owner/name"),
        run_id=int(_variable("GITHUB_RUN_ID", r"[0-9]{1,18}", "a number")),
        run_attempt=int(_variable("GITHUB_RUN_ATTEMPT", r"[0-9]{1,9}", "a number")),
    )


def parse_axes(assignments: Iterable[str]) -> dict[str, str]:
    """The values of `--axis NAME=VALUE`, sorted by name."""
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
        with path.open(mode, encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def set_outputs(outputs: Mapping[str, str]) -> None:
    """Hand values to later steps, if this is a step."""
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
