"""The builds and legs of a verdict that failed, or never started."""

from collections.abc import Iterator
from dataclasses import dataclass

from bot.gate.facts import Job
from bot.gate.reasons import OF_MANIFEST
from bot.gate.terms import BuildOrLeg
from bot.gate.verdict import BuildResult, CellVerdict, LegResult, Verdict
from bot.policy.cell import Cell
from bot.policy.legs import Leg


@dataclass(frozen=True)
class Failure:
    """A build or a leg that failed."""

    cell: Cell
    family: str | None
    is_build: bool
    job: Job | None
    """The latest execution of its job. None if its job is unknown."""
    leg: Leg = ()
    untested: bool = False
    """True for a leg with no result on the latest successful build."""
    result: LegResult | None = None

    @property
    def place(self) -> BuildOrLeg:
        return BuildOrLeg(self.cell, self.family, None if self.is_build else self.leg)


def legs_of(cell: CellVerdict, build: BuildResult) -> Iterator[tuple[str, LegResult]]:
    """Yield (family, leg) for each leg that tests a build."""
    own = (target for target in cell.targets if build.family in (None, target.family))
    return ((target.family, leg) for target in own for leg in target.legs)


def failures(verdict: Verdict) -> Iterator[Failure]:
    """Yield the failed builds and legs. A failed build's legs are included only if tests failed."""
    for cell in verdict.cells:
        unstaged = {reason.family for reason in cell.reasons if reason.code in OF_MANIFEST}
        for build in cell.builds:
            is_sound = build.outcome == "passed" and build.family not in unstaged
            if build.job and (build.outcome == "failed" or build.family in unstaged):
                yield Failure(cell.cell, build.family, True, build.job)
            for family, leg in legs_of(cell, build):
                untested = leg.outcome == "missing"
                if leg.outcome in ("failed", "missing") and (
                    leg.failed_tests or (is_sound and (leg.job or not untested))
                ):
                    yield Failure(cell.cell, family, False, leg.job, leg.key, untested, leg)


def unstarted(verdict: Verdict) -> dict[Cell, set[str]]:
    """Map each cell to the families whose build or test was skipped, or left no job or record."""
    found: dict[Cell, set[str]] = {}
    for cell in verdict.cells:
        for build in cell.builds:
            for family, leg in legs_of(cell, build):
                result = leg if build.outcome == "passed" else build
                skipped = result.job and result.job.conclusion == "skipped"
                if skipped or (result.outcome == "missing" and not result.job):
                    found.setdefault(cell.cell, set()).add(family)
    return found
