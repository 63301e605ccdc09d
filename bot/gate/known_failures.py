"""Checking a target's failed tests against the policy's known failures."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from bot import words
from bot.policy.cell import Cell
from bot.policy.model import KnownFailure, Policy
from bot.wheels.evidence import FailedTest
from bot.wheels.known_failures import entry_for, in_force
from bot.wheels.receipt import CellRecord, KnownFailures, Receipt, TargetRecord


class TargetEntries:
    """The `[[known_failure]]` entries of one target, and which are in force on `day`."""

    def __init__(self, policy: Policy, day: date | None, cell: Cell, family: str) -> None:
        self._family = family
        self._all = policy.known_failures_of(cell, family)
        self._holding = in_force(self._all, day)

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


def records_behind(receipt: Receipt, record: CellRecord) -> Iterator[CellRecord]:
    """Yield a released cell's test results: from its build, then from each onward test suite.

    If a suite did not test this cell, the suite's results for other cells of the same ref count.
    """
    cell, families = Cell.of(record), {target.family for target in record.targets}
    yield record
    for suite in filter(None, (*(origin.suite for origin in receipt.origins), receipt.suite)):
        if own := next((tested for tested in suite.cells if Cell.of(tested) == cell), None):
            yield own.replace(targets=tuple(t for t in own.targets if t.family in families))
        else:
            yield from (tested for tested in suite.cells if tested.ref == cell.ref)


def own_results(receipt: Receipt, record: CellRecord, family: str) -> list[TargetRecord]:
    """List a family's results from the runs that tested this very cell of a release."""
    own = (run for run in records_behind(receipt, record) if Cell.of(run) == Cell.of(record))
    return [target for run in own for target in run.targets if target.family == family]


def excused_in(records: Iterable[CellRecord], family: str) -> tuple[KnownFailures, ...]:
    """Merge the known failures that these test results excused for a family."""
    targets = (target for run in records for target in run.targets if target.family == family)
    groups = (group for target in targets for group in target.known_failures)
    return grouped((group, test) for group in groups for test in group.tests)


def unexcused(records: Iterable[CellRecord], policy: Policy, day: date | None) -> list[str]:
    """List up to ten known failures in `records` that the policy does not excuse on `day`."""
    found: list[str] = []
    for record in records:
        for target in (target for target in record.targets if target.known_failures):
            entries = TargetEntries(policy, day, Cell.of(record), target.family)
            found += entries.objections(names_in(target.known_failures))
    return list(dict.fromkeys(found))[:10]
