"""Which failures deserve a re-run within the budgets, and when to cancel a run."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from bot.builds.model import Build
from bot.gate.facts import EndingKind, Run, RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.policy.automation import Retry
from bot.policy.cell import Cell
from bot.retries.causes import Fault, interruption
from bot.retries.jobs import RunJob, requested, run_jobs
from bot.retries.model import Diagnosis, Rerun
from bot.retries.queues import RunnerPools, overdue

MAX_ATTEMPTS = 40
"""The hard limit on automatic attempts of one run, and the highest value of `per_run`."""


@dataclass(frozen=True)
class RetryCase:
    """A judged run and its retry log, from which the next re-run or cancellation is decided."""

    terms: Terms
    today: Terms
    """The run's terms under today's policy, whose bypasses show which runners are down."""
    build: Build
    run: Run
    facts: RunFacts
    verdict: Verdict
    diagnoses: Sequence[Diagnosis]

    @property
    def rules(self) -> Retry:
        return self.terms.channel.retry

    @cached_property
    def jobs(self) -> list[RunJob]:
        pools = RunnerPools(self.terms, self.today, self.facts, self.verdict)
        return run_jobs(pools, self.diagnoses)

    @cached_property
    def _failed(self) -> list[RunJob]:
        return [job for job in self.jobs if job.diagnoses and job.job.conclusion != "skipped"]

    @property
    def done(self) -> list[Rerun]:
        return [rerun for rerun in self.build.retry_log.reruns if rerun.attempt <= self.run.attempt]

    def asked(self) -> dict[RunJob, str]:
        """Map each job that a person asked to re-run, and that still needs it, to that person."""
        wanted: dict[RunJob, str] = {}
        for request in self.build.retry_log.requests:
            had = set().union(*(run.jobs for run in self.done if run.attempt > request.attempt))
            found = requested(request, self.jobs, self.facts.attempt)
            wanted |= {job: request.actor for job in found if job.key not in had}
        return wanted

    @cached_property
    def deserving(self) -> list[RunJob]:
        """The failed jobs that the policy would retry if the budgets allow.

        Jobs that fail-fast cancelled because of those failures are included.
        """
        if self.build.cancellation or self.is_unsettled() or self._why_manual_only():
            return []
        own = [job for job in self._failed if not job.by_fail_fast]
        due = [job for job in own if self._has_retried_label(job) and not job.is_bypassed]
        lost = {cell for job in own if job not in due for cell in job.cells}
        # A re-run of one job leaves its siblings to a later attempt.
        last = max((rerun.attempt for rerun in self.done if rerun.automatic), default=0)
        return due + [
            job
            for job in self._failed
            if job.by_fail_fast and not (job.is_bypassed or job.taken_along)
            if (due or job.job.run_attempt < last) and not (lost and job.cells <= lost)
        ]

    def _has_retried_label(self, job: RunJob) -> bool:
        """Whether all of a job's failures have a triage label that `retry.on` lists.

        False if only known failures failed. Also false once the job was re-run as a side effect of
        re-running others, since GitHub may have dropped the evidence behind its label.
        """
        if any(leg.tests and all(test.listed for test in leg.tests) for leg in job.diagnoses):
            return False
        labels = {diagnosis.label for diagnosis in job.diagnoses if not diagnosis.elsewhere}
        return bool(labels) and labels <= set(self.rules.on) and not job.taken_along

    def _why_manual_only(self) -> str | None:
        """Say why this run must not be retried automatically. None if it may be."""
        if not all(diagnosis.job_id for diagnosis in self.diagnoses):
            return (
                "Failing evidence names no job, so a re-run of any could replace it, and only a "
                "person can retry the run. Update the job client, or set test_job."
            )
        if self._cancelled_on_purpose():
            return "The run may have been cancelled on purpose, so only a person can retry it."
        return None

    def is_unsettled(self) -> bool:
        """Whether GitHub is still writing the result of a job that has not succeeded."""
        return not all(job.succeeded for job in self.facts.unsettled_jobs)

    def automatic(self) -> list[RunJob]:
        """List the jobs to retry within the budgets, starting with the cells that failed least."""
        faults = Counter(cell for job in self._failed for cell in job.cells)

        def priority(job: RunJob) -> tuple[bool, int]:
            return self._cannot_help(job), min((faults[cell] for cell in job.cells), default=0)

        due = sorted(self._within_budget, key=priority)
        return [job for job in due if not (self.rules.cancel_hopeless and self._cannot_help(job))]

    def why_not_retried(self) -> str | None:
        """Explain why failures that the policy would re-run are not re-run. None if all are."""
        rules, left = self.rules, self._attempts_left
        if len(self._within_budget) < len(self.deserving):
            if self._must_rerun_singly and not left:
                return f"The limit of {MAX_ATTEMPTS} automatic attempts of one run is reached."
            key = "per_job" if left and rules.per_job <= rules.per_run else "per_run"
            return f"The budget retry.{key} ({getattr(rules, key)}) is used up."
        retriable = list(filter(self._has_retried_label, self._failed))
        if not retriable or self.build.cancellation or self.asked():
            return None
        if bypassed := next((job.job.name for job in retriable if job.is_bypassed), None):
            return (
                f"'{bypassed}' is not re-run, since the policy bypasses the runners that it may "
                "need. Start a new build, or re-run the job on GitHub."
            )
        return self._why_manual_only()

    @cached_property
    def _within_budget(self) -> list[RunJob]:
        return list(filter(self._may_rerun, self.deserving))

    @cached_property
    def _must_rerun_singly(self) -> bool:
        """Whether jobs must be re-run one by one, because a bypassed job can get no runner.

        "Re-run failed jobs" would queue that job again. In this case `per_run` limits the re-runs
        of each job, not the run's attempts.
        """
        bypassed = (job for job in self.jobs if job.is_bypassed)
        dead = {entry for entry in bypassed if entry.job.got_no_runner or entry.is_waiting}
        return bool(dead) and set(self._failed) <= {*dead, *self.deserving}

    @cached_property
    def _attempts_left(self) -> int:
        allowed = MAX_ATTEMPTS if self._must_rerun_singly else self.rules.per_run
        return max(allowed - sum(bool(rerun.automatic) for rerun in self.done), 0)

    def _tries_left(self, job: RunJob) -> int:
        spent = sum(job.key in rerun.automatic for rerun in self.done)
        return min(self.rules.per_job, self.rules.per_run) - spent

    def _may_rerun(self, job: RunJob) -> bool:
        return self._attempts_left > 0 and self._tries_left(job) > 0

    def needs_joint_rerun(self, due: Iterable[RunJob]) -> bool:
        """Whether re-running these jobs one by one could use up the budget `retry.per_run`."""
        tries = [self._tries_left(job) for job in due if not self._cannot_help(job)]
        return len(tries) > 1 and sum(tries) > self._attempts_left

    def why_not_all_failed(self, wanted: Collection[RunJob]) -> str | None:
        """Say why GitHub's "Re-run failed jobs" is unsafe for re-running `wanted`. None if safe."""
        others = [job for job in self.jobs if job.is_red and job not in wanted]
        blocking = [job for job in others if job.blocks]
        if dead := next((job for job in others if job.is_bypassed or job.job.got_no_runner), None):
            return f"'{dead.job.name}' would wait for a runner again"
        if any(job.by_fail_fast for job in (self._failed if blocking else others)):
            return "fail-fast would cancel the jobs again"
        # The other failures still count after the re-run, so some cell must be able to ship anyway.
        helped = {cell for job in wanted for cell in job.cells}
        helped = helped.difference(*(job.cells for job in blocking))
        if blocking and not (helped and self.verdict.scope == "cell"):
            return "other failures would still block the build"
        spent = (job.job.name for job in blocking if not self._may_rerun(job))
        if not self.asked().keys() >= set(wanted) and (name := next(spent, None)):
            return f"'{name}' has used up its re-runs"
        return None

    def _cancelled_on_purpose(self) -> bool:
        """True if a person cancelled the run, or may have.

        A run does not say who cancelled it, and a job's steps and times cannot. So a cancelled
        run is retried only if annotations give another cause for each job that was cut short.
        """
        requeued = self.build.retry_log.requeued
        failed = [entry.job for entry in self.jobs if entry.is_red]
        endings = (job.ending for job in failed if job.ending)
        if any(ending.kind == EndingKind.PERSON and not ending.by_app for ending in endings):
            return True
        if self.run.conclusion != "cancelled" or self.run.attempt in requeued:
            return False
        conclusions = {job.conclusion for job in failed}
        if any(job.is_waiting for job in self.jobs) or "cancelled" not in conclusions:
            return True
        own = (job for job in failed if job.run_attempt not in requeued)
        return any(
            interruption(job) is Fault.CANCELLED
            or (job.ending is None and interruption(job) is not Fault.FAILED)
            for job in own
        )

    @cached_property
    def _lost_cells(self) -> set[Cell]:
        """The cells that stay blocked even if every remaining automatic retry succeeds."""
        left = (job for job in self._failed if job.blocks and job not in self._within_budget)
        known = (job for job in left if not any(leg.lacks_history for leg in job.diagnoses))
        lost = {cell for job in known for cell in job.cells}
        lost |= {found.cell for found in self.diagnoses if found.cell and not found.job_id}
        if lost and self.verdict.scope == "run":
            return {judged.cell for judged in self.verdict.cells}
        return lost

    def _cannot_help(self, job: RunJob) -> bool:
        return bool(job.cells) and job.cells <= self._lost_cells

    def is_hopeless(self) -> bool:
        """Whether to cancel a run because no cell can ship, and nobody has asked for a retry."""
        if not self.rules.cancel_hopeless or self.run.finished or self.build.cancellation:
            return False
        if self.is_unsettled():
            return False
        if any(asked.attempt >= self.run.attempt - 1 for asked in self.build.retry_log.requests):
            return False
        cells = {judged.cell for judged in self.verdict.cells}
        # A fan-out run under cell scope may not have named all its cells yet.
        builds = {build.outcome for cell in self.verdict.cells for build in cell.builds}
        named_all = self.verdict.scope == "run" or bool(self.build.cells) or "pending" not in builds
        return bool(cells) and named_all and not self.asked() and cells <= self._lost_cells

    def to_requeue(self, now: datetime) -> list[RunJob]:
        """List the jobs to re-run after cancelling a run that is stuck waiting for runners.

        The list is empty while any job is running, and never includes a bypassed target's job. If
        only such jobs are waiting, the failed jobs that deserve a retry are listed instead.
        """
        rules = self.rules
        if not rules.cancel_stuck or "infrastructure" not in rules.on or self.build.cancellation:
            return []
        if any(job.listed and job.listed.status == "in_progress" for job in self.jobs):
            return []
        late = overdue(self.terms, self.facts, self.verdict, now)
        if not late or self._why_manual_only():
            return []
        waiting = [job for job in self.jobs if job.is_waiting and not job.is_bypassed]
        if not waiting:
            return self.automatic()
        singly = self._must_rerun_singly or len(self._within_budget) < len(self._failed)
        attempts = len(waiting) + len(self._within_budget) if singly else 1
        if attempts > self._attempts_left or not all(map(self._may_rerun, waiting)):
            return []
        return [job for job in waiting if job.listed in late]
