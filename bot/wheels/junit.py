"""Reading one JUnit file, as pytest, unittest, GoogleTest, CTest and Surefire write it.

It is streamed with defusedxml, since junitparser would hold 40,000 tests in memory.
"""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import lru_cache
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import DefusedXMLParser

from bot.errors import BadInput
from bot.files import MIB
from bot.wheels.report_model import (
    MAX_TEXT,
    ParsedReport,
    SuiteRun,
    TextStore,
    TimeSpan,
    Try,
    TryOutcome,
)
from bot.words import count

MAX_CASES = 2_000_000
MAX_SUITES = 200_000
MAX_DEPTH = 100
MAX_TAG = 16 * MIB
"""The size limit of one tag or comment. The text between tags may be of any size."""
MAX_NAMES = 10_000
"""The limit on distinct XML element and attribute names, which the parser keeps in memory."""
OUTSIDE = "(outside any test)"

_SUITES = ("testsuite", "testsuites")
_FAILURES = ("failure", "error", "rerunFailure", "rerunError")
# Earlier tries of the same case. PyTorch's conftest writes <rerun>, and Surefire the others.
_EARLIER_FAILURES = ("flakyFailure", "flakyError", "rerun")
_CASE_IDENTITY = ("classname", "name", "file", "line", "value_param", "type_param")
_SUITE_IDENTITY = ("package", "file", "hostname")
_INTERRUPTED = "A test has no name and no result: the run was interrupted, or a worker crashed."
_UNFINISHED = "pytest lists a test that it does not count: it failed, and its rerun was cut short."


@dataclass
class _OpenSuite:
    name: str
    identity: str
    run: SuiteRun
    span: TimeSpan | None
    declared_tests: int | None
    declared_failures: int
    by_pytest: bool
    failures: int = 0
    marked_cases: int = 0
    """How many of the suite's test cases contain a skip or a failure."""
    marks: int = 0
    """The number of skips and failures in the suite's cases. Subtests can add several."""


@dataclass(slots=True)
class _OpenCase:
    attributes: dict[str, str]
    failure: str | None = None
    earlier_failure: str | None = None
    skip: str | None = None
    output: str = ""
    marks: int = 0


@dataclass
class _Reason:
    """Collects the text of a JUnit failure element as it is streamed, keeping its start and end."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    head: str = ""
    tail: str = ""

    def add(self, text: str) -> None:
        if len(self.head) < MAX_TEXT:
            self.head = (self.head + text).lstrip()[:MAX_TEXT]
        self.tail = (self.tail + text)[-2 * MAX_TEXT :]

    def __str__(self) -> str:
        message, text = self.attributes.get("message", "").strip(), self.head.strip()
        last_line = self.tail.strip().rpartition("\n")[2].removeprefix("E  ").strip()
        if message == "collection failure" and last_line:
            return f"{message}: {last_line}"
        if text.startswith("Traceback (most recent call last)"):
            text = last_line
        return message or text or self.attributes.get("type", "")


class _ReportReader:
    """An XML parser's target that fills a `ParsedReport` as it goes, and builds no tree."""

    def __init__(self, report: ParsedReport, texts: TextStore, cases_left: int) -> None:
        self._report, self._texts, self._cases_left = report, texts, cases_left
        self._suites: list[_OpenSuite] = []
        self._cases: list[_OpenCase] = []
        self._reason: _Reason | None = None
        self._depth = self._suites_seen = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}")
        if tag in _SUITES:
            self._start_suite(attributes)
        elif not self._suites:
            raise ValueError(f"its root element is <{tag[:40]}>")
        elif tag == "testcase":
            self._cases.append(_OpenCase(attributes))
        elif tag in _FAILURES or tag in _EARLIER_FAILURES:
            self._reason = self._reason or _Reason(tag, attributes)
        elif self._cases and tag == "skipped":
            self._cases[-1].skip = attributes.get("message", "")
            self._cases[-1].marks += 1
        elif self._cases and tag == "system-out" and self._cases[-1].failure == "":
            self._reason = self._reason or _Reason(tag)  # CTest gives no other reason.

    def data(self, text: str) -> None:
        if self._reason:
            self._reason.add(text)

    def end(self, tag: str) -> None:
        tag = tag.rpartition("}")[2]
        self._depth -= 1
        if self._reason and self._reason.tag == tag:
            self._end_reason(tag, str(self._reason))
            self._reason = None
        elif tag == "testcase":
            self._end_case(self._cases.pop(), self._suites[-1])
        elif tag in _SUITES:
            self._end_suite(self._suites.pop())

    def _start_suite(self, attributes: dict[str, str]) -> None:
        self._suites_seen += 1
        if self._suites_seen > MAX_SUITES:
            raise ValueError(f"it has more than the limit of {MAX_SUITES:,} suites")
        parent = self._suites[-1] if self._suites else None
        # unittest-xml-reporting ends a suite's name with the time.
        name = re.sub(r"-[0-9]{14}$", "", attributes.get("name", ""))
        parts = [parent.identity if parent else "", name, *map(attributes.get, _SUITE_IDENTITY)]
        span = _span(attributes.get("timestamp", ""), attributes.get("time", ""))
        is_from_pytest = name == "pytest" and "hostname" in attributes
        self._suites.append(
            _OpenSuite(
                name=name,
                identity=_fingerprint(parts).hex() if any(parts) else "",
                run=SuiteRun(self._report, is_from_pytest=is_from_pytest),
                span=span or (parent.span if parent else None),
                declared_tests=_number(attributes.get("tests", "")),
                declared_failures=sum(_declared(attributes, key) for key in ("failures", "errors")),
                by_pytest=name == "pytest" or bool(parent and parent.name == "pytest tests"),
            )
        )

    def _end_suite(self, suite: _OpenSuite) -> None:
        suite.run.hides_reruns = suite.declared_tests not in (None, suite.run.cases)
        if suite.by_pytest:
            suite.run.passed_subtests = _passed_subtests(suite)
        if self._has_unfinished_rerun(suite):
            self._fail(_UNFINISHED)
        if (unlisted := suite.declared_failures - suite.failures) > 0:
            owner = f"The suite '{suite.name[:200]}'" if suite.name else "The report"
            message = f"{owner} declares {count(unlisted, 'failure')} that no case holds."
            self._fail(message, unlisted)
        if self._suites:
            self._suites[-1].failures += max(suite.failures, suite.declared_failures)

    def _has_unfinished_rerun(self, suite: _OpenSuite) -> bool:
        """Whether a test failed and its rerun was cut short.

        pytest-rerunfailures writes a failed try like a pass, and counts only a test's last try.
        """
        counted = suite.declared_tests
        if suite.name != "pytest" or counted is None or counted >= suite.run.cases:
            return False
        return counted < len({try_.test for try_ in self._report.tries[-suite.run.cases :]})

    def _end_reason(self, tag: str, reason: str) -> None:
        if tag not in ("system-out", "rerun"):
            self._suites[-1].failures += 1  # Surefire 2 declares every failed try.
        if not self._cases:
            self._fail(reason or tag)
        elif tag == "system-out":
            self._cases[-1].output = reason
        elif tag in _FAILURES:
            self._cases[-1].failure = self._cases[-1].failure or reason
            self._cases[-1].marks += 1
        else:
            self._cases[-1].earlier_failure = self._cases[-1].earlier_failure or reason

    def _end_case(self, case: _OpenCase, suite: _OpenSuite) -> None:
        attributes = case.attributes
        outcome, message = _result(case)
        if outcome is TryOutcome.FAILED and case.failure is None and case.skip is None:
            suite.failures += 1
        name = "::".join(filter(None, (attributes.get("classname"), attributes.get("name"))))
        if not name:
            if outcome is not TryOutcome.SKIPPED:
                self._fail(message or _INTERRUPTED)
            return
        self._count_case()
        suite.run.cases += 1
        suite.marks += case.marks
        suite.marked_cases += case.marks > 0
        if suite.by_pytest and outcome is TryOutcome.SKIPPED:
            suite.run.skipped_subtests += max(case.marks - 1, 0)
        suite.run.is_native |= "status" in attributes
        test = _fingerprint([suite.identity, *map(attributes.get, _CASE_IDENTITY)])
        span = _span(attributes["timestamp"], "") if "timestamp" in attributes else suite.span
        text = self._texts.add(name, message)
        if outcome is TryOutcome.SKIPPED and (module := _skipped_module(case)):
            self._report.skipped_modules.add(module[:MAX_TEXT])
        self._report.tries.append(Try(int.from_bytes(test, "big"), suite.run, outcome, span, text))

    def _fail(self, message: str, times: int = 1) -> None:
        self._count_case()
        self._report.faults.append((self._texts.add(OUTSIDE, message), times))

    def _count_case(self) -> None:
        self._cases_left -= 1
        if self._cases_left < 0:
            raise BadInput(f"The JUnit files hold more than the limit of {MAX_CASES:,} cases.")


def parse_junit(
    file: IO[bytes], name: str, folder: str, texts: TextStore, cases_so_far: int = 0
) -> ParsedReport:
    """Parse a JUnit file into a report of each try of each test. DTDs and entities are refused."""
    report = ParsedReport(name, folder, texts.size)
    reader: Any = _ReportReader(report, texts, MAX_CASES - cases_so_far)
    parser = DefusedXMLParser(target=reader, forbid_dtd=True)
    # ElementTree's own handlers copy each attribute in Python, to no use here.
    expat = parser.parser
    expat.ordered_attributes = False
    expat.StartElementHandler, expat.EndElementHandler = reader.start, reader.end
    try:
        _feed(parser, file)
        try:
            parser.close()
        except ParseError:
            raise ValueError("it is empty or cut off, as after a crash or a time-out") from None
    except (ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{name} is not a JUnit report: {str(error)[:200]}.") from None
    return report


def _feed(parser: Any, file: IO[bytes]) -> None:
    expat, fed, unfinished = parser.parser, 0, 0
    if hasattr(expat, "SetReparseDeferralEnabled"):
        expat.SetReparseDeferralEnabled(False)  # Else it would not tell how far it has got.
    # Expat reads an unfinished tag anew with each chunk, so the chunks grow with it.
    while chunk := file.read(min(max(MIB, unfinished), MAX_TAG - unfinished)):
        parser.feed(chunk)
        fed += len(chunk)
        unfinished = fed - max(expat.CurrentByteIndex, 0)
        if unfinished >= MAX_TAG:
            raise ValueError(f"a tag is longer than the limit of {MAX_TAG // MIB} MiB")
        if len(expat.intern) > MAX_NAMES:
            raise ValueError(f"it has more than the limit of {MAX_NAMES:,} names in its tags")


def _passed_subtests(suite: _OpenSuite) -> int:
    """Estimate the passed subtests, which pytest counts in a suite's total but does not list.

    For a test with a skipped or failed subtest, pytest also adds one pass to the total, even if
    all its subtests were skipped. At most one such pass is counted for each passed subtest.
    """
    listed = suite.run.cases - suite.marked_cases + suite.marks
    surely_subtests = max((suite.declared_tests or 0) - listed - suite.marked_cases, 0)
    return surely_subtests + min(suite.marked_cases, surely_subtests)


def _result(case: _OpenCase) -> tuple[TryOutcome, str]:
    attributes = case.attributes
    status = attributes.get("status", "").lower()
    if case.failure is not None or status in ("fail", "failed", "failure", "error"):
        message = case.failure or case.output or "The report gives no reason."
        in_teardown = message.startswith("failed on teardown")
        return TryOutcome.FAILED_TEARDOWN if in_teardown else TryOutcome.FAILED, message
    # CTest fails a test that it could not start, and reports it as skipped.
    by_ctest = status == "notrun" and attributes.get("classname") == attributes.get("name")
    if by_ctest and case.skip and not case.skip.startswith(("SKIP_", "Disabled")):
        return TryOutcome.FAILED, case.skip
    skipped = case.skip is not None or status in ("notrun", "disabled", "skipped")
    skipped = skipped or attributes.get("result") in ("skipped", "suppressed")
    if case.earlier_failure is not None:
        return TryOutcome.FAILED_THEN_SKIPPED if skipped else TryOutcome.FLAKY, case.earlier_failure
    return TryOutcome.SKIPPED if skipped else TryOutcome.PASSED, ""


def _skipped_module(case: _OpenCase) -> str | None:
    """Return the module's or class's name if the case says that all of it was skipped, or None."""
    owner, name = case.attributes.get("classname", ""), case.attributes.get("name", "")
    if case.skip == "collection skipped":
        return ".".join(filter(None, (owner, name)))
    if owner == "unittest.loader.ModuleSkipped":
        return name
    found = re.fullmatch(r"setUp(?:Module|Class) \((.+)\)", name)
    return found[1] if found else None


def _fingerprint(parts: list[str | None]) -> bytes:
    text = "\0".join([part or "" for part in parts])
    return hashlib.blake2b(text.encode(), digest_size=15).digest()


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,12}\s*", text) else None


def _declared(attributes: dict[str, str], key: str) -> int:
    number = _number(text := attributes.get(key, "").strip() or "0")
    if number is None:
        raise ValueError(f"{key}={text[:40]!r} is not a count")
    return number


@lru_cache(maxsize=64)
def _span(timestamp: str, duration: str) -> TimeSpan | None:
    """Parse when a suite or a case ran. Returns None if the timestamp is missing or unusable."""
    try:
        start = datetime.fromisoformat(timestamp.strip().replace("Z", "+00:00"))  # For 3.10.
    except ValueError:
        return None
    # Tools write the year 1 or 1970 for what did not run. A date alone orders nothing.
    if start.year <= 1970 or ":" not in timestamp:
        return None
    try:
        seconds = max(0.0, float(duration.replace(",", "")))
    except ValueError:
        seconds = 0.0
    # A time in whole seconds is rounded down, and so is that of the next try.
    seconds = max(seconds, 1e-6) if start.microsecond else max(seconds - 1, 1)
    begin = start.replace(tzinfo=start.tzinfo or timezone.utc).timestamp()
    return TimeSpan(begin, begin + seconds, has_zone=start.tzinfo is not None)
