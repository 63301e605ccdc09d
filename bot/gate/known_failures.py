"""Holding the tests that failed on a target against its known failures in one policy."""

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
    """One target's `[[known_failure]]` entries, on the day of the terms."""

    def __init__(self, terms: Terms, cell: Cell, family: str) -> None:
        self._family = family
        self._all = terms.policy.known_failures_of(cell, family)
        self._holding = in_force(self._all, terms.day)

    def listed(self, tests: Iterable[str]) -> tuple[KnownFailures, ...]:
        return grouped((x, test) for test in tests if (x := entry_for(self._holding, test)))

    def unlisted(self, tests: Iterable[str]) -> list[str]:
        return [test for test in tests if not entry_for(self._holding, test)]

    def objections(self, tests: Iterable[str]) -> Iterator[str]:
        """Say which of the failed tests have no entry, and which have one that has ended."""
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
        """Say why the job did not excuse some failures, if the target has any entry."""
        if not self._all:
            return
        yield from self.objections(each.name for each in failures if each.listable)
        listed = [each for each in failures if entry_for(self._holding, each.name)]
        if names := words.some(each.name for each in listed if each.listable):
            yield f"The job did not excuse {names}. Give `wheelgate test` this policy by --policy."
        if names := words.some(each.name for each in listed if not each.listable):
            yield (
                f"The entry for {names} does not excuse a crash, a time-out, an error in "
                "collection or teardown, or a test that `wheelgate test` did not watch."
            )


def grouped(pairs: Iterable[tuple[KnownFailure | KnownFailures, str]]) -> tuple[KnownFailures, ...]:
    """Gather tests, each given with its entry, by their issue and last day."""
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
    """List a target's results in the run that built a release, and in each onward suite since."""
    suites = filter(None, (*(origin.suite for origin in receipt.origins), receipt.suite))
    records = (record for run in (receipt.cells, *(s.cells for s in suites)) for record in run)
    return [t for r in records if Cell.of(r) == cell for t in r.targets if t.family == family]


def of_release(receipt: Receipt, cell: Cell, family: str) -> tuple[KnownFailures, ...]:
    """Collect a target's known failures from every run that tested a release."""
    targets = release_results(receipt, cell, family)
    return grouped((x, test) for t in targets for x in t.known_failures for test in x.tests)
