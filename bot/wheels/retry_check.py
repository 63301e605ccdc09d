"""Deciding whether one test run is a retry of another, from their tests and report names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import zip_longest
from pathlib import PurePosixPath

from bot.wheels.report_model import FAILS, PASSES, ParsedReport, SuiteRun, Try

_REPEATS = "it repeats tests that had passed. Retry only the failed tests"
_ADDS = "it adds tests, though the first run went on after failing. Retry only the failed tests"
_OTHER_NAME = "it may be another suite, as its name differs. Name a retry like {}-retry.xml"

_ID = re.compile(r"[0-9a-f]{4,}")
_NOT_AN_ID = re.compile(r"[a-f]*[0-9]*[a-f]?")
"""Matches words that look like hex but are probably not random ids: a100, bf16, 910b, 20260105."""
_RETRY = re.compile(r"(?:retry|rerun)[\W_]?[0-9]*")

_Run = ParsedReport | SuiteRun
"""One run of a test command: a report, or a suite of a report that holds several runs."""


class NameChange(Enum):
    """The kind of difference between two reports' file names, which tells a retry from a suite."""

    RANDOM_ID = auto()
    """The names differ in a random id, as from PyTorch's runner: ops-7c1e.xml and ops-02af.xml."""
    RETRY = auto()
    """The names are equal but for any "retry" or "rerun" marker: ops.xml and ops-retry2.xml."""
    NUMBERED = auto()
    """The names differ in a number, which may mean a retry (try2.xml) or not (gpu1.xml)."""
    UNRELATED = auto()


def _name_change(one: str, other: str) -> NameChange:
    names = [PurePosixPath(path).name.lower() for path in (one, other)]
    pairs = zip_longest(*(re.split(r"[\W_]", name) for name in names), fillvalue="")
    differing = [word for pair in pairs if pair[0] != pair[1] for word in pair]
    if all(map(_ID.fullmatch, differing)) and not all(map(_NOT_AN_ID.fullmatch, differing)):
        return NameChange.RANDOM_ID
    stems = {re.sub(r"[\W_]", "", _RETRY.sub("", name)) for name in names}
    if len(stems) == 1:
        return NameChange.RETRY
    numbered = len({re.sub(r"[0-9]", "", stem) for stem in stems}) == 1
    return NameChange.NUMBERED if numbered else NameChange.UNRELATED


@dataclass(frozen=True)
class _RunTests:
    """The tests that one run of a test command lists."""

    tests: set[int]
    passed: set[int]
    not_failing: set[int]
    """The tests that passed in this run and failed in no report."""
    failures: int
    ends_in_failure: bool


class RetryCheck:
    """Distinguishes a retry from a run of same-named tests in another configuration or project."""

    def __init__(self, tries: Sequence[Try]) -> None:
        self._failing = {try_.test for try_ in tries if try_.outcome in FAILS}
        self._tests_of = cache(self._list_tests)
        self._name_change = cache(_name_change)
        self._doubt = cache(self._compare)

    def doubt(self, failure: Try, later: Try) -> str:
        """Explain why `later` does not count as a retry of `failure`, or return "" if it does."""
        first, second = failure.suite.report, later.suite.report
        runs = (failure.suite, later.suite) if first is second else (first, second)
        if not (doubt := self._doubt(*runs, self._name_change(first.name, second.name))):
            return ""
        why = doubt.format(PurePosixPath(first.name).stem)
        return (
            f"The run in {PurePosixPath(second.name).name} is not taken for a retry: {why}, "
            "and give each configuration or project its own folder."
        )

    def _compare(self, first: _Run, second: _Run, names: NameChange) -> str:
        """Return why the run `second` is not a retry of the run `first`, or "" if it is one."""
        before, after = self._tests_of(first), self._tests_of(second)
        # PyTorch's runner stops at the first failure, and may then start the file anew.
        if names is NameChange.RANDOM_ID and before.ends_in_failure and before.failures == 1:
            return ""
        if not before.passed.isdisjoint(after.tests):
            return _REPEATS
        adds_tests = not after.not_failing <= before.tests
        if adds_tests and not before.ends_in_failure:
            return _ADDS
        # Another configuration would repeat what had passed. If nothing had, only the name tells.
        resumes = before.passed and (names is NameChange.NUMBERED or not adds_tests)
        return "" if resumes or names in (NameChange.RETRY, NameChange.RANDOM_ID) else _OTHER_NAME

    def _list_tests(self, run: _Run) -> _RunTests:
        if isinstance(run, ParsedReport):
            tries = run.tries
        else:
            tries = [try_ for try_ in run.report.tries if try_.suite is run]
        passed = {try_.test for try_ in tries if try_.outcome in PASSES}
        failed = {try_.test for try_ in tries if try_.outcome in FAILS}
        tests = {try_.test for try_ in tries}
        last_failed = tries[-1].outcome in FAILS
        return _RunTests(tests, passed - failed, passed - self._failing, len(failed), last_failed)
