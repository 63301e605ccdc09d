"""Merging all tries of each test in a job's JUnit files into one result.

A pass excuses a failure only if it is surely the same test, surely came later, and is in a run
that looks like a retry. The same test means the same folder, suite, host, class, name, source file
and parameters.
"""

import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

from bot.wheels.evidence import MAX_FAILURES, FailedTest, JUnitReport
from bot.wheels.known_failures import Listing
from bot.wheels.report_model import (
    FAILS,
    MAX_TEXT,
    PASSES,
    ParsedReport,
    SuiteRun,
    TextStore,
    Try,
    TryOutcome,
)
from bot.wheels.retry_check import RetryCheck

_SKIPPED_LATER = "Failed, and was skipped when it ran again."
_UNORDERED = "Failed and passed, in tries that cannot be ordered: they lack comparable times."
_SIMULTANEOUS = "Failed and passed, in tries that ran at the same time."
_SAME_NAME = "A test of this name passed too, but nothing shows that to be a retry."
_OTHER_FOLDER = "A test of this name passed in another folder. A retry must report to the same."


@dataclass(frozen=True)
class MergedResults:
    reports: tuple[JUnitReport, ...]
    failures: tuple[FailedTest, ...]
    flaky_tests: int
    flaky: tuple[FailedTest, ...]
    skipped_modules: list[str]
    failed_runs: int
    """How many suites had a failure other than a known failure, even if a retry later passed."""
    pytest_runs: int


@dataclass(slots=True)
class _Decision:
    deciding: Try
    """The try that decides the test's outcome, and in whose report the test is counted."""
    failure: Try | None = None
    """The try whose message is shown, for a test that failed or was flaky."""
    note: str = ""


class _Earliest:
    """Keeps the first `MAX_FAILURES` failures, by time and then by position in their report."""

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


def merge_tries(
    reports: Sequence[ParsedReport], texts: TextStore, listing: Listing | None = None
) -> MergedResults:
    """Merge the tries of each test into one result, and return totals and the first failures."""
    tests, failed, skipped = (Counter[ParsedReport]() for _ in range(3))
    failures, flaky, flaky_tests = _Earliest(texts), _Earliest(texts), 0
    known: dict[ParsedReport, list[str]] = defaultdict(list)
    for report in reports:
        for text, times in report.faults:
            failed[report] += times
            failures.add(report, -math.inf, text)
    # Sorting takes less memory than a dictionary would, and keeps each file's order.
    by_test = attrgetter("test")
    tries = sorted((try_ for report in reports for try_ in report.tries), key=by_test)
    retries, decided = RetryCheck(tries), Counter[SuiteRun]()
    for _, same_named in groupby(tries, by_test):
        for decision in _decide_same_named(list(same_named), texts, retries):
            report, outcome = decision.deciding.suite.report, decision.deciding.outcome
            decided[decision.deciding.suite] += 1
            skipped[report] += outcome is TryOutcome.SKIPPED
            failed[report] += outcome in FAILS
            name = texts.get(decision.deciding.text)[0] if listing else ""
            if listing and outcome in FAILS and listing.excuses(name):
                known[report].append(name)
            elif shown := decision.failure:
                flaky_tests += outcome in PASSES
                kind = failures if outcome in FAILS else flaky
                kind.add(shown.suite.report, shown.start, shown.text, decision.note)
            elif listing and outcome is TryOutcome.PASSED:
                listing.count_pass(name)
    for suite, cases in decided.items():
        # A report does not say whose subtests passed, so a repeated suite counts them by its share.
        more_skipped = suite.skipped_subtests * cases // suite.cases
        tests[suite.report] += cases + more_skipped + suite.passed_subtests * cases // suite.cases
        skipped[suite.report] += more_skipped
    totals = tuple(
        JUnitReport(
            name=report.name,
            tests=tests[report],
            failed=failed[report],
            skipped=skipped[report],
            cases=len(report.tries),
            optional=report.optional,
            age_seconds=report.age_seconds,
            stamp=report.stamp,
            known=tuple(sorted(known[report])),
        )
        for report in reports
    )
    modules = sorted({name for report in reports for name in report.skipped_modules})
    failed_runs = sum(_count_failed_runs(report, texts, listing) for report in reports)
    pytest_runs = len({try_.suite for try_ in tries if try_.suite.is_from_pytest})
    listed = failures.listed(), flaky_tests, flaky.listed()
    return MergedResults(totals, *listed, modules, failed_runs, pytest_runs)


def _count_failed_runs(report: ParsedReport, texts: TextStore, listing: Listing | None) -> int:
    """Count a report's suites that have a failure other than a known failure.

    If there are none, a failure outside any test counts as one.
    """
    failures = [try_ for try_ in report.tries if try_.outcome in FAILS]
    if listing:
        failures = [try_ for try_ in failures if not listing.excuses(texts.get(try_.text)[0])]
    return len({try_.suite for try_ in failures}) or bool(report.faults)


def _decide_same_named(
    tries: list[Try], texts: TextStore, retries: RetryCheck
) -> Iterator[_Decision]:
    """Group tries of the same test name into distinct tests, and yield each test's result."""
    if len(tries) == 1 and tries[0].outcome in (TryOutcome.PASSED, TryOutcome.SKIPPED):
        yield _Decision(tries[0])
        return
    by_suite: dict[SuiteRun, list[Try]] = defaultdict(list)
    for try_ in tries:
        _add_case(by_suite[try_.suite], try_)
    by_folder: dict[str, list[Try]] = defaultdict(list)
    apart: list[list[Try]] = []
    for suite, listed in by_suite.items():
        if suite.is_native or len(listed) > 1:
            apart += [[try_] for try_ in listed]
        else:
            by_folder[suite.report.folder] += listed
    decisions = [_decide(one_test, texts, retries) for one_test in (*by_folder.values(), *apart)]
    passes = (decision.deciding for decision in decisions if decision.deciding.outcome in PASSES)
    folders = {try_.suite.report.folder for try_ in passes}
    for decision in decisions:
        if folders and decision.deciding.outcome in FAILS:
            suite = decision.deciding.suite
            elsewhere = suite.report.folder not in folders and not suite.is_native
            decision.note = decision.note or (_OTHER_FOLDER if elsewhere else _SAME_NAME)
        yield decision


def _add_case(listed: list[Try], new: Try) -> None:
    """Append `new` to a suite's tries of one test name, or merge a rerun into the last try."""
    last = listed[-1] if listed else None
    if last and last.outcome in FAILS and new.outcome is TryOutcome.FAILED_TEARDOWN:
        return
    reruns = new.suite.hides_reruns and not new.suite.is_native
    if not (last and last.outcome in PASSES and (reruns or last.outcome is TryOutcome.FLAKY)):
        listed.append(new)
    elif new.outcome in FAILS:
        listed[-1] = new
    else:
        outcome = TryOutcome.FLAKY if new.outcome in PASSES else TryOutcome.FAILED_THEN_SKIPPED
        listed[-1] = replace(last, outcome=outcome)


def _decide(tries: list[Try], texts: TextStore, retries: RetryCheck) -> _Decision:
    """Decide one test's result, given one try from each process that ran it."""
    if len(tries) > 1:
        tries.sort(key=lambda try_: _order(try_, texts))
    failures = [try_ for try_ in tries if try_.outcome in FAILS]
    passes = [try_ for try_ in tries if try_.outcome in PASSES]
    if not failures:
        flakes = [try_ for try_ in passes if try_.outcome is TryOutcome.FLAKY]
        return _Decision((passes or tries)[-1], flakes[-1] if flakes else None)
    last = failures[-1]
    if later := [try_ for try_ in passes if all(try_.is_after(failure) for failure in failures)]:
        # A retry excuses only the run that it retries, so every failure must be of that chain.
        doubts = [retries.doubt(failures[0], failure) for failure in failures[1:]]
        doubts.append(min(retries.doubt(failures[0], try_) for try_ in later))
        doubt = next(filter(None, doubts), "")
        return _Decision(failures[0], failures[0], doubt) if doubt else _Decision(later[-1], last)
    if doubtful := [try_ for try_ in passes if not last.is_after(try_)]:
        timed = all(try_.is_timed_like(last) for try_ in (*doubtful, *failures))
        return _Decision(last, last, _SIMULTANEOUS if timed else _UNORDERED)
    gave_up = last.outcome is TryOutcome.FAILED_THEN_SKIPPED or tries[-1].is_after(last)
    return _Decision(last, last, _SKIPPED_LATER if gave_up else "")


def _order(try_: Try, texts: TextStore) -> tuple[object, ...]:
    """A sort key for tries: by time, then by content, so that report names do not matter."""
    position = try_.text - try_.suite.report.first_text
    return try_.start, try_.outcome.value, texts.get(try_.text), position
