"""Every pattern matches what it did in the first release, and no text makes it backtrack."""

import os
import random
import re
import sys

import pytest

from bot.gate.names import read_name
from bot.linear import NOT_SPACE, Expression
from bot.policy.globs import check_glob, selects
from bot.policy.model import Source
from bot.policy.patterns import matches
from bot.policy.refs import source_has
from bot.policy.values import BadValue
from tests.released import first_patterns as first

ROUNDS = int(os.environ.get("WHEELGATE_FUZZ_ROUNDS", 400))
ODD = [*"ab1./-_ |(+?[\\$^\n\t\0\x1f\u00e9\u00a0\u0663\U0001f600", "\\Q", "2.14"]
OF_TEXT = [*ODD, "\ud800"]


def text(dice, pieces, most):
    return "".join(dice.choices(pieces, k=dice.randint(0, most)))


def instance(dice, pieces, fillings):
    """A text that often fits the pattern of these pieces, and often just does not."""
    parts = [text(dice, fillings[each], 3) if each in fillings else each for each in pieces]
    if parts and dice.random() < 0.3:
        parts[dice.randrange(len(parts))] = text(dice, OF_TEXT, 2)
    return "".join(parts)


def test_paths_match_as_they_did():
    dice, selected = random.Random(1), 0
    fillings = {"*": ["a", "\n", "\ud800"], "**": OF_TEXT, "**/": ["a/"], "[a-c1]": "b", "a+": "a"}
    fillings |= {"b?": "b", "\\*": "*", "[c-a]": "b", "[-a]": "-", "[a-c-e]": "-de", "[a-]": "-"}
    for _ in range(ROUNDS):
        pieces = [dice.choices([*fillings] * 2 + ODD, k=dice.randint(1, 5)) for _ in range(3)]
        patterns = [dice.choice(["", "", "!"]) + "".join(each) for each in pieces]
        try:
            [first.glob(each.removeprefix("!")) for each in patterns]
        except re.error:
            with pytest.raises(BadValue):
                list(map(check_glob, patterns))
            continue
        path = instance(dice, dice.choice(pieces), fillings)
        assert selects(patterns, path) == first.selects(patterns, path), (patterns, path)
        selected += selects(patterns, path)
    assert ROUNDS / 10 < selected < ROUNDS * 0.9


def test_refs_match_as_they_did():
    dice, had = random.Random(2), 0
    fillings = {"*": OF_TEXT, "{version}": ["2.14", "2", "3", ".1", "rc1", "\u0663"]}
    for _ in range(ROUNDS):
        pieces = dice.choices([*fillings] * 8 + ODD, k=dice.randint(1, 5))
        pattern, ref = "".join(pieces), instance(dice, pieces, fillings)
        has = source_has(Source(repository="a/b", refs=[pattern], versions=">=2.11"), ref)
        assert has == first.source_has(pattern, ">=2.11", ref), (pattern, ref)
        had += has
    assert ROUNDS / 10 < had < ROUNDS * 0.9


def test_job_names_are_read_as_they_were():
    dice, read = random.Random(3), 0
    fillings = dict.fromkeys(["{family}", "{ref}", "{runner}"], (*OF_TEXT, *["gfx" * 12] * 9))
    for _ in range(ROUNDS):
        pieces = dice.choices([*fillings] * 4 + ODD + ["Test " * 9] * 4, k=dice.randint(1, 6))
        pattern, name = "".join(pieces), instance(dice, pieces, fillings)
        name = name if len(name) <= 100 else name[:97] + "..."
        if " / " not in pattern + name:
            found = read_name(pattern, name)
            assert (found and (found.whole, found.starts)) == first.read_level(pattern, name)
            read += bool(found)
    assert ROUNDS / 10 < read < ROUNDS * 0.9


def test_a_space_is_what_it_is_for_python():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    assert Expression(f"{NOT_SPACE}+").matches("".join(everything.split()))
    assert not any(map(Expression(NOT_SPACE).matches, re.findall(r"\s", everything)))


def test_texts_that_would_backtrack_for_years_get_an_answer():
    assert not selects(["**/a/" * 20 + "*.bin"], "a/" * 2000)
    assert not source_has(Source(repository="a/b", refs=["*1" * 30 + "{version}b"]), "1" * 255)
    assert not matches("*a" * 30 + "b", "a" * 2000)
    assert not read_name("{any}-" * 20 + "{family}!", "-" * 2000)
    assert not read_name("{runner}-" * 20 + "{family}!", "-" * 96 + "\n...")
