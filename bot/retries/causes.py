"""Classifying why one execution of a job failed, from its steps, annotations and evidence."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Literal

from bot.gate.facts import EndingKind, Job, RunFacts
from bot.gate.roster import Roster
from bot.gate.terms import BuildOrLeg, Terms
from bot.stars import matches_any
from bot.wheels.evidence import Evidence, FailedTest

QUEUE_EXPIRY = timedelta(hours=23, minutes=50)
"""GitHub cancels a job that has waited a day for a runner."""
NOT_ACQUIRED = timedelta(minutes=14)
"""GitHub cancels a job after about 15 minutes if its assigned runner never takes it."""
_CLOSING_STEPS = ("Stop containers", "Complete runner", "Complete job")
_CLIENT_STEPS = (
    "Install wheelgate",
    "Run */wheelgate/config/action@*",
    "Run */wheelgate/config/action/upload@*",
)
"""The names of the steps of wheelgate's Action, which always count as set-up steps."""


class Fault(Enum):
    """The ways a job can fail, as (category, message). The database stores the member names."""

    SETUP_FAILED = "infrastructure", "failed in set-up"
    CLEANUP_FAILED = "infrastructure", "failed in clean-up"
    QUEUE_EXPIRED = "infrastructure", "never started: no runner took it within a day"
    REQUEUED = "infrastructure", "never started: it was cancelled to be queued again"
    NO_RUNNER = "infrastructure", "never started: it got no runner"
    RUNNER_LOST = "infrastructure", "lost its runner"
    FAILED = "real", "failed"
    TIMED_OUT = "real", "timed out"
    UNPROVEN = "real", "is green, but does not satisfy the gate"
    FAIL_FAST = "no_result", "was cancelled by fail-fast"
    CANCELLED = "no_result", "was cancelled"
    ELSEWHERE = "no_result", "failed in the tests of another leg"
    SKIPPED = "no_result", "was skipped"
    NO_RESULT = "no_result", "gave no result"


Signature = tuple[str, str | None]
"""Identifies a job failure across runs: the name of its `Fault`, and the step that failed."""


@dataclass(frozen=True)
class Cause:
    """Why one execution of a job failed, with the step and the tests that failed."""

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
        place = "step" if self.kind == "infrastructure" else "in step"
        return self.fault.value[1] + ("" if self.step is None else f" {place} '{self.step}'")

    @property
    def signature(self) -> Signature:
        return self.fault.name, self.step


_BY_ENDING = {
    EndingKind.TIMED_OUT: Fault.TIMED_OUT,
    EndingKind.PERSON: Fault.CANCELLED,
    EndingKind.CONCURRENCY: Fault.CANCELLED,
    EndingKind.FAIL_FAST: Fault.FAIL_FAST,
    EndingKind.QUEUE_EXPIRED: Fault.QUEUE_EXPIRED,
    EndingKind.NOT_ACQUIRED: Fault.NO_RUNNER,
    EndingKind.RUNNER_LOST: Fault.RUNNER_LOST,
    EndingKind.SHUT_DOWN: Fault.RUNNER_LOST,
}


def interruption(job: Job) -> Fault:
    """Classify how a job ended, from its annotations or else its state. Step names are not used.

    Without annotations, a cancelled job counts as an infrastructure failure only if it waited
    `NOT_ACQUIRED` or longer, with no runner and no steps.
    """
    if job.ending:
        return _BY_ENDING[job.ending.kind]
    if not job.done:
        return Fault.RUNNER_LOST
    if job.conclusion == "cancelled":
        start, end = job.created_at, job.completed_at
        waited = end - start if start and end and job.got_no_runner else timedelta()
        if waited < NOT_ACQUIRED:
            return Fault.CANCELLED
        return Fault.QUEUE_EXPIRED if waited >= QUEUE_EXPIRY else Fault.NO_RUNNER
    if job.conclusion in ("failure", "startup_failure"):
        if job.steps == ():
            return Fault.RUNNER_LOST if job.runner_name else Fault.NO_RUNNER
        cut_short = any(step.conclusion in (None, "cancelled") for step in job.steps or ())
        return Fault.RUNNER_LOST if cut_short else Fault.FAILED
    endings = {"timed_out": Fault.TIMED_OUT, "skipped": Fault.SKIPPED}
    return endings.get(job.conclusion or "", Fault.NO_RESULT)


def _failed_steps(job: Job) -> list[str]:
    return [step.name for step in job.steps or () if step.conclusion == "failure"]


def _is_cleanup(name: str, job: Job) -> bool:
    """True for a step that the runner adds at the end, such as `Post X` for an action's step X."""
    posts = (f"Post {step.name}" for step in job.steps or ())
    return name in _CLOSING_STEPS or name.startswith("Post Run ") or name in posts


def _shut_down_during(job: Job, name: str) -> bool:
    """Whether a step failed because its machine was shut down, with no later step begun."""
    later = dropwhile(lambda step: step.name != name, job.steps or ())
    ran = (step.name for step in later if step.conclusion != "skipped")
    begun = [step for step in ran if not _is_cleanup(step, job)]
    return job.ending is not None and job.ending.kind == EndingKind.SHUT_DOWN and len(begun) == 1


def _shows_failure(evidence: Evidence) -> bool:
    return bool(evidence.failed or any(command.exit_status for command in evidence.commands))


class Causes:
    """Classifies why the jobs of one run failed.

    `requeued` are the attempts that wheelgate cancelled in order to run their jobs again.
    """

    def __init__(self, terms: Terms, facts: RunFacts, requeued: Collection[int] = ()) -> None:
        self.terms, self._requeued = terms, requeued
        self.roster = Roster(terms, facts)

    def of(self, job: Job | None, place: BuildOrLeg | None = None) -> Cause:
        """Classify why a job, build or leg failed. A failed test takes priority over all else."""
        evidence = self.evidence(place, job) if place else None
        step = next(iter(_failed_steps(job)), None) if job else None
        if evidence and _shows_failure(evidence):
            unlisted = max(evidence.failed - len(evidence.failures), 0)
            return Cause(Fault.FAILED, step, evidence.failures, unlisted)
        if job is None or job.succeeded:
            return Cause(Fault.UNPROVEN)
        if job.id in self._with_failed_tests:
            return Cause(Fault.ELSEWHERE) if place else Cause(Fault.FAILED, step)
        return self._by_steps(job)

    def evidence(self, place: BuildOrLeg, job: Job | None) -> Evidence | None:
        if job:
            return self.roster.evidence_of(place, job)
        return next(iter(self.roster.claim(place).evidence), None)

    @cached_property
    def _with_failed_tests(self) -> set[int]:
        """The ids of the jobs that left failing evidence for any leg."""
        found = set()
        for place, records in self.roster.records.items():
            evidence = (record for record in records if isinstance(record, Evidence))
            for record in filter(_shows_failure, evidence):
                author, attempt = self.roster.author_of(record), record.run_attempt
                for history in [author] if author else self.roster.claim(place).named:
                    found |= {job.id for job in history.listings if job.run_attempt == attempt}
        return found

    def _by_steps(self, job: Job) -> Cause:
        fault, failed = interruption(job), _failed_steps(job)
        if fault is Fault.CANCELLED and job.run_attempt in self._requeued:
            fault = Fault.REQUEUED
        if not failed or _shut_down_during(job, failed[0]):
            return Cause(fault)
        tests = self.terms.workflow.test_steps
        setup = (*self.terms.channel.retry.setup_steps, *_CLIENT_STEPS)
        # Steps with `if: always()`, such as uploads, may also fail after a set-up step has.
        if matches_any(setup, failed[0]) and not any(matches_any(tests, name) for name in failed):
            # A set-up step with `if: always()` may fail after tests that timed out or were stopped.
            before = takewhile(lambda step: step.conclusion != "failure", job.steps or ())
            cut_short = any(step.conclusion == "cancelled" for step in before)
            return Cause(fault) if cut_short else Cause(Fault.SETUP_FAILED, failed[0])
        if _is_cleanup(failed[0], job) and not matches_any(tests, failed[0]):
            cut_short = any(step.conclusion == "cancelled" for step in job.steps or ())
            return Cause(fault) if cut_short else Cause(Fault.CLEANUP_FAILED, failed[0])
        return Cause(Fault.TIMED_OUT if fault is Fault.TIMED_OUT else Fault.FAILED, failed[0])
