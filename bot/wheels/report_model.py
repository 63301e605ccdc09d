"""A parsed JUnit report: its suites, and each try of a test in them."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import IO

MAX_TEXT = 500


class TextStore:
    """Keeps test names and messages in a scratch file, since a large job's would fill memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def add(self, name: str, message: str) -> int:
        """Store a name and a message, and return their offset. Add all before calling `get`."""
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
    """Failed, then passed in the same process."""
    FAILED = auto()
    FAILED_TEARDOWN = auto()
    FAILED_THEN_SKIPPED = auto()


PASSES = (TryOutcome.PASSED, TryOutcome.FLAKY)
FAILS = (TryOutcome.FAILED, TryOutcome.FAILED_TEARDOWN, TryOutcome.FAILED_THEN_SKIPPED)


@dataclass(frozen=True, slots=True)
class TimeSpan:
    start: float
    end: float
    has_zone: bool


@dataclass(eq=False)
class ParsedReport:
    name: str
    folder: str
    """The report's folder. Only reports of one folder can hold tries of the same test."""
    first_text: int
    """The offset in the `TextStore` at which this report's texts begin."""
    tries: list["Try"] = field(default_factory=list)
    faults: list[tuple[int, int]] = field(default_factory=list)
    """Failures outside any test, each as its offset in the `TextStore` and a count."""
    skipped_modules: set[str] = field(default_factory=set)
    optional: bool = False
    age_seconds: int | None = None
    stamp: str | None = None


@dataclass(eq=False, slots=True)
class SuiteRun:
    """One `<testsuite>` element."""

    report: ParsedReport
    hides_reruns: bool = False
    """True if the declared number of tests differs from the number of cases.

    pytest-rerunfailures writes each failed try but the last like a pass, and does not count it.
    """
    is_native: bool = False
    """True if GoogleTest or CTest wrote the suite. Neither names the program that a test is in."""
    is_from_pytest: bool = False
    """True if the suite has the name and the host attribute that pytest writes."""
    cases: int = 0
    passed_subtests: int = 0
    skipped_subtests: int = 0
    """The number of skipped subtests, which pytest counts in the total but does not list."""


@dataclass(slots=True)
class Try:
    """One execution of one test."""

    test: int
    """A hash that identifies the test, from its suite, class, name, source file and parameters."""
    suite: SuiteRun
    outcome: TryOutcome
    span: TimeSpan | None
    text: int
    """The offset of the test's name and message in the `TextStore`."""

    @property
    def start(self) -> float:
        return self.span.start if self.span else -math.inf

    def is_timed_like(self, other: "Try") -> bool:
        """Whether two tries' times are comparable: both have a time zone, or neither has."""
        return bool(self.span and other.span and self.span.has_zone == other.span.has_zone)

    def is_after(self, other: "Try") -> bool:
        return bool(other.span and self.is_timed_like(other) and self.start >= other.span.end)
