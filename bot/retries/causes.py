"""What went wrong in one execution of a job, told from the job alone."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import Literal

from bot.gate.artifacts import Artifacts
from bot.gate.facts import Job, RunFacts
from bot.gate.roster import Slot
from bot.gate.terms import Terms
from bot.policy.patterns import matches_any
from bot.wheels.evidence import Evidence, FailedTest

QUEUE_EXPIRY = timedelta(hours=23, minutes=50)
"""GitHub cancels a job that has waited a day for a runner."""


class Fault(Enum):
    """How a job failed: its kind, and words that follow "It". The history stores its name."""

    SETUP_FAILED = "infrastructure", "failed in set-up"
    QUEUE_EXPIRED = "infrastructure", "never started: no runner took it within a day"
    REQUEUED = "infrastructure", "never started: it was cancelled to be queued again"
    NO_RUNNER = "infrastructure", "never started: it got no runner"
    RUNNER_LOST = "infrastructure", "lost its runner"
    FAILED = "real", "failed"
    TIMED_OUT = "real", "timed out"
    UNPROVEN = "real", "is green, but does not satisfy the gate"
    CANCELLED = "no_result", "was cancelled"
    SKIPPED = "no_result", "was skipped"
    NO_RESULT = "no_result", "gave no result"


Signature = tuple[str, str | None]
"""A fault's name and its step: what is the same when a job fails the same way again."""


@dataclass(frozen=True)
class Cause:
    fault: Fault
    step: str | None = None
    tests: tuple[FailedTest, ...] = ()
    unlisted: int = 0
    """How many more tests failed than the evidence names."""

    @property
    def kind(self) -> Literal["infrastructure", "real", "no_result"]:
        return self.fault.value[0]

    @property
    def text(self) -> str:
        place = "step" if self.fault is Fault.SETUP_FAILED else "in step"
        return self.fault.value[1] + ("" if self.step is None else f" {place} '{self.step}'")

    @property
    def signature(self) -> Signature:
        return self.fault.name, self.step


def expired_in_queue(job: Job) -> bool:
    if job.conclusion != "cancelled" or job.runner_name or job.steps:
        return False
    start, end = job.created_at, job.completed_at
    return bool(start and end and end - start >= QUEUE_EXPIRY)


def _failed_steps(job: Job) -> list[str]:
    return [step.name for step in job.steps or () if step.conclusion == "failure"]


class Causes:
    def __init__(self, terms: Terms, facts: RunFacts, requeued: Collection[int] = ()) -> None:
        """`requeued` are the attempts that wheelgate cancelled to run their jobs again."""
        self._terms, self._requeued = terms, requeued
        self._artifacts = Artifacts(terms, facts)

    def of(self, slot: Slot, job: Job) -> Cause:
        """Why a job failed. A failed test outweighs every sign of a broken runner."""
        evidence = self._artifacts.evidence(slot, job)
        if isinstance(evidence, Evidence) and (total := sum(r.failed for r in evidence.reports)):
            unlisted = max(total - len(evidence.failures), 0)
            return Cause(
                Fault.FAILED, next(iter(_failed_steps(job)), None), evidence.failures, unlisted
            )
        return self.by_steps(job)

    def by_steps(self, job: Job) -> Cause:
        if job.succeeded:
            return Cause(Fault.UNPROVEN)
        failed = _failed_steps(job)
        if failed and self._is_setup(failed):
            return Cause(Fault.SETUP_FAILED, failed[0])
        return Cause(Fault.FAILED, failed[0]) if failed else Cause(self._without_failed_step(job))

    def _is_setup(self, failed: list[str]) -> bool:
        """True if a set-up step failed first and no test step did. Uploads may fail in its wake."""
        tests, setup = self._terms.workflow.test_steps, self._terms.channel.retry.setup_steps
        return matches_any(setup, failed[0]) and not any(matches_any(tests, s) for s in failed)

    def _without_failed_step(self, job: Job) -> Fault:
        if expired_in_queue(job):
            return Fault.QUEUE_EXPIRED
        if job.conclusion == "cancelled":
            return Fault.REQUEUED if job.run_attempt in self._requeued else Fault.CANCELLED
        if job.conclusion in ("failure", "startup_failure"):
            if job.steps == ():
                return Fault.RUNNER_LOST if job.runner_name else Fault.NO_RUNNER
            cut_short = any(step.conclusion in (None, "cancelled") for step in job.steps or ())
            return Fault.RUNNER_LOST if cut_short else Fault.FAILED
        endings = {"timed_out": Fault.TIMED_OUT, "skipped": Fault.SKIPPED}
        return endings.get(job.conclusion or "", Fault.NO_RESULT)
