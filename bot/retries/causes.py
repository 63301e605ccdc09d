"""What went wrong in one execution of a job, told from the job alone."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from bot.gate.artifacts import Artifacts
from bot.gate.facts import Job, RunFacts
from bot.gate.roster import Slot
from bot.gate.terms import Terms
from bot.policy.patterns import matches_any
from bot.wheels.evidence import Evidence, FailedTest

QUEUE_EXPIRY = timedelta(hours=23, minutes=50)
"""GitHub cancels a job that has waited a day for a runner."""


@dataclass(frozen=True)
class Cause:
    kind: Literal["infrastructure", "real", "no_result"]
    text: str
    tests: tuple[FailedTest, ...] = ()
    unlisted: int = 0
    """How many more tests failed than the evidence names."""


def expired_in_queue(job: Job) -> bool:
    if job.conclusion != "cancelled" or job.runner_name or job.steps:
        return False
    start, end = job.created_at, job.completed_at
    return bool(start and end and end - start >= QUEUE_EXPIRY)


def _failed_steps(job: Job) -> list[str]:
    return [step.name for step in job.steps or () if step.conclusion == "failure"]


def _failed_in(steps: list[str]) -> str:
    return f"failed in step '{steps[0]}'" if steps else "failed"


class Causes:
    def __init__(self, terms: Terms, facts: RunFacts, requeued: Collection[int] = ()) -> None:
        """`requeued` are the attempts that wheelgate cancelled to run their jobs again."""
        self._terms, self._requeued = terms, requeued
        self._artifacts = Artifacts(terms, facts)

    def of(self, slot: Slot, job: Job) -> Cause:
        """A failed test outweighs every sign of a broken runner."""
        evidence = self._artifacts.evidence(slot, job)
        if isinstance(evidence, Evidence) and (total := sum(r.failed for r in evidence.reports)):
            unlisted = max(total - len(evidence.failures), 0)
            return Cause("real", _failed_in(_failed_steps(job)), evidence.failures, unlisted)
        return self.by_steps(job)

    def by_steps(self, job: Job) -> Cause:
        if job.succeeded:
            return Cause("real", "is green, but does not satisfy the gate")
        failed = _failed_steps(job)
        if failed and self._is_setup(failed):
            return Cause("infrastructure", f"failed in set-up step '{failed[0]}'")
        return Cause("real", _failed_in(failed)) if failed else self._without_failed_step(job)

    def _is_setup(self, failed: list[str]) -> bool:
        """Steps that run regardless, such as uploads, may fail in a set-up step's wake."""
        tests, setup = self._terms.workflow.test_steps, self._terms.channel.retry.setup_steps
        return matches_any(setup, failed[0]) and not any(matches_any(tests, s) for s in failed)

    def _without_failed_step(self, job: Job) -> Cause:
        if expired_in_queue(job):
            return Cause("infrastructure", "never started: no runner took it within a day")
        if job.conclusion == "cancelled" and job.run_attempt in self._requeued:
            return Cause("infrastructure", "never started: it was cancelled to be queued again")
        if job.conclusion == "timed_out":
            return Cause("real", "timed out")
        if job.conclusion in ("failure", "startup_failure"):
            if job.steps == () and not job.runner_name:
                return Cause("infrastructure", "never started: it got no runner")
            cut_short = any(step.conclusion in (None, "cancelled") for step in job.steps or ())
            if job.steps == () or cut_short:
                return Cause("infrastructure", "lost its runner")
            return Cause("real", "failed")
        ended = job.conclusion in ("cancelled", "skipped")
        return Cause("no_result", f"was {job.conclusion}" if ended else "gave no result")
