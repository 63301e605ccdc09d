"""Which failures deserve a re-run within the budgets, and when to cancel a run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from bot.builds.model import Build
from bot.gate.facts import EndingKind, Job, Run, RunFacts
from bot.gate.histories import histories
from bot.gate.verdict import Verdict
from bot.policy.automation import Retry
from bot.policy.cell import Cell
from bot.retries.causes import Fault, interruption
from bot.retries.failures import failed_jobs, failures, requested
from bot.retries.model import Diagnosis, Rerun

MAX_ATTEMPTS = 40
"""Automatic attempts of one run, however they are charged. It is the highest `per_run`."""


@dataclass(frozen=True)
class RetryCase:
    """One reading of a run, with what wheelgate has done about it so far."""

    rules: Retry
    build: Build
    run: Run
    facts: RunFacts
    verdict: Verdict
    diagnoses: Sequence[Diagnosis]

    @property
    def done(self) -> list[Rerun]:
        return [each for each in self.build.retry_log.reruns if each.attempt <= self.run.attempt]

    def asked(self) -> dict[str, str]:
        """The jobs that people want run again, each with who asked."""
        found, wanted = list(failures(self.verdict)), {}
        for request in self.build.retry_log.requests:
            had = {
                name for each in self.done if each.attempt > request.attempt for name in each.jobs
            }
            for name in requested(request, found, self.facts):
                if name not in had:
                    wanted[name] = request.actor
        return wanted

    def deserving(self) -> list[Diagnosis]:
        """The failures of a kind that the policy re-runs, and what fail-fast cancelled for them."""
        if self.build.cancellation or self.is_unsettled() or self.cancelled_on_purpose():
            return []
        own = [each for each in self.diagnoses if not each.by_fail_fast]
        due = [each for each in own if self._is_retried(each)]
        lost = {each.cell for each in own if not self._is_retried(each)}
        siblings = [each for each in self.diagnoses if each.by_fail_fast and each.cell not in lost]
        return [*due, *(each for each in siblings if due or each.job in self._left_behind)]

    def _is_retried(self, diagnosis: Diagnosis) -> bool:
        return diagnosis.label in self.rules.on and diagnosis.job not in self._taken_along

    @cached_property
    def _taken_along(self) -> set[str]:
        """The failures that were run again incidentally. Only a person retries them.

        Their label may not last: GitHub can drop the evidence of a failed test with its attempt.
        """
        return {each.job.name for each in histories(self.facts.jobs) if each.taken_along}

    @cached_property
    def _left_behind(self) -> set[str]:
        """The failed jobs that an automatic re-run of another job did not take along."""
        last = max((each.attempt for each in self.done if each.automatic), default=0)
        return {job.name for job in failed_jobs(self.facts) if job.run_attempt < last}

    def is_unsettled(self) -> bool:
        """True while a job that GitHub is still writing about may turn out to be a real failure."""
        return not all(job.succeeded for job in self.facts.unsettled_jobs)

    def automatic(self) -> list[Diagnosis]:
        """The failures within the job and run budgets, cells closest to shipping first."""
        lost, faults = self._lost_cells(), Counter(each.cell for each in self.diagnoses)
        due = sorted(self._affordable(), key=lambda each: (each.cell in lost, faults[each.cell]))
        return [each for each in due if not (self.rules.cancel_hopeless and each.cell in lost)]

    def over_budget(self) -> str | None:
        """Why some deserving failures are not re-run, if that is so."""
        if len(self._affordable()) == len(self.deserving()):
            return None
        rules, left = self.rules, self._attempts_left()
        if self._split_by_bypass and not left:
            return f"The limit of {MAX_ATTEMPTS} automatic attempts of one run is reached."
        key = "per_job" if left and rules.per_job <= rules.per_run else "per_run"
        return f"The budget retry.{key} ({getattr(rules, key)}) is used up."

    def _affordable(self) -> list[Diagnosis]:
        return [each for each in self.deserving() if self._may_rerun(each.job)]

    @cached_property
    def _split_by_bypass(self) -> bool:
        """True if only a bypassed job without a runner rules out re-running all failed jobs.

        `per_run` then counts rounds, in which each job is re-run once, in place of attempts.
        """
        legs = (leg for cell in self.verdict.cells for each in cell.targets for leg in each.legs)
        # Such a leg is pending until its run ends.
        jobs = (leg.job for leg in legs if leg.job and leg.outcome in ("bypassed", "pending"))
        dead_pool = any(job.failed and job.got_no_runner for job in jobs)
        return dead_pool and len(self.deserving()) == len(self.diagnoses)

    def _attempts_left(self) -> int:
        allowed = MAX_ATTEMPTS if self._split_by_bypass else self.rules.per_run
        return max(allowed - sum(bool(each.automatic) for each in self.done), 0)

    @cached_property
    def _spent(self) -> Counter[str]:
        return Counter(job for each in self.done for job in each.automatic)

    def _tries_left(self, name: str) -> int:
        return min(self.rules.per_job, self.rules.per_run) - self._spent[name]

    def _may_rerun(self, name: str) -> bool:
        return self._attempts_left() > 0 and self._tries_left(name) > 0

    def should_take_along(self, due: Sequence[Diagnosis], others: Collection[Job]) -> bool:
        """Whether to re-run all failed jobs for the sake of some, though others deserve no retry.

        That is so if an attempt for each could use up `per_run` before their cells ship.
        """
        # A dead pool would hold the attempt for a day, and fail-fast would cancel the rest again.
        if any(job.got_no_runner or not self._may_rerun(job.name) for job in others):
            return False
        if any(each.by_fail_fast for each in self.diagnoses):
            return False
        lost = self._lost_cells()
        tries = [self._tries_left(each.job) for each in due if each.cell not in lost]
        return len(tries) > 1 and sum(tries) > self._attempts_left()

    def why_not_all_failed(self, wanted: Collection[str]) -> str | None:
        """Why re-running all failed jobs cannot replace a refused re-run of one, if so."""
        others = {job.name: job for job in failed_jobs(self.facts) if job.name not in wanted}
        if dead := next((job for job in others.values() if job.got_no_runner), None):
            return f"'{dead.name}' would wait for a runner again"
        if any(each.by_fail_fast and each.job in others for each in self.diagnoses):
            return "fail-fast would cancel the jobs again"
        # A failure that is taken along stands, and GitHub can then re-run its job only singly.
        standing = {each.cell for each in self.diagnoses if each.job in others}
        helped = {each.cell for each in self.diagnoses if each.job in wanted} - standing
        if standing and not (helped and self.verdict.scope == "cell"):
            return "other failures would still block the build"
        spent = (e.job for e in self.diagnoses if e.job in others and not self._may_rerun(e.job))
        if not self.asked() and (name := next(spent, None)):
            return f"'{name}' has used up its re-runs"
        return None

    def cancelled_on_purpose(self) -> bool:
        """True if a person cancelled the run, or may have.

        A run does not say who cancelled it, and a job's steps and times cannot. So a cancelled
        run is retried only if annotations give another cause for each job that was cut short.
        """
        requeued, failed = self.build.retry_log.requeued, failed_jobs(self.facts)
        endings = (job.ending for job in failed if job.ending)
        if any(each.kind == EndingKind.PERSON and not each.by_app for each in endings):
            return True
        if self.run.conclusion != "cancelled" or self.run.attempt in requeued:
            return False
        latest = (job for job in self.facts.jobs if job.run_attempt == self.run.attempt)
        if not all(job.done for job in latest) or all(j.conclusion != "cancelled" for j in failed):
            return True
        own = (job for job in failed if job.run_attempt not in requeued)
        return any(
            interruption(job) is Fault.CANCELLED
            or (job.ending is None and interruption(job) is not Fault.FAILED)
            for job in own
        )

    def _lost_cells(self) -> set[Cell]:
        """The cells that no automatic retry can get released."""
        affordable = self._affordable()
        lost = {
            each.cell
            for each in self.diagnoses
            if each not in affordable and not each.lacks_history
        }
        if lost and self.verdict.scope == "run":
            return {each.cell for each in self.verdict.cells}
        return lost

    def is_hopeless(self) -> bool:
        """Whether to cancel a run because none of its cells can ship. A person's retry may help."""
        if not self.rules.cancel_hopeless or self.run.finished or self.build.cancellation:
            return False
        if self.is_unsettled():
            return False
        if any(each.attempt >= self.run.attempt - 1 for each in self.build.retry_log.requests):
            return False
        cells = {each.cell for each in self.verdict.cells}
        # A fan-out run under cell scope may not have named all its cells yet.
        named_all = self.verdict.scope == "run" or bool(self.build.cells) or self._all_built()
        return bool(cells) and named_all and not self.asked() and cells <= self._lost_cells()

    def _all_built(self) -> bool:
        return all(b.outcome != "pending" for cell in self.verdict.cells for b in cell.builds)

    def to_requeue(self, now: datetime) -> list[Job]:
        """The stuck jobs for whose sake the run is cancelled. Running jobs are left to end."""
        rules = self.rules
        if not rules.cancel_stuck or "infrastructure" not in rules.on or self.build.cancellation:
            return []
        latest = (job for job in self.facts.jobs if job.run_attempt == self.run.attempt)
        if self.run.finished or any(job.status == "in_progress" for job in latest):
            return []
        stuck = [job for job in overdue(self.verdict, rules, now) if self._may_rerun(job.name)]
        return stuck if self._can_rerun_all_that_wait() else []

    def _can_rerun_all_that_wait(self) -> bool:
        """True if the budgets cover all unfinished jobs: an attempt each, if a failure stays."""
        waiting = [job for cell in self.verdict.cells for job in cell.jobs if not job.done]
        affordable = self._affordable()
        one_by_one = self._split_by_bypass or len(affordable) < len(self.diagnoses)
        attempts = len(waiting) + len(affordable) if one_by_one else 1
        return attempts <= self._attempts_left() and all(self._may_rerun(j.name) for j in waiting)


def may_retry(build: Build, rules: Retry, now: datetime) -> bool:
    """Whether the retry flow may have something to do. It reads the run for itself."""
    if build.run and build.run.finished:
        blocked = build.verdict and build.verdict.state == "blocked"
        return bool(build.retry_log.requests or blocked)
    stuck = rules.cancel_stuck and bool(build.verdict and overdue(build.verdict, rules, now))
    return stuck or (rules.cancel_hopeless and bool(build.diagnoses))


def overdue(verdict: Verdict, rules: Retry, now: datetime) -> list[Job]:
    """The jobs that have waited for a runner beyond the deadline."""
    deadline, late = now - timedelta(minutes=rules.queue_minutes), []
    for cell in verdict.cells:
        for build in cell.builds:
            jobs, ready = [build.job], None
            if build.job and build.outcome == "passed":
                own = (t for t in cell.targets if build.family in (None, t.family))
                jobs = [job for target in own for job in target.jobs]
                ready = build.job.completed_at
            for job in jobs:
                if job and job.status == "queued" and job.created_at:
                    late += [job] if max(job.created_at, ready or job.created_at) < deadline else []
    return late
