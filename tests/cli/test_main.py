import tomllib

import pytest

from handlers.cli.commands import COMMANDS
from tests.support.examples import ROOT


@pytest.mark.parametrize("more", [[], ["serve"]])
def test_version_prints_the_projects_version_and_runs_nothing(wheelgate, more):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    result = wheelgate("--version", *more)

    assert (result.status, result.out, result.err) == (0, f"wheelgate {version}\n", "")


def test_the_help_lists_the_version_and_help_flags(wheelgate):
    options = wheelgate().out.split("Options:")[1]

    assert "--version" in options
    assert "-h, --help" in options


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_h_is_short_for_help(wheelgate, command):
    result = wheelgate(*command.split(), "-h")

    assert result.status == 0
    assert result.out.lower().startswith(f"usage: wheelgate {command}")
    assert result == wheelgate(*command.split(), "--help")
