"""The jobs that stand in a verdict's way and could be run again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bot.gate.facts import Job, RunFacts
from bot.gate.histories import histories
from bot.gate.reasons import OF_MANIFEST
from bot.gate.verdict import Verdict
from bot.policy.cell import Cell
from bot.policy.legs import Leg
from bot.retries.model import RetryRequest


@dataclass(frozen=True)
class Failure:
    cell: Cell
    family: str | None
    is_build: bool
    job: Job
    """Its latest execution, with the attempt in which it really ran."""
    leg: Leg = ()
    void: bool = False
    """It is a test that began before the latest build ended."""


def failures(verdict: Verdict) -> Iterator[Failure]:
    """A verdict's failed jobs, without the tests of a failed build, which follow its re-run."""
    for cell in verdict.cells:
        key = Cell.of(cell)
        unstaged = {each.family for each in cell.reasons if each.code in OF_MANIFEST}
        for build in cell.builds:
            if build.job and (build.outcome == "failed" or build.family in unstaged):
                yield Failure(key, build.family, True, build.job)
                continue
            for target in cell.targets if build.outcome == "passed" else ():
                for leg in target.legs if build.family in (None, target.family) else ():
                    if leg.job and leg.outcome in ("failed", "missing"):
                        void = leg.outcome == "missing"
                        yield Failure(key, target.family, False, leg.job, leg.key, void)


def failed_jobs(facts: RunFacts) -> list[Job]:
    """What "re-run failed jobs" would run again, whether or not the gate looks at it.

    One that was carried over is given with the attempt and the times of its real execution.
    """
    listed = histories(job for job in facts.jobs if job.run_attempt <= facts.attempt)
    latest = ((each.listings[-1], each.job) for each in listed)
    return [ran for job, ran in latest if job.run_attempt == facts.attempt and job.failed]


def requested(request: RetryRequest, found: Iterable[Failure], facts: RunFacts) -> list[str]:
    """The names of the jobs that a request still stands for: those that have not run since."""
    if request.withdrawn:
        return []
    names = [
        each.job.name
        for each in found
        if each.job.run_attempt <= request.attempt
        and (not request.families or each.family in request.families)
    ]
    if not request.families and request.attempt == facts.attempt:
        names += [job.name for job in failed_jobs(facts)]
    return list(dict.fromkeys(names))
