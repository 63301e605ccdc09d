"""Counts the tests that a `[[known_failure]]` under review matches in its targets' last run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.gate.known_failures import names_in
from bot.gate.verdict import Verdict
from bot.policy.cell import Cell
from bot.policy.model import KnownFailure
from bot.stars import matches_any


class LegRecord(NamedTuple):
    """The tests that one leg's evidence names."""

    run_id: int
    cell: Cell
    family: str
    failed: tuple[str, ...]
    """The names of its failed tests, whether or not they were excused."""
    unnamed: int
    """How many more tests failed than the evidence names."""
    passes: dict[str, int]
    """How many tests passed, for each known-failure pattern of the run's own policy."""


class Matches(NamedTuple):
    """How many targets and tests of one run a `[[known_failure]]` entry matches."""

    run_id: int
    targets: int
    """How many of the entry's targets left evidence."""
    failing_targets: int
    failed: int
    passed: int
    """How many matching tests passed, at least. Evidence only counts passes by pattern."""
    unnamed: int


def leg_records(run_id: int, verdict: Verdict) -> Iterator[LegRecord]:
    for cell in verdict.cells:
        for target in cell.targets:
            for leg in (leg for leg in target.legs if leg.tests is not None):
                failed = (*(test.name for test in leg.failures), *names_in(leg.known_failures))
                unnamed = leg.failed_tests - len(leg.failures)
                yield LegRecord(
                    run_id, cell.cell, target.family, failed, unnamed, leg.listed_passes
                )


def in_last_run(entry: KnownFailure, records: Sequence[LegRecord]) -> Matches | None:
    """Count an entry's matches in the last run that tested its targets. The newest come first."""
    own = [leg for leg in records if leg.family in (entry.families or [leg.family])]
    own = [leg for leg in own if entry.fits(leg.cell)]
    if not (legs := [leg for leg in own if leg.run_id == own[0].run_id]):
        return None
    names = {name for leg in legs for name in leg.failed}
    failed = {name for name in names if matches_any(entry.tests, name)}
    passes = [pair for leg in legs for pair in leg.passes.items() if pair[0] in entry.tests]
    passed = {pattern for pattern, _ in passes if "*" not in pattern}
    most = max((count for _, count in passes), default=0)
    return Matches(
        run_id=legs[0].run_id,
        targets=len({(leg.cell, leg.family) for leg in legs}),
        failing_targets=len({(leg.cell, leg.family) for leg in legs if failed & set(leg.failed)}),
        failed=len(failed),
        passed=max(len(passed), most),
        unnamed=sum(leg.unnamed for leg in legs),
    )
