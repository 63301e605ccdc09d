"""From every try of every test in a job's JUnit files to one result for each test.

A pass excuses a failure only if it is surely the same test, and surely came later.
"""

import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import groupby
from operator import attrgetter
from typing import IO

from bot.wheels.evidence import FailedTest, JUnitReport

MAX_FAILURES = 50
MAX_TEXT = 500

_SKIPPED_LATER = "Failed, and was skipped when it ran again."
_UNORDERED = "Failed and passed, in tries that cannot be ordered: they lack comparable times."
_SIMULTANEOUS = "Failed and passed, in tries that ran at the same time."
_NAMESAKE = "A test of this name passed too, but nothing shows that to be a retry."


class TextStore:
    """Tests' names and messages, in a scratch file: those of a large job would fill the memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def add(self, name: str, message: str) -> int:
        """Returns the number under which `get` finds them. Add all before getting any."""
        offset = self.size
        self.size += self._file.write(f"{name[:MAX_TEXT]}\0{message[:MAX_TEXT]}\0".encode())
        return offset

    def get(self, offset: int) -> tuple[str, str]:
        self._file.seek(offset)
        name, message, _ = self._file.read(8 * MAX_TEXT + 2).split(b"\0", 2)
        return name.decode(), message.decode()


class TryOutcome(Enum):
    PASSED = auto()
    SKIPPED = auto()
    FLAKY = auto()
    """It passed, after it had failed in the same process."""
    FAILED = auto()
    FAILED_TEARDOWN = auto()
    FAILED_THEN_SKIPPED = auto()


_PASSES = (TryOutcome.PASSED, TryOutcome.FLAKY)
_FAILS = (TryOutcome.FAILED, TryOutcome.FAILED_TEARDOWN, TryOutcome.FAILED_THEN_SKIPPED)


@dataclass(frozen=True, slots=True)
class TimeSpan:
    start: float
    end: float
    has_zone: bool


@dataclass(eq=False)
class ParsedReport:
    name: str
    folder: str
    """Only reports of one folder can hold tries of one test."""
    first_text: int
    """The size of the `TextStore` before this report was read."""
    tries: list["Try"] = field(default_factory=list)
    faults: list[tuple[int, int]] = field(default_factory=list)
    """Failures outside any test: each one's text, and how many it stands for."""
    optional: bool = False
    age_seconds: int | None = None


@dataclass(eq=False, slots=True)
class SuiteRun:
    """One `<testsuite>` element."""

    report: ParsedReport
    hides_reruns: bool = False
    """Its count of tests is not that of its cases. pytest-rerunfailures leaves each failed try
    but the last as a case that looks like a pass, and is not counted."""
    is_native: bool = False
    """GoogleTest or CTest wrote it. Neither says which program or build a test belongs to."""


@dataclass(slots=True)
class Try:
    test: int
    """A fingerprint of all that the report tells of which test this is."""
    suite: SuiteRun
    outcome: TryOutcome
    span: TimeSpan | None
    text: int
    """Its name and message in the `TextStore`."""


@dataclass(frozen=True)
class MergedResults:
    reports: tuple[JUnitReport, ...]
    failures: tuple[FailedTest, ...]
    flaky_tests: int
    flaky: tuple[FailedTest, ...]


@dataclass(slots=True)
class _Decision:
    deciding: Try
    """The test counts in this try's report, and with its outcome."""
    failure: Try | None = None
    """The try whose message is shown, for a test that failed or was flaky."""
    note: str = ""


class _Earliest:
    """The first failures by time, then by place in their file, whatever the files are called."""

    def __init__(self, texts: TextStore) -> None:
        self._texts = texts
        self._kept: list[tuple[tuple[float, int], str, str]] = []

    def add(self, report: ParsedReport, start: float, text: int, note: str = "") -> None:
        rank = start, text - report.first_text
        if len(self._kept) < MAX_FAILURES or rank <= self._kept[-1][0]:
            name, message = self._texts.get(text)
            insort(self._kept, (rank, name, f"{note} {message}".strip()[:MAX_TEXT]))
            del self._kept[MAX_FAILURES:]

    def listed(self) -> tuple[FailedTest, ...]:
        return tuple(FailedTest(name=name, message=message) for _, name, message in self._kept)


def merge_tries(reports: Sequence[ParsedReport], texts: TextStore) -> MergedResults:
    """Count each test once, in the report of the try that decides it."""
    tests, failed, skipped = (Counter[ParsedReport]() for _ in range(3))
    failures, flaky, flaky_tests = _Earliest(texts), _Earliest(texts), 0
    for report in reports:
        for text, times in report.faults:
            failed[report] += times
            failures.add(report, -math.inf, text)
    # Sorting takes less memory than a dictionary would, and keeps each file's order.
    by_test = attrgetter("test")
    tries = sorted((each for report in reports for each in report.tries), key=by_test)
    for _, namesakes in groupby(tries, by_test):
        for decision in _decide_namesakes(list(namesakes), texts):
            report, outcome = decision.deciding.suite.report, decision.deciding.outcome
            tests[report] += 1
            skipped[report] += outcome is TryOutcome.SKIPPED
            if shown := decision.failure:
                failed[report] += outcome in _FAILS
                flaky_tests += outcome in _PASSES
                listing = failures if outcome in _FAILS else flaky
                listing.add(shown.suite.report, _start(shown), shown.text, decision.note)
    totals = tuple(
        JUnitReport(
            name=each.name,
            tests=tests[each],
            failed=failed[each],
            skipped=skipped[each],
            cases=len(each.tries),
            optional=each.optional,
            age_seconds=each.age_seconds,
        )
        for each in reports
    )
    return MergedResults(totals, failures.listed(), flaky_tests, flaky.listed())


def _decide_namesakes(tries: list[Try], texts: TextStore) -> Iterator[_Decision]:
    """One decision for each test among tries that share a fingerprint."""
    if len(tries) == 1 and tries[0].outcome in (TryOutcome.PASSED, TryOutcome.SKIPPED):
        yield _Decision(tries[0])
        return
    by_suite: dict[SuiteRun, list[Try]] = defaultdict(list)
    for each in tries:
        _add_listing(by_suite[each.suite], each)
    by_folder: dict[str, list[Try]] = defaultdict(list)
    apart: list[list[Try]] = []
    for suite, listed in by_suite.items():
        if suite.is_native or len(listed) > 1:
            apart += [[each] for each in listed]
        else:
            by_folder[suite.report.folder] += listed
    decisions = [_decide(one_test, texts) for one_test in (*by_folder.values(), *apart)]
    one_passed = any(each.deciding.outcome in _PASSES for each in decisions)
    for decision in decisions:
        if one_passed and decision.deciding.outcome in _FAILS:
            decision.note = decision.note or _NAMESAKE
        yield decision


def _add_listing(listed: list[Try], new: Try) -> None:
    """Add a case to those of its name in its suite: as a rerun of the last, or as another test."""
    last = listed[-1] if listed else None
    if last and last.outcome in _FAILS and new.outcome is TryOutcome.FAILED_TEARDOWN:
        return
    reruns = new.suite.hides_reruns and not new.suite.is_native
    if not (last and last.outcome in _PASSES and (reruns or last.outcome is TryOutcome.FLAKY)):
        listed.append(new)
    elif new.outcome in _FAILS:
        listed[-1] = new
    else:
        outcome = TryOutcome.FLAKY if new.outcome in _PASSES else TryOutcome.FAILED_THEN_SKIPPED
        listed[-1] = replace(last, outcome=outcome)


def _decide(tries: list[Try], texts: TextStore) -> _Decision:
    """The result of one test, from one try in each process that ran it."""
    if len(tries) > 1:
        tries.sort(key=lambda each: (_start(each), each.outcome.value, texts.get(each.text)))
    failures = [each for each in tries if each.outcome in _FAILS]
    passes = [each for each in tries if each.outcome in _PASSES]
    if not failures:
        flakes = [each for each in passes if each.outcome is TryOutcome.FLAKY]
        return _Decision((passes or tries)[-1], flakes[-1] if flakes else None)
    last = failures[-1]
    if passes and all(_is_after(passes[-1], each) for each in failures):
        return _Decision(passes[-1], last)
    if doubtful := [each for each in passes if not _is_after(last, each)]:
        timed = all(_comparable(each, last) for each in (*doubtful, *failures))
        return _Decision(last, last, _SIMULTANEOUS if timed else _UNORDERED)
    gave_up = last.outcome is TryOutcome.FAILED_THEN_SKIPPED or _is_after(tries[-1], last)
    return _Decision(last, last, _SKIPPED_LATER if gave_up else "")


def _comparable(one: Try, other: Try) -> bool:
    return bool(one.span and other.span and one.span.has_zone == other.span.has_zone)


def _is_after(later: Try, earlier: Try) -> bool:
    return bool(earlier.span and _comparable(later, earlier) and _start(later) >= earlier.span.end)


def _start(one: Try) -> float:
    return one.span.start if one.span else -math.inf
