"""What a run leaves behind for the triage of later ones."""

from collections.abc import Iterator
from typing import Literal

from bot.gate.facts import Job
from bot.gate.roster import Slot
from bot.gate.verdict import LegResult, Verdict
from bot.model import Model
from bot.policy.cell import Cell
from bot.policy.legs import Leg
from bot.releases.model import OfRef
from bot.retries.causes import Causes, Signature
from bot.retries.failures import failures


class JobOutcome(Model):
    """How one job ended, after all its retries."""

    cell: Cell
    family: str | None
    leg: Leg = ()
    is_build: bool = False
    ending: Literal["passed", "infrastructure", "real"]
    tests: tuple[str, ...] = ()
    """Those that failed at the end."""
    flaky_tests: tuple[str, ...] = ()
    """Those that failed, then passed on the same build: within the job, or on a retry."""
    flaky_causes: tuple[Signature, ...] = ()
    """The same for failures that named no test."""


class RunOutcomes(OfRef):
    table = "app_outcomes"
    jobs: tuple[JobOutcome, ...]


def job_outcomes(verdict: Verdict, causes: Causes) -> Iterator[JobOutcome]:
    """How each job of a verdict ended. Cancelled and skipped jobs are left out."""
    for each in failures(verdict):
        cause = causes.of((each.cell, each.family), each.leg, each.job)
        if cause.kind != "no_result":
            yield JobOutcome(
                cell=each.cell,
                family=each.family,
                leg=each.leg,
                is_build=each.is_build,
                ending=cause.kind,
                tests=tuple(test.name for test in cause.tests),
            )
    for cell in verdict.cells:
        key = Cell.of(cell)
        for build in cell.builds:
            if build.job is None or build.outcome != "passed":
                continue
            # A build fetches its sources anew, so one that passes later proves nothing flaky.
            yield JobOutcome(cell=key, family=build.family, is_build=True, ending="passed")
            for target in cell.targets:
                for leg in target.legs if build.family in (None, target.family) else ():
                    if leg.outcome == "passed":
                        yield _passed((key, target.family), leg, build.job, causes)


def _passed(slot: Slot, leg: LegResult, build: Job, causes: Causes) -> JobOutcome:
    tries = [job for job in leg.executions[:-1] if job.run_attempt >= build.run_attempt]
    earlier = [causes.of(slot, leg.key, job) for job in tries if not job.succeeded]
    real = [cause for cause in earlier if cause.kind == "real"]
    flaky = [*leg.flaky, *(test for cause in real for test in cause.tests)]
    unnamed = [cause for cause in real if not (cause.tests or cause.unlisted)]
    return JobOutcome(
        cell=slot[0],
        family=slot[1],
        leg=leg.key,
        ending="passed",
        flaky_tests=tuple(dict.fromkeys(test.name for test in flaky)),
        flaky_causes=tuple(dict.fromkeys(c.signature for c in unnamed)),
    )
