"""Reads the policy's known failures in a test job, and matches them to the tests that failed."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from pathlib import Path

from bot.errors import BadInput
from bot.files import read_text
from bot.stars import matches_any
from bot.wheels.evidence import Evidence
from bot.wheels.known_failures import MAX_EXCUSED, Listing, in_force, is_too_broad, of_target
from bot.wheels.report_model import MAX_TEXT
from bot.words import some
from handlers.job.actions import warn
from handlers.job.run_recorder import report_names


@dataclass(frozen=True)
class _Entry:
    tests: tuple[str, ...]
    issue: str
    until: date
    families: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    matrix: dict[str, tuple[str, ...]] = field(default_factory=dict)


class WatchedFailures:
    """Cross-checks the failures seen inside pytest or unittest with those in the JUnit reports."""

    def __init__(self, failed: Sequence[str], patterns: Sequence[str], earlier: int) -> None:
        """Match the names of the failed tests against the patterns of the known failures.

        `earlier` known failures are already in this leg's evidence, and count towards MAX_EXCUSED.
        """
        tests = [[name[:MAX_TEXT] for name in report_names(test)] for test in failed]
        self._names = {name for names in tests for name in names}
        self.listed = [own for own in tests if any(matches_any(patterns, name) for name in own)]
        """For each failed test that is a known failure, the names it may have in a JUnit report."""
        self.listing = Listing(patterns, self._names) if patterns else None
        if earlier + len(self.listed) > MAX_EXCUSED:
            warn(f"over the limit of {MAX_EXCUSED:,} listed tests failed, so none is excused.")
            self.listing = None

    def compare(self, evidence: Evidence) -> Evidence:
        """Mark the failed tests in the evidence that a `[[known_failure]]` entry could excuse.

        If a test was excused while it ran but no JUnit report shows it as failed, count one more
        failed run of the test runner.
        """
        [call], reported = evidence.commands, self.listing.reported if self.listing else set()
        hidden = any(map(reported.isdisjoint, self.listed))
        call = call.replace(failed_runs=call.failed_runs + hidden)
        failures = (test.replace(listable=test.name in self._names) for test in evidence.failures)
        return evidence.replace(commands=(call,), failures=tuple(failures))


def listed_patterns(policy: Path, leg: Evidence) -> tuple[str, ...]:
    """Return the test patterns of the known failures that apply to a leg's target today.

    Warn about entries that have expired.
    """
    values = {**leg.axes, "platform": leg.platform, "python": leg.python, "ref": leg.ref}
    entries = of_target(_read(policy), values, leg.family)
    current = in_force(entries, datetime.now(timezone.utc).date())
    for entry in entries[len(current) :]:
        warn(f"the known failure of {some(entry.tests)} ended on {entry.until}.")
    return tuple(dict.fromkeys(pattern for entry in current for pattern in entry.tests))


def _read(policy: Path) -> list[_Entry]:
    """Read and check a policy's `[[known_failure]]` entries. The server checks the rest."""
    import dacite

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    hooks = {date: _day, tuple[str, ...]: _texts}
    config = dacite.Config(type_hooks=hooks, strict=True)  # type: ignore[arg-type]
    try:
        tables = tomllib.loads(read_text(policy)).get("known_failure", [])
        if not isinstance(tables, list):
            raise TypeError("write [[known_failure]], with two brackets")
        entries = [dacite.from_dict(_Entry, table, config) for table in tables]
    except (ValueError, TypeError, AttributeError, RecursionError, dacite.DaciteError) as error:
        raise BadInput(f"Cannot read the known failures of {policy}: {error!s:.300}.") from None
    if broad := [pattern for entry in entries for pattern in entry.tests if is_too_broad(pattern)]:
        raise BadInput(f"{policy}: the known failure {broad[0][:80]!r} could match every test.")
    return entries


def _texts(value: object) -> object:
    """Turn a TOML list into a tuple, and any integers in it, such as axis values, into strings."""
    if not isinstance(value, list):
        return value
    return tuple(str(item) if isinstance(item, int) else item for item in value)


def _day(value: object) -> object:
    if isinstance(value, datetime):
        raise TypeError("`until` must be a date without a time")
    return value
