"""`[[known_failure]]` in a policy: what loads, what is refused, and what an entry lists."""

import json
import random
import re
from datetime import date

import pytest

from bot.document import DocumentError
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.stars import matches
from bot.wheels.known_failures import MAX_PATTERNS, entry_for, in_force

BASE = """
version = 1
[families.gfx1151]
runners = { linux = "a", windows = "a" }
[families.gfx942]
runners = { linux = "b" }
[workflows.linux]
file = "build.yml"
platform = "linux"
[channels.nightly]
workflows = ["linux"]
python = ["3.12"]
matrix = { rocm = [6, 7] }
"""
ISSUE = "https://github.com/acme/wheels/issues/12"
CELL = Cell("linux", "3.12", "release/2.14", (("rocm", "7"),))


def entry(*tests, issue=ISSUE, until="2030-01-31", keys=""):
    lines = [f"tests = {json.dumps(tests)}", f"issue = {json.dumps(issue)}", f"until = {until}"]
    return "\n".join(["[[known_failure]]", *lines, keys, ""])


@pytest.mark.parametrize(
    "pattern",
    [
        "*",
        "**",
        "*::*",
        "*::test*",
        "test*::*",
        "*e*",
        "*t*e*s*t*",
        "*_*",
        "*.*",
        "tests.*",
        "*Test*::test_*",
        "*est*",
        "*[*]",
        "*a*",
        "*a*b*",
        "src.tests.*::*",
        "*.test_*.Test*::*",
        "tests.unit.*",
        "*TestCase::*",
        "*s",
    ],
)
def test_a_pattern_that_could_match_every_test_is_refused(pattern):
    with pytest.raises(DocumentError, match=r"known_failure\[0\].tests\[0\]: .* every test"):
        load_policy(BASE + entry(pattern))


@pytest.mark.parametrize(
    ("pattern", "listed", "other"),
    [
        ("*::test_b", "t.A::test_b", "t.A::test_b2"),
        ("*test_fs*", "t.A::test_fs_pool", "t.A::test_f"),
        ("test_nn.*", "test_nn.A::test_b", "test_nnx.A::test_b"),
        ("t::test_a[x y-?]", "t::test_a[x y-?]", "t::test_ax"),
        ("t::test_a[*]", "t::test_a[a.py::b]", "t::test_a"),
        ("t::test_a[b.py::c]", "t::test_a[b.py::c]", "t::test_ab"),
    ],
)
def test_only_a_star_is_a_wildcard_in_a_test_pattern(pattern, listed, other):
    entries = load_policy(BASE + entry(pattern)).known_failure

    assert entry_for(entries, listed).issue == ISSUE
    assert entry_for(entries, other) is None


def test_stars_match_as_a_regular_expression_would():
    rng = random.Random(1)
    for _ in range(5000):
        pattern, text = ("".join(rng.choices(x, k=rng.randrange(7))) for x in ("ab**", "ab"))
        assert matches(pattern, text) == bool(re.fullmatch(pattern.replace("*", ".*"), text))


@pytest.mark.parametrize(
    ("keys", "fits"),
    [
        ("", True),
        ('families = ["gfx1151"]\nrefs = ["release/*"]\nmatrix = { rocm = [7] }', True),
        ('families = ["gfx942"]', False),
        ('platforms = ["windows"]', False),
        ('python = ["3.13"]', False),
        ('refs = ["main"]', False),
        ("matrix = { rocm = [6] }", False),
    ],
)
def test_an_entry_holds_for_the_targets_that_it_selects(keys, fits):
    policy = load_policy(BASE + entry("t::a", keys=keys))

    assert bool(policy.known_failures_of(CELL, "gfx1151")) == fits


def test_an_entry_holds_through_its_last_day_and_still_loads_afterwards():
    entries = load_policy(BASE + entry("t::a", until="2020-01-31")).known_failure

    assert in_force(entries, date(2020, 1, 31))
    assert not in_force(entries, date(2020, 2, 1))
    assert not in_force(entries, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (entry(), "tests: may not be empty"),
        (entry("t::a "), "a space at an end"),
        (entry("tests/test_a.py::test_b"), "is pytest's id"),
        (entry("t::a", issue="#12"), "is not an issue's URL"),
        (entry("t::a", issue="javascript:alert(1)"), "is not an issue's URL"),
        (entry("t::a", issue="https://me:secret@host/1"), "is not an issue's URL"),
        (entry("t::a", issue='https://host/1)"><b>'), "is not an issue's URL"),
        (entry("t::a", until='"2030-01-31"'), "must be a date"),
        ('[[known_failure]]\ntests = ["t::a"]', "issue: is required"),
        (entry("t::a", keys='families = ["gfx115"]'), "unknown family 'gfx115'"),
        (entry(*["t::a"] * MAX_PATTERNS) + entry("t::b"), "limit of 2,000 patterns"),
    ],
    ids=range(11),
)
def test_a_faulty_entry_is_refused_with_its_cause(text, message):
    with pytest.raises(DocumentError, match=message):
        load_policy(BASE + text)
