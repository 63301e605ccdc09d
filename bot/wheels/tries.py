"""From every try of every test in a job's JUnit files to one result for each test.

A pass excuses a failure only if it is surely the same test, surely came later, and is in a run
that looks like a retry. The same test means the same folder, suite, host, class, name, source file
and parameters. `_RetryCheck._compare` has the rules for a retry; the first that fits decides.
"""

import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache
from itertools import groupby
from operator import attrgetter
from pathlib import PurePosixPath
from typing import IO

from bot.wheels.evidence import MAX_FAILURES, FailedTest, JUnitReport
from bot.wheels.known_failures import Listing
from bot.wheels.report_names import Kinship, kinship

MAX_TEXT = 500

_SKIPPED_LATER = "Failed, and was skipped when it ran again."
_UNORDERED = "Failed and passed, in tries that cannot be ordered: they lack comparable times."
_SIMULTANEOUS = "Failed and passed, in tries that ran at the same time."
_NAMESAKE = "A test of this name passed too, but nothing shows that to be a retry."
_OTHER_FOLDER = "A test of this name passed in another folder. A retry must report to the same."
_REPEATS = "it repeats tests that had passed. Retry only the failed tests"
_ADDS = "it adds tests, though the first run went on after failing. Retry only the failed tests"
_OTHER_NAME = "it may be another suite, as its name differs. Name a retry like {}-retry.xml"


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
    skipped_modules: set[str] = field(default_factory=set)
    optional: bool = False
    age_seconds: int | None = None
    stamp: str | None = None


@dataclass(eq=False, slots=True)
class SuiteRun:
    """One `<testsuite>` element."""

    report: ParsedReport
    hides_reruns: bool = False
    """Its count of tests is not that of its cases. pytest-rerunfailures leaves each failed try
    but the last as a case that looks like a pass, and is not counted."""
    is_native: bool = False
    """GoogleTest or CTest wrote it. Neither says which program or build a test belongs to."""
    is_pytests: bool = False
    """It has the name and the host that pytest gives its suites."""
    cases: int = 0
    passed_subtests: int = 0
    skipped_subtests: int = 0
    """Like `passed_subtests`, those that pytest counts beyond the cases that it lists."""


@dataclass(slots=True)
class Try:
    test: int
    """A fingerprint of all that the report tells of which test this is."""
    suite: SuiteRun
    outcome: TryOutcome
    span: TimeSpan | None
    text: int
    """Its name and message in the `TextStore`."""


_Run = ParsedReport | SuiteRun
"""One run of a test command: a report, or a suite of a report that holds several runs."""


@dataclass(frozen=True)
class MergedResults:
    reports: tuple[JUnitReport, ...]
    failures: tuple[FailedTest, ...]
    flaky_tests: int
    flaky: tuple[FailedTest, ...]
    skipped_modules: list[str]
    failed_runs: int
    """How many suites had a failure that is no known one, even if a retry has passed."""
    pytest_runs: int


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


@dataclass(frozen=True)
class _RunTests:
    """The tests that one run of a test command lists."""

    tests: set[int]
    passed: set[int]
    not_failing: set[int]
    """Those that it ran, and that failed in no report."""
    failures: int
    ends_in_failure: bool


class _RetryCheck:
    """Tells a retry from a run of another configuration or project with the same test names."""

    def __init__(self, tries: Sequence[Try]) -> None:
        self._failing = {each.test for each in tries if each.outcome in _FAILS}
        self._tests_of = cache(self._list)
        self._kinship = cache(kinship)
        self._doubt = cache(self._compare)

    def doubt(self, failure: Try, later: Try) -> str:
        """Why `later` does not count as a retry of `failure`. Empty if it does."""
        first, second = failure.suite.report, later.suite.report
        runs = (failure.suite, later.suite) if first is second else (first, second)
        if not (doubt := self._doubt(*runs, self._kinship(first.name, second.name))):
            return ""
        why = doubt.format(PurePosixPath(first.name).stem)
        return (
            f"The run in {PurePosixPath(second.name).name} is not taken for a retry: {why}, "
            "and give each configuration or project its own folder."
        )

    def _compare(self, first: _Run, second: _Run, names: Kinship) -> str:
        before, after = self._tests_of(first), self._tests_of(second)
        # PyTorch's runner stops at the first failure, and may then start the file anew.
        if names is Kinship.RANDOM_ID and before.ends_in_failure and before.failures == 1:
            return ""
        if not before.passed.isdisjoint(after.tests):
            return _REPEATS
        adds_tests = not after.not_failing <= before.tests
        if adds_tests and not before.ends_in_failure:
            return _ADDS
        # Another configuration would repeat what had passed. If nothing had, only the name tells.
        resumes = before.passed and (names is Kinship.NUMBERED or not adds_tests)
        return "" if resumes or names in (Kinship.RETRY, Kinship.RANDOM_ID) else _OTHER_NAME

    def _list(self, run: _Run) -> _RunTests:
        tries = run.tries if isinstance(run, ParsedReport) else _tries_in(run)
        passed = {each.test for each in tries if each.outcome in _PASSES}
        failed = {each.test for each in tries if each.outcome in _FAILS}
        tests = {each.test for each in tries}
        last_failed = tries[-1].outcome in _FAILS
        return _RunTests(tests, passed - failed, passed - self._failing, len(failed), last_failed)


def _tries_in(suite: SuiteRun) -> list[Try]:
    return [each for each in suite.report.tries if each.suite is suite]


def merge_tries(
    reports: Sequence[ParsedReport], texts: TextStore, listing: Listing | None = None
) -> MergedResults:
    """Count each test once, in the report of the try that decides it."""
    tests, failed, skipped = (Counter[ParsedReport]() for _ in range(3))
    failures, flaky, flaky_tests = _Earliest(texts), _Earliest(texts), 0
    known: dict[ParsedReport, list[str]] = defaultdict(list)
    for report in reports:
        for text, times in report.faults:
            failed[report] += times
            failures.add(report, -math.inf, text)
    # Sorting takes less memory than a dictionary would, and keeps each file's order.
    by_test = attrgetter("test")
    tries = sorted((each for report in reports for each in report.tries), key=by_test)
    retries, decided = _RetryCheck(tries), Counter[SuiteRun]()
    for _, namesakes in groupby(tries, by_test):
        for decision in _decide_namesakes(list(namesakes), texts, retries):
            report, outcome = decision.deciding.suite.report, decision.deciding.outcome
            decided[decision.deciding.suite] += 1
            skipped[report] += outcome is TryOutcome.SKIPPED
            failed[report] += outcome in _FAILS
            name = texts.get(decision.deciding.text)[0] if listing else ""
            if listing and outcome in _FAILS and listing.excuses(name):
                known[report].append(name)
            elif shown := decision.failure:
                flaky_tests += outcome in _PASSES
                kind = failures if outcome in _FAILS else flaky
                kind.add(shown.suite.report, _start(shown), shown.text, decision.note)
            elif listing and outcome is TryOutcome.PASSED:
                listing.count_pass(name)
    for suite, cases in decided.items():
        # A report does not say whose subtests passed, so a repeated suite counts them by its share.
        more_skipped = suite.skipped_subtests * cases // suite.cases
        tests[suite.report] += cases + more_skipped + suite.passed_subtests * cases // suite.cases
        skipped[suite.report] += more_skipped
    totals = tuple(
        JUnitReport(
            name=each.name,
            tests=tests[each],
            failed=failed[each],
            skipped=skipped[each],
            cases=len(each.tries),
            optional=each.optional,
            age_seconds=each.age_seconds,
            stamp=each.stamp,
            known=tuple(sorted(known[each])),
        )
        for each in reports
    )
    modules = sorted({name for each in reports for name in each.skipped_modules})
    failing = (_failing_suites(each, texts, listing) for each in reports)
    runs = sum(len(x) or bool(each.faults) for x, each in zip(failing, reports, strict=True))
    pytests = len({x.suite for each in reports for x in each.tries if x.suite.is_pytests})
    listed = failures.listed(), flaky_tests, flaky.listed()
    return MergedResults(totals, *listed, modules, runs, pytests)


def _failing_suites(
    report: ParsedReport, texts: TextStore, listing: Listing | None
) -> set[SuiteRun]:
    """The suites with a failure that fails a run, which a known one does not."""
    failures = (each for each in report.tries if each.outcome in _FAILS)
    return {x.suite for x in failures if not (listing and listing.excuses(texts.get(x.text)[0]))}


def _decide_namesakes(
    tries: list[Try], texts: TextStore, retries: _RetryCheck
) -> Iterator[_Decision]:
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
    decisions = [_decide(one_test, texts, retries) for one_test in (*by_folder.values(), *apart)]
    passes = (each.deciding for each in decisions if each.deciding.outcome in _PASSES)
    folders = {each.suite.report.folder for each in passes}
    for decision in decisions:
        if folders and decision.deciding.outcome in _FAILS:
            suite = decision.deciding.suite
            elsewhere = suite.report.folder not in folders and not suite.is_native
            decision.note = decision.note or (_OTHER_FOLDER if elsewhere else _NAMESAKE)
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


def _decide(tries: list[Try], texts: TextStore, retries: _RetryCheck) -> _Decision:
    """The result of one test, from one try in each process that ran it."""
    if len(tries) > 1:
        tries.sort(
            key=lambda each: (_start(each), each.outcome.value, texts.get(each.text), _place(each))
        )
    failures = [each for each in tries if each.outcome in _FAILS]
    passes = [each for each in tries if each.outcome in _PASSES]
    if not failures:
        flakes = [each for each in passes if each.outcome is TryOutcome.FLAKY]
        return _Decision((passes or tries)[-1], flakes[-1] if flakes else None)
    last = failures[-1]
    if later := [one for one in passes if all(_is_after(one, each) for each in failures)]:
        # A retry excuses only the run that it retries, so every failure must be of that chain.
        doubts = [retries.doubt(failures[0], each) for each in failures[1:]]
        doubts.append(min(retries.doubt(failures[0], each) for each in later))
        doubt = next(filter(None, doubts), "")
        return _Decision(failures[0], failures[0], doubt) if doubt else _Decision(later[-1], last)
    if doubtful := [each for each in passes if not _is_after(last, each)]:
        timed = all(_comparable(each, last) for each in (*doubtful, *failures))
        return _Decision(last, last, _SIMULTANEOUS if timed else _UNORDERED)
    gave_up = last.outcome is TryOutcome.FAILED_THEN_SKIPPED or _is_after(tries[-1], last)
    return _Decision(last, last, _SKIPPED_LATER if gave_up else "")


def _comparable(one: Try, other: Try) -> bool:
    return bool(one.span and other.span and one.span.has_zone == other.span.has_zone)


def _is_after(later: Try, earlier: Try) -> bool:
    return bool(earlier.span and _comparable(later, earlier) and _start(later) >= earlier.span.end)


def _place(one: Try) -> int:
    return one.text - one.suite.report.first_text


def _start(one: Try) -> float:
    return one.span.start if one.span else -math.inf
