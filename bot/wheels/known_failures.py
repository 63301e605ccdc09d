"""Matching tests against `[[known_failure]]` entries, for both the job client and the gate."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Protocol, TypeVar

from bot.stars import matches, matches_any

MAX_PATTERNS = 2000
"""The limit on the total number of test patterns in a policy's `[[known_failure]]` entries."""
MAX_EXCUSED = 1000
"""The most known failures that one test job may have. If it has more, none is excused."""

# Test ids of any project are made of these.
_COMMON_WORDS = (
    *("test", "tests", "testing", "testcase", "testcases", "testsuite"),
    *("unit", "unittest", "unittests", "py", "pytest", "python", "src"),
)


class SelectorKeys(Protocol):
    """The keys by which a policy entry selects targets. An empty key matches everything."""

    @property
    def families(self) -> Sequence[str]: ...
    @property
    def refs(self) -> Sequence[str]: ...
    @property
    def platforms(self) -> Sequence[str]: ...
    @property
    def python(self) -> Sequence[str]: ...
    @property
    def matrix(self) -> Mapping[str, Sequence[str]]: ...


class Entry(SelectorKeys, Protocol):
    """A `[[known_failure]]`, as the server or the job client has read it."""

    @property
    def tests(self) -> tuple[str, ...]: ...
    @property
    def until(self) -> date: ...


E = TypeVar("E", bound=Entry)


def selects_cell(keys: SelectorKeys, values: Mapping[str, str]) -> bool:
    """Whether an entry's selector matches a cell, given its platform, python, ref and axes."""
    return (
        (not keys.platforms or values["platform"] in keys.platforms)
        and (not keys.python or values["python"] in keys.python)
        and (not keys.refs or matches_any(keys.refs, values["ref"]))
        and all(values.get(axis) in allowed for axis, allowed in keys.matrix.items())
    )


def of_target(entries: Iterable[E], values: Mapping[str, str], family: str) -> list[E]:
    """List the entries that match a target, including expired ones, latest expiry first."""
    own = (
        entry
        for entry in entries
        if family in (entry.families or [family]) and selects_cell(entry, values)
    )
    return sorted(own, key=lambda entry: entry.until, reverse=True)


def in_force(entries: Iterable[E], day: date | None) -> list[E]:
    """Return the entries that have not expired on `day` (UTC), or none if `day` is None."""
    return [entry for entry in entries if day and day <= entry.until]


def entry_for(entries: Iterable[E], test: str) -> E | None:
    """Return the first entry that matches a test, which is given as CLASSNAME::NAME."""
    return next((entry for entry in entries if _lists(entry.tests, test)), None)


# A run's targets, and each verdict on it, ask about the same few tests.
_lists = lru_cache(maxsize=8192)(matches_any)


class Listing:
    """Matches a job's test results against its `[[known_failure]]` patterns, and counts them."""

    def __init__(self, patterns: Sequence[str], listable: Collection[str]) -> None:
        """Take the patterns, and the failed tests that a pattern may excuse (`listable`)."""
        self.patterns, self.listable = patterns, listable
        self.reported: set[str] = set()
        self.passes = Counter[str]()
        """Maps each pattern to the number of matching tests that passed on their first try."""
        # One search rules out most tests, which is far quicker than a match with each pattern.
        pieces = (max(pattern.split("*"), key=len) for pattern in patterns)
        self._may_list = re.compile("|".join(map(re.escape, pieces))).search

    def excuses(self, test: str) -> bool:
        """Whether a failed test is excused as a known failure. If so, it is added to `reported`."""
        if known := test in self.listable and matches_any(self.patterns, test):
            self.reported.add(test)
        return known

    def count_pass(self, test: str) -> None:
        if self._may_list(test):
            self.passes.update(pattern for pattern in self.patterns if matches(pattern, test))


def is_too_broad(pattern: str) -> bool:
    """Whether a test pattern has a `*` and no distinctive word, so it could match every test.

    Common words such as "test" are not distinctive. Next to a `*`, neither are their parts, nor
    single letters.
    """

    def is_distinctive(word: str) -> bool:
        if "*" not in word:
            return word not in _COMMON_WORDS
        part = word.strip("*")
        return len(part) > 1 and not any(part in common for common in _COMMON_WORDS)

    words = re.findall(r"\*?[^\W_]+\*?", pattern.lower().replace("*", "**"))
    return "*" in pattern and not any(map(is_distinctive, words))
