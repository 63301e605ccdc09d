"""Checking a target's failed tests against the policy's known failures."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from bot import words
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.model import KnownFailure
from bot.wheels.evidence import FailedTest
from bot.wheels.known_failures import entry_for, in_force
from bot.wheels.receipt import KnownFailures, Receipt, TargetRecord


class TargetEntries:
    """The `[[known_failure]]` entries of one target, and which are in force on `terms.day`."""

    def __init__(self, terms: Terms, cell: Cell, family: str) -> None:
        self._family = family
        self._all = terms.policy.known_failures_of(cell, family)
        self._holding = in_force(self._all, terms.day)

    def listed(self, tests: Iterable[str]) -> tuple[KnownFailures, ...]:
        return grouped((own, test) for test in tests if (own := entry_for(self._holding, test)))

    def unlisted(self, tests: Iterable[str]) -> list[str]:
        return [test for test in tests if not entry_for(self._holding, test)]

    def objections(self, tests: Iterable[str]) -> Iterator[str]:
        """Yield messages that name failed tests with a missing or expired known-failure entry."""
        by_end: dict[date | None, list[str]] = {}
        for test in self.unlisted(tests):
            entry = entry_for(self._all, test)
            by_end.setdefault(entry.until if entry else None, []).append(test)
        for end, names in by_end.items():
            failed = f"{words.some(names)} failed on {self._family}"
            if end:
                yield f"{failed}, and its known failure ended on {end}. Fix it, or extend `until`."
            else:
                yield f"{failed}, and the policy does not list that as a known failure."

    def why_not_excused(self, failures: Sequence[FailedTest]) -> Iterator[str]:
        """Explain why failed tests were not accepted as known failures, if the target lists any."""
        if not self._all:
            return
        yield from self.objections(test.name for test in failures if test.listable)
        listed = [test for test in failures if entry_for(self._holding, test.name)]
        if names := words.some(test.name for test in listed if test.listable):
            yield f"The job did not excuse {names}. Give `wheelgate test` this policy by --policy."
        if names := words.some(test.name for test in listed if not test.listable):
            yield (
                f"The entry for {names} does not excuse a crash, a time-out, an error in "
                "collection or teardown, or a test that `wheelgate test` did not watch."
            )


def grouped(pairs: Iterable[tuple[KnownFailure | KnownFailures, str]]) -> tuple[KnownFailures, ...]:
    """Group (entry, test name) pairs by the entry's issue and last day."""
    tests: dict[tuple[str, date], set[str]] = {}
    for entry, test in pairs:
        tests.setdefault((entry.issue, entry.until), set()).add(test)
    return tuple(
        KnownFailures(issue=issue, until=until, tests=tuple(sorted(names)))
        for (issue, until), names in sorted(tests.items())
    )


def names_in(groups: Iterable[KnownFailures]) -> list[str]:
    return [test for group in groups for test in group.tests]


def release_results(receipt: Receipt, cell: Cell, family: str) -> list[TargetRecord]:
    """List a target's results from a release's build run and from each later channel's test run."""
    suites = filter(None, (*(origin.suite for origin in receipt.origins), receipt.suite))
    runs = receipt.cells, *(suite.cells for suite in suites)
    records = (record for run in runs for record in run if Cell.of(record) == cell)
    return [target for record in records for target in record.targets if target.family == family]


def of_release(receipt: Receipt, cell: Cell, family: str) -> tuple[KnownFailures, ...]:
    """Collect a target's known failures from every run that tested a release."""
    groups = (own for run in release_results(receipt, cell, family) for own in run.known_failures)
    return grouped((group, test) for group in groups for test in group.tests)
