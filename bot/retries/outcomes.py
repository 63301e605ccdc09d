"""What a run leaves behind for the triage of later ones."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from bot.gate.facts import Job
from bot.gate.roster import Slot
from bot.gate.verdict import Verdict
from bot.model import Model, Record
from bot.policy.cell import Cell
from bot.retries.causes import Causes, Signature
from bot.retries.failures import failures


class JobOutcome(Model):
    """How one job ended, after all its retries."""

    cell: Cell
    family: str | None
    is_build: bool = False
    ending: Literal["passed", "infrastructure", "real"]
    tests: tuple[str, ...] = ()
    """Those that failed at the end."""
    flaky_tests: tuple[str, ...] = ()
    """Those that failed, then passed on the same build."""
    flaky_causes: tuple[Signature, ...] = ()
    """The same for failures that named no test."""


class OfRef(Record):
    """The base of what is kept by workflow and ref."""

    repository: str
    channel: str
    workflow: str
    ref: str
    run_id: int
    at: datetime


class RunOutcomes(OfRef):
    table = "app_outcomes"
    jobs: tuple[JobOutcome, ...]


class LastRelease(OfRef):
    """The latest promotion of one cell."""

    table = "app_last_release"
    python: str
    files: dict[str, str] = {}
    """Each name with its SHA-256."""


def job_outcomes(verdict: Verdict, causes: Causes) -> Iterator[JobOutcome]:
    """How each job of a verdict ended. Cancelled and skipped jobs are left out."""
    for each in failures(verdict):
        cause = causes.of((each.cell, each.family), each.job)
        if cause.kind != "no_result":
            yield JobOutcome(
                cell=each.cell,
                family=each.family,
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
                if target.outcome == "passed" and build.family in (None, target.family):
                    tries = [j for j in target.executions if j.run_attempt >= build.job.run_attempt]
                    yield _passed((key, target.family), tries, causes)


def _passed(slot: Slot, tries: Sequence[Job], causes: Causes) -> JobOutcome:
    earlier = [causes.of(slot, job) for job in tries[:-1] if not job.succeeded]
    real = [cause for cause in earlier if cause.kind == "real"]
    unnamed = [cause for cause in real if not (cause.tests or cause.unlisted)]
    return JobOutcome(
        cell=slot[0],
        family=slot[1],
        ending="passed",
        flaky_tests=tuple(dict.fromkeys(test.name for cause in real for test in cause.tests)),
        flaky_causes=tuple(dict.fromkeys(c.signature for c in unnamed)),
    )
