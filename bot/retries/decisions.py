"""Which jobs to run again, and when to cancel a run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.builds.model import Build
from bot.gate.facts import Job, Run, RunFacts
from bot.gate.verdict import Verdict
from bot.policy.automation import Retry
from bot.policy.cell import Cell
from bot.retries.causes import expired_in_queue
from bot.retries.failures import Failure, failed_jobs, failures, jobs_of, requested
from bot.retries.model import Diagnosis, Rerun

NAMED_JOBS = 10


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
        """The failures of a kind that the policy re-runs."""
        if self.build.cancellation or self._cancelled_on_purpose():
            return []
        return [each for each in self.diagnoses if each.label in self.rules.on]

    def automatic(self) -> list[Diagnosis]:
        """The failures within the job and run budgets, cells closest to shipping first."""
        lost, faults = self._lost_cells(), Counter(each.cell for each in self.diagnoses)
        due = sorted(self._affordable(), key=lambda each: (each.cell in lost, faults[each.cell]))
        return [each for each in due if not (self.rules.cancel_hopeless and each.cell in lost)]

    def over_budget(self) -> str | None:
        """Why some deserving failures are not re-run, if that is so."""
        if len(self._affordable()) == len(self.deserving()):
            return None
        key = "per_job" if self._attempts_left() else "per_run"
        return f"The budget retry.{key} ({getattr(self.rules, key)}) is used up."

    def _affordable(self) -> list[Diagnosis]:
        return [each for each in self.deserving() if self._may_rerun(each.job)]

    def _attempts_left(self) -> int:
        return max(self.rules.per_run - sum(bool(each.automatic) for each in self.done), 0)

    def _may_rerun(self, name: str) -> bool:
        spent = Counter(job for each in self.done for job in each.automatic)
        return self._attempts_left() > 0 and spent[name] < self.rules.per_job

    def _cancelled_on_purpose(self) -> bool:
        """True for a cancelled run, unless the queue explains it. GitHub names no canceller."""
        if self.run.conclusion != "cancelled" or self.run.attempt in self.build.retry_log.requeued:
            return False
        cancelled = {job.name for job in failed_jobs(self.facts) if job.conclusion == "cancelled"}
        expired = {each.job.name for each in failures(self.verdict) if expired_in_queue(each.job)}
        return not cancelled or not cancelled <= expired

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
        waiting = [job for cell in self.verdict.cells for job in jobs_of(cell) if not job.done]
        affordable = self._affordable()
        one_by_one = len(affordable) < len(self.diagnoses)
        attempts = len(waiting) + len(affordable) if one_by_one else 1
        return attempts <= self._attempts_left() and all(self._may_rerun(j.name) for j in waiting)


def may_retry(build: Build, rules: Retry) -> bool:
    """Whether the retry flow may have something to do. It reads the run for itself."""
    if build.run and build.run.finished:
        blocked = build.verdict and build.verdict.state == "blocked"
        return bool(build.retry_log.requests or blocked)
    stuck = rules.cancel_stuck and bool(build.warnings)
    return stuck or (rules.cancel_hopeless and bool(build.diagnoses))


def overdue(verdict: Verdict, rules: Retry, now: datetime) -> list[Job]:
    """The jobs that have waited for a runner beyond the deadline."""
    deadline, late = now - timedelta(minutes=rules.queue_minutes), []
    for cell in verdict.cells:
        for build in cell.builds:
            jobs, ready = [build.job], None
            if build.job and build.outcome == "passed":
                jobs = [t.job for t in cell.targets if build.family in (None, t.family)]
                ready = build.job.completed_at
            for job in jobs:
                if job and job.status == "queued" and job.created_at:
                    late += [job] if max(job.created_at, ready or job.created_at) < deadline else []
    return late


@dataclass(frozen=True)
class NextAttempt:
    rerun: Rerun
    job_id: int | None
    """The one job to run again, or None for all that failed."""


def next_attempt(case: RetryCase, automatic: Sequence[Diagnosis]) -> NextAttempt | None:
    """The next re-run: all failed jobs if none is unwanted, else one. GitHub offers only these."""
    reasons = {each.job: f"{each.label}, {each.cause}" for each in automatic}
    asked = case.asked()
    reasons = {name: f"asked by {actor}" for name, actor in asked.items()} | {
        name: why for name, why in reasons.items() if name not in asked
    }
    facts = case.facts
    latest = {job.name: job for job in facts.jobs if job.run_attempt == facts.attempt}
    wanted = [name for name in reasons if name in latest]
    if not wanted:
        return None
    failed = {job.name for job in failed_jobs(facts)}
    together = [name for name in wanted if name in failed]
    at_once = _takes_all(together, failed, list(failures(case.verdict)))
    jobs = together if at_once else wanted[:1]
    named = [f"'{name}' ({reasons[name]})" for name in jobs[:NAMED_JOBS]]
    more = f" and {len(jobs) - NAMED_JOBS} more jobs" if len(jobs) > NAMED_JOBS else ""
    rerun = Rerun(
        attempt=facts.attempt + 1,
        jobs=tuple(jobs),
        automatic=tuple(name for name in jobs if name not in asked),
        summary=f"Attempt {facts.attempt + 1} re-ran {', '.join(named)}{more}.",
    )
    return NextAttempt(rerun, None if at_once else latest[jobs[0]].id)


def _takes_all(wanted: Collection[str], failed: set[str], found: Sequence[Failure]) -> bool:
    """Whether to re-run all failed jobs. Ungated ones may come along, if that saves attempts."""
    unwanted = failed - set(wanted)
    if not wanted or any(each.job.name in unwanted for each in found):
        return False
    return not unwanted or len(wanted) > 1
