"""The reference pages keep up with the code, and their examples run."""

import json
import re

import pytest

from bot.config import RepositoryConfig, load_config
from bot.gate.reasons import Code
from bot.policy import model
from bot.policy.automation import FollowUp, Retry
from bot.policy.faults import INPUT_PLACEHOLDERS
from bot.policy.pulls import Readiness
from handlers.cli.commands import COMMANDS
from tests.support.examples import ROOT, blocks, commands

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TABLES = [model.Source, model.Family, model.Exclusion, model.Workflow, model.Channel]
TABLES += [Readiness, RepositoryConfig]


def rows(table):
    """A table's keys as docs/policy.md lists them."""
    for key, field in table.model_fields.items():
        simple = isinstance(field.default, int | str) and field.default != ""
        default = f"`{json.dumps(field.default)}`" if simple else ""
        default = "required" if field.is_required() else default
        yield f"| `{field.alias or key}` | {default} | {field.description} |"


@pytest.mark.parametrize("table", TABLES)
def test_the_policy_reference_has_every_key(table):
    page = (ROOT / "docs/policy.md").read_text()

    assert [row for row in rows(table) if row not in page] == []


def test_the_automation_page_has_every_key():
    page = (ROOT / "docs/automation.md").read_text()

    assert [
        key for key in Retry.model_fields | FollowUp.model_fields if f"`{key}`" not in page
    ] == []


def test_the_policy_reference_has_every_placeholder():
    page = (ROOT / "docs/policy.md").read_text()

    assert [name for name in INPUT_PLACEHOLDERS if f"`{{{name}}}`" not in page] == []


def test_the_policy_references_examples_run(wheelgate, tmp_path, monkeypatch):
    policy, server = blocks("policy.md", "toml")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.toml").write_text(policy)
    (tmp_path / "server.toml").write_text(server)
    [plan] = commands("policy.md", "plan")

    assert wheelgate(*plan).out == blocks("policy.md", "text")[0]
    config = load_config(tmp_path / "server.toml").repositories["acme/wheels"]
    assert list(config.checked_policy(policy, "policy.toml").channels) == ["nightly"]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_reference_has_every_flag(wheelgate, name):
    [row] = re.findall(rf"(?m)^\| `{name}\b[^`]*`", (ROOT / "docs/cli.md").read_text())
    flags = set(
        re.findall(r"(?m)^  (--[\w-]+)", wheelgate(name, "--help").out.lower().split("options:")[1])
    )

    assert set(re.findall(r"--[\w-]+", row)) == flags - {"--help"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_reason_of_the_gate_is_documented():
    gate = "".join(path.read_text() for path in (ROOT / "bot/gate").glob("*.py"))
    page = (ROOT / "docs/reasons.md").read_text()

    given = {Code[name] for name in re.findall(r"\bCode\.(\w+)", gate)}
    assert [code for code in given if f"`{code}`" not in page] == []
