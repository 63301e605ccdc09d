"""Command-line options, their parsers and the JSON output that several commands share."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from bot.errors import BadInput
from bot.files import read_text
from bot.policy.load import load_policy
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.words import split_names

EXIT = {"passed": 0, "blocked": 1, "pending": 3}

PolicyFile = Annotated[Path, typer.Option("--policy", metavar="FILE", help="The policy file.")]
ChannelName = Annotated[str, typer.Option("--channel", help="A channel of the policy.")]
Refs = Annotated[list[str] | None, typer.Option("--ref", help="A ref. May be repeated.")]
Pythons = Annotated[
    list[str] | None, typer.Option("--python", help="A Python version. May be repeated.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A declared variable. May be repeated."),
]
Axes = Annotated[
    list[str] | None,
    typer.Option("--axis", metavar="NAME=VALUE", help="Only this value. May be repeated."),
]
RepositoryName = Annotated[
    str | None, typer.Option("--repository", help="owner/name, if several are served.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def read_policy(path: Path) -> Policy:
    return load_policy(read_text(path), str(path))


def pick_families(flag: str, text: str, known: Collection[str]) -> list[str]:
    """Parse a flag's list of families. Refuse an empty list or an unknown name."""
    if names := dict.fromkeys(split_names(text)):
        return [pick("family", name, {family: family for family in known}) for name in names]
    raise BadInput(f'{flag} names no family. Write it like "A;B".')


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in assignments or ()]
    for name, equals, _ in pairs:
        if not equals:
            raise BadInput(f"--set takes NAME=VALUE, not {name!r}.")
    return {name.strip(): value for name, _, value in pairs}


def chosen_axes(assignments: Iterable[str] | None) -> dict[str, list[str]]:
    """Parse `--axis NAME=VALUE` flags into the values chosen for each axis."""
    chosen: dict[str, list[str]] = {}
    for assignment in assignments or ():
        name, _, values = assignment.partition("=")
        if not split_names(values):
            raise BadInput(f"--axis takes NAME=VALUE, such as cuda=126, not {assignment[:80]!r}.")
        chosen.setdefault(name.strip(), []).extend(split_names(values))
    return chosen


def print_json(document: Mapping[str, Any]) -> None:
    typer.echo(json.dumps({"schema_version": 1, **document}, indent=2))
