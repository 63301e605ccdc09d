"""The stored outcome of each job of a run, with which later failures are compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, Self

from bot.builds.model import Build
from bot.gate.known_failures import names_in
from bot.gate.terms import BuildOrLeg
from bot.gate.verdict import LegResult, Verdict
from bot.model import Model
from bot.policy.cell import Cell
from bot.policy.legs import Leg
from bot.releases.model import OfRef
from bot.retries.causes import Causes, Fault, Signature
from bot.retries.failures import failures
from bot.retries.provenance import Provenance, provenance_of


class JobOutcome(Model):
    """How one job ended, after all its retries."""

    cell: Cell
    family: str | None
    leg: Leg = ()
    is_build: bool = False
    ending: Literal["passed", "infrastructure", "real"]
    tests: tuple[str, ...] = ()
    """The names of the tests that failed in the job's last execution."""
    known: tuple[str, ...] = ()
    """The names of the tests that failed and were excused as known failures."""
    listed_passes: tuple[str, ...] = ()
    """The known-failure patterns that matched at least one passing test."""
    flaky_tests: tuple[str, ...] = ()
    """The tests that failed, then passed on the same build: within the job, or on a retry."""
    flaky_causes: tuple[Signature, ...] = ()
    """The job's failures outside any test that went away on a retry of the same build."""
    unlisted: int | None = None
    """How many more tests failed than `tests` names. None for a pass, and in older rows."""
    decisive: bool = True
    """Whether this outcome counts when finding its target's last good and first bad builds.

    False if the job tested nothing, or if it passed while another leg of the target did not.
    """
    provenance: Provenance | None = None
    """The commits and variables of a build that passed. None for other jobs, and in older rows."""


class RunOutcomes(OfRef):
    """How each job of one run ended, for one of the run's refs."""

    table = "app_outcomes"
    jobs: tuple[JobOutcome, ...]
    trial: str = ""
    """The branch of an observed run that is off the default branch and has no pull request.

    Each such branch has a history of its own. Empty for all other runs.
    """

    @property
    def order(self) -> tuple[datetime, int]:
        return self.at, self.run_id

    @property
    def targets(self) -> dict[tuple[Cell, str], list[JobOutcome]]:
        """The outcomes of the test jobs, grouped by (cell, family)."""
        found = defaultdict(list)
        for job in self.jobs:
            if job.family and not job.is_build:
                found[job.cell, job.family].append(job)
        return found

    def on(self, platforms: Sequence[str]) -> Self:
        """Return these outcomes under the workflow's current platform name, in case it was renamed.

        Nothing changes unless both the run and the workflow have exactly one platform.
        """
        own = {job.cell.platform for job in self.jobs}
        if len(own) != 1 or len(platforms) != 1 or platforms[0] in own:
            return self
        moved = (job.replace(cell=replace(job.cell, platform=platforms[0])) for job in self.jobs)
        return self.replace(jobs=tuple(moved))


def run_outcomes(
    build: Build, run_id: int, verdict: Verdict, causes: Causes, trial: str = ""
) -> list[RunOutcomes]:
    """Make the rows to store for a run, one for each ref."""
    builds = {(cell.cell, built.family): built for cell in verdict.cells for built in cell.builds}
    by_ref: dict[str, list[JobOutcome]] = {cell.ref: [] for cell in verdict.cells}
    for job in job_outcomes(verdict, causes):
        if job.is_build and job.ending == "passed":
            manifest = builds[job.cell, job.family].manifest
            job = job.replace(provenance=provenance_of(build, causes.terms, job.cell.ref, manifest))
        by_ref[job.cell.ref].append(job)
    run = build.place | {"run_id": run_id, "at": build.created_at, "trial": trial}
    return [RunOutcomes(**run, ref=ref, jobs=tuple(jobs)) for ref, jobs in by_ref.items()]


def job_outcomes(verdict: Verdict, causes: Causes) -> Iterator[JobOutcome]:
    """Yield how each build and leg of a verdict ended, except the cancelled and skipped ones."""
    for failure in failures(verdict):
        cause = causes.of(failure.job, failure.place)
        if cause.kind != "no_result":
            yield JobOutcome(
                cell=failure.cell,
                family=failure.family,
                leg=failure.leg,
                is_build=failure.is_build,
                ending=cause.kind,
                tests=tuple(test.name for test in cause.tests),
                known=names_in(failure.result.known_failures) if failure.result else (),
                listed_passes=tuple(failure.result.listed_passes) if failure.result else (),
                unlisted=cause.unlisted,
                decisive=not failure.untested and cause.fault is not Fault.UNPROVEN,
            )
    if causes.terms.released:
        return
    for cell in verdict.cells:
        for build in cell.builds:
            if not (built := build.job or build.manifest) or build.outcome != "passed":
                continue
            # A build fetches its sources anew, so one that passes later proves nothing flaky.
            yield JobOutcome(cell=cell.cell, family=build.family, is_build=True, ending="passed")
            for target in cell.targets:
                for leg in target.legs:
                    if leg.outcome == "passed" and build.family in (None, target.family):
                        place = BuildOrLeg(cell.cell, target.family, leg.key)
                        passed = _passed(place, leg, built.run_attempt, causes)
                        yield passed.replace(decisive=target.outcome == "passed")


def _passed(place: BuildOrLeg, leg: LegResult, built_in: int, causes: Causes) -> JobOutcome:
    tries = [job for job in leg.executions[:-1] if job.run_attempt >= built_in]
    earlier = [causes.of(job, place) for job in tries if not job.succeeded]
    real = [cause for cause in earlier if cause.kind == "real"]
    flaky = [*leg.flaky, *(test for cause in real for test in cause.tests)]
    unnamed = [cause for cause in real if not (cause.tests or cause.unlisted)]
    return JobOutcome(
        cell=place.cell,
        family=place.family,
        leg=leg.key,
        ending="passed",
        known=names_in(leg.known_failures),
        listed_passes=tuple(leg.listed_passes),
        flaky_tests=tuple(dict.fromkeys(test.name for test in flaky)),
        flaky_causes=tuple(dict.fromkeys(cause.signature for cause in unnamed)),
    )
