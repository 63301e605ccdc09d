"""Generates the files of `init --no-server`, and has helpers that starter_app.py shares.

The files are the examples in config/, filled in with a project's own names and matrix.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.doctor.action import UNSET_ACTION
from bot.errors import BadInput
from bot.examples import example
from bot.policy.load import DEFAULT_PATH
from bot.policy.patterns import fill, placeholders
from bot.policy.refs import version_order
from bot.toml_text import toml_line, toml_value

WORKFLOWS = ".github/workflows"
PLATFORMS = ("linux", "linux-aarch64", "windows", "macos")
"""The platforms for which the example workflows have a build runner."""


@dataclass(frozen=True)
class Project:
    """The validated options of `init` that say what to build and test."""

    package: str
    action: str
    """The reference to wheelgate's GitHub Action, as OWNER/NAME@COMMIT."""
    platforms: Sequence[str]
    python: Sequence[str]
    axes: Mapping[str, Sequence[str]]
    tags: Sequence[str]
    torch: str | None
    torch_indexes: Mapping[str, str]
    """The index to install torch from, by platform. The key "" holds the default."""
    tests: str


def no_server_files(project: Project) -> dict[str, str]:
    """Return the policy and workflow that `init --no-server` writes, as text by file path."""
    if version_order(oldest := min(project.python, key=version_order)) < version_order("3.10"):
        raise BadInput(f"Python {oldest} cannot run the job client in cibuildwheel. It needs 3.10.")
    # In GitHub's filters, + repeats a character.
    tags = [tag.replace("{version}", "*").replace("+", r"\+") for tag in project.tags or ["v*"]]
    python = {'["3.12"]': toml_value(project.python)}
    names = {'["v*"]': toml_value(tags), '["linux"]': toml_value(project.platforms), **python}
    return {
        DEFAULT_PATH: replace_all(example_policy(project, "no-server.toml"), python),
        f"{WORKFLOWS}/release.yml": example_workflow(project, "no-server.yml", "matrix", names),
    }


def example_policy(project: Project, name: str) -> str:
    """Return an example policy with the project's package, platforms and indexes."""
    text = replace_all(example(name), {"example-package": project.package})
    text = _with_keys(text, "platforms", platforms=project.platforms)
    if indexes := list(dict.fromkeys(project.torch_indexes.values())):
        # torch stays external if any platform has no --torch-index.
        everywhere = all({"", name} & set(project.torch_indexes) for name in project.platforms)
        kept = {} if everywhere else {"external": ["torch"]}
        text = _with_keys(text, "external", **kept, pins_from=indexes)
    return text


def example_workflow(project: Project, name: str, cell: str, more: Mapping[str, str]) -> str:
    """Return an example workflow, filled in with the project's Action, torch and test folder.

    `cell` is the Actions expression for a job's matrix values, such as `matrix`. `more` maps
    further strings of the example to their replacements.
    """
    names = {
        **dict(zip(UNSET_ACTION.split("@"), project.action.split("@"), strict=True)),
        'TORCH: ""': f'TORCH: "{_torch(project, cell)}"',
        'TORCH_INDEX: ""': f'TORCH_INDEX: "{_torch_index(project.torch_indexes, cell)}"',
        'TESTS: "tests"': f'TESTS: "{project.tests}"',
    }
    return replace_all(example(name), {**names, **more})


def _torch(project: Project, cell: str) -> str:
    """Return the torch requirement that the generated workflow installs first, or "" for none."""
    if "torch" in project.axes:
        return f"torch==${{{{ {cell}.torch }}}}"
    if project.torch:
        return f"torch=={project.torch}"
    return "torch" if project.torch_indexes else ""


def _torch_index(indexes: Mapping[str, str], cell: str) -> str:
    """Return the workflow's TORCH_INDEX value: a URL, or an expression that picks one per cell."""

    def expression(url: str) -> str:
        axes = list(dict.fromkeys(placeholders(url)))
        text = fill(url, {axis: f"{{{number}}}" for number, axis in enumerate(axes)})
        values = ", ".join(f"{cell}.{axis}" for axis in axes)
        return f"format('{text}', {values})" if axes else f"'{url}'"

    usual = indexes.get("", "")
    cases = [
        f"{cell}.platform == '{platform}' && {expression(url)} || "
        for platform, url in indexes.items()
        if platform
    ]
    return f"${{{{ {''.join(cases)}{expression(usual)} }}}}" if cases or "{" in usual else usual


def _with_keys(table: str, replaced: str, /, **keys: Any) -> str:
    """Replace the TOML line that sets `replaced` with lines that set `keys`."""
    return re.sub(rf"(?m)^{replaced} = .*", lambda _: toml_lines(keys), table)


def toml_lines(keys: Mapping[str, Any]) -> str:
    return "\n".join(toml_line(key, value) for key, value in keys.items())


def replace_all(text: str, names: Mapping[str, str]) -> str:
    return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)
