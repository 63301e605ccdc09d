"""For policy review: counts the tests that a proposed `[[known_failure]]` matched in a past run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot import words
from bot.gate.known_failures import names_in
from bot.gate.verdict import Verdict
from bot.policy.cell import Cell
from bot.policy.model import KnownFailure
from bot.stars import matches_any


class LegRecord(NamedTuple):
    """One leg's test results in a past run, taken from its evidence."""

    run_id: int
    cell: Cell
    family: str
    failed: tuple[str, ...]
    """The names of the leg's failed tests, including those excused as known failures."""
    unnamed: int
    """How many more tests failed than the evidence names."""
    passes: dict[str, int]
    """How many tests passed, for each known-failure pattern of the run's own policy."""


def leg_records(run_id: int, verdict: Verdict) -> Iterator[LegRecord]:
    for cell in verdict.cells:
        for target in cell.targets:
            for leg in (leg for leg in target.legs if leg.tests is not None):
                failed = (*(test.name for test in leg.failures), *names_in(leg.known_failures))
                unnamed = leg.failed_tests - len(leg.failures)
                yield LegRecord(
                    run_id, cell.cell, target.family, failed, unnamed, leg.listed_passes
                )


def in_last_run(entry: KnownFailure, records: Sequence[LegRecord]) -> Iterator[str]:
    """Describe which tests a known-failure entry matches in the last run that tested its targets.

    `records` must be sorted newest first.
    """
    own = [leg for leg in records if leg.family in (entry.families or [leg.family])]
    own = [leg for leg in own if entry.fits(leg.cell)]
    if not (legs := [leg for leg in own if leg.run_id == own[0].run_id]):
        yield "No recent run has evidence of them."
        return
    names = {name for leg in legs for name in leg.failed}
    failed = {name for name in names if matches_any(entry.tests, name)}
    targets = words.count(len({(leg.cell, leg.family) for leg in legs}), "target")
    failing = len({(leg.cell, leg.family) for leg in legs if failed.intersection(leg.failed)})
    yield (
        f"In run {legs[0].run_id} it matches {words.count(len(failed), 'failed test')}, on "
        f"{failing} of the {targets} with evidence."
    )
    if unnamed := sum(leg.unnamed for leg in legs):
        yield f"That evidence leaves {words.count(unnamed, 'failure')} unnamed."
    # Evidence counts passes by pattern and does not name them, so this is a lower bound.
    passes = [pair for leg in legs for pair in leg.passes.items() if pair[0] in entry.tests]
    exact = {pattern for pattern, _ in passes if "*" not in pattern}
    if passed := max([len(exact), *(count for _, count in passes)]):
        yield f"It also matches at least {words.count(passed, 'test')} that passed."
    elif any("*" in pattern for pattern in entry.tests):
        yield "Evidence does not name the tests that passed, so `*` may match more."
