"""The reference pages keep up with the code, and their examples run."""

import re

import pytest

from bot.config import load_config
from bot.gate.reasons import Code
from bot.policy.faults import INPUT_PLACEHOLDERS
from docs.reference.make import pages
from tests.support.examples import ROOT, blocks, commands

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_generated_pages_are_current():
    """If this fails, run `make docs`."""
    assert [path.name for path, text in pages().items() if path.read_text() != text] == []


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
