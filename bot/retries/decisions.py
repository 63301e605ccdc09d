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
from bot.retries.queues import Pools, overdue

MAX_ATTEMPTS = 40
"""Automatic attempts of one run, however they are charged. It is the highest `per_run`."""


@dataclass(frozen=True)
class RetryCase:
    """One reading of a run, with what wheelgate has done about it so far."""

    terms: Terms
    today: Terms
    """The same under today's policy, for its bypasses."""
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
        return run_jobs(Pools(self.terms, self.today, self.facts, self.verdict), self.diagnoses)

    @cached_property
    def _failed(self) -> list[RunJob]:
        return [each for each in self.jobs if each.diagnoses and each.job.conclusion != "skipped"]

    @property
    def done(self) -> list[Rerun]:
        return [each for each in self.build.retry_log.reruns if each.attempt <= self.run.attempt]

    def asked(self) -> dict[RunJob, str]:
        """The jobs that people want run again, each with who asked."""
        wanted: dict[RunJob, str] = {}
        for request in self.build.retry_log.requests:
            had = {key for each in self.done if each.attempt > request.attempt for key in each.jobs}
            found = requested(request, self.jobs, self.facts.attempt)
            wanted |= {each: request.actor for each in found if each.key not in had}
        return wanted

    @cached_property
    def deserving(self) -> list[RunJob]:
        """The failures of a kind that the policy re-runs, and what fail-fast cancelled for them."""
        if self.build.cancellation or self.is_unsettled() or self._needs_a_person():
            return []
        own = [each for each in self._failed if not each.by_fail_fast]
        due = [each for each in own if self._has_retried_label(each) and not each.is_bypassed]
        lost = {cell for each in own if each not in due for cell in each.cells}
        # A re-run of one job leaves its siblings to a later attempt.
        last = max((each.attempt for each in self.done if each.automatic), default=0)
        return due + [
            each
            for each in self._failed
            if each.by_fail_fast and not (each.is_bypassed or each.taken_along)
            if (due or each.job.run_attempt < last) and not (lost and each.cells <= lost)
        ]

    def _has_retried_label(self, job: RunJob) -> bool:
        """Whether each failure of a job is of a kind that the policy re-runs.

        Only a person retries one that was taken along, since GitHub may have dropped the evidence
        that its label rests on. The same goes for one that fails only in listed tests.
        """
        if any(each.tests and all(test.listed for test in each.tests) for each in job.diagnoses):
            return False
        labels = {each.label for each in job.diagnoses if not each.elsewhere}
        return bool(labels) and labels <= set(self.rules.on) and not job.taken_along

    def _needs_a_person(self) -> str | None:
        """Why no job of the run is re-run unasked, if that is so."""
        if not all(each.job_id for each in self.diagnoses):
            return (
                "Failing evidence names no job, so a re-run of any could replace it, and only a "
                "person can retry the run. Update the job client, or set test_job."
            )
        if self._cancelled_on_purpose():
            return "The run may have been cancelled on purpose, so only a person can retry it."
        return None

    def is_unsettled(self) -> bool:
        """True while a job that GitHub is still writing about may turn out to be a real failure."""
        return not all(job.succeeded for job in self.facts.unsettled_jobs)

    def automatic(self) -> list[RunJob]:
        """The failures within the job and run budgets, cells closest to shipping first."""
        faults = Counter(cell for each in self._failed for cell in each.cells)

        def distance(job: RunJob) -> tuple[bool, int]:
            return self._is_in_vain(job), min((faults[cell] for cell in job.cells), default=0)

        due = sorted(self._affordable, key=distance)
        return [each for each in due if not (self.rules.cancel_hopeless and self._is_in_vain(each))]

    def why_not_retried(self) -> str | None:
        """Why some failures of a kind that the policy re-runs are not re-run, if that is so."""
        rules, left = self.rules, self._attempts_left
        if len(self._affordable) < len(self.deserving):
            if self._must_rerun_singly and not left:
                return f"The limit of {MAX_ATTEMPTS} automatic attempts of one run is reached."
            key = "per_job" if left and rules.per_job <= rules.per_run else "per_run"
            return f"The budget retry.{key} ({getattr(rules, key)}) is used up."
        retriable = list(filter(self._has_retried_label, self._failed))
        if not retriable or self.build.cancellation or self.asked():
            return None
        if bypassed := next((each.job.name for each in retriable if each.is_bypassed), None):
            return (
                f"'{bypassed}' is not re-run, since the policy bypasses the runners that it may "
                "need. Start a new build, or re-run the job on GitHub."
            )
        return self._needs_a_person()

    @cached_property
    def _affordable(self) -> list[RunJob]:
        return list(filter(self._may_rerun, self.deserving))

    @cached_property
    def _must_rerun_singly(self) -> bool:
        """True if only a bypassed job without a runner rules out re-running all failed jobs.

        `per_run` then counts rounds, in which each job is re-run once, in place of attempts.
        """
        dead = {x for x in self.jobs if x.is_bypassed and (x.job.got_no_runner or x.is_waiting)}
        return bool(dead) and set(self._failed) <= {*dead, *self.deserving}

    @cached_property
    def _attempts_left(self) -> int:
        allowed = MAX_ATTEMPTS if self._must_rerun_singly else self.rules.per_run
        return max(allowed - sum(bool(each.automatic) for each in self.done), 0)

    def _tries_left(self, job: RunJob) -> int:
        spent = sum(job.key in each.automatic for each in self.done)
        return min(self.rules.per_job, self.rules.per_run) - spent

    def _may_rerun(self, job: RunJob) -> bool:
        return self._attempts_left > 0 and self._tries_left(job) > 0

    def needs_joint_rerun(self, due: Iterable[RunJob]) -> bool:
        """True if an attempt for each of some jobs could use up `per_run` before they pass."""
        tries = [self._tries_left(each) for each in due if not self._is_in_vain(each)]
        return len(tries) > 1 and sum(tries) > self._attempts_left

    def why_not_all_failed(self, wanted: Collection[RunJob]) -> str | None:
        """Why all failed jobs must not be re-run for the sake of some, if that is so."""
        others = [each for each in self.jobs if each.is_red and each not in wanted]
        standing = [each for each in others if each.blocks]
        if dead := next((x for x in others if x.is_bypassed or x.job.got_no_runner), None):
            return f"'{dead.job.name}' would wait for a runner again"
        if any(each.by_fail_fast for each in (self._failed if standing else others)):
            return "fail-fast would cancel the jobs again"
        # A failure that is taken along stands, and GitHub can then re-run its job only singly.
        helped = {cell for each in wanted for cell in each.cells}
        helped = helped.difference(*(each.cells for each in standing))
        if standing and not (helped and self.verdict.scope == "cell"):
            return "other failures would still block the build"
        spent = (each.job.name for each in standing if not self._may_rerun(each))
        if not self.asked().keys() >= set(wanted) and (name := next(spent, None)):
            return f"'{name}' has used up its re-runs"
        return None

    def _cancelled_on_purpose(self) -> bool:
        """True if a person cancelled the run, or may have.

        A run does not say who cancelled it, and a job's steps and times cannot. So a cancelled
        run is retried only if annotations give another cause for each job that was cut short.
        """
        requeued, failed = self.build.retry_log.requeued, [x.job for x in self.jobs if x.is_red]
        endings = (job.ending for job in failed if job.ending)
        if any(each.kind == EndingKind.PERSON and not each.by_app for each in endings):
            return True
        if self.run.conclusion != "cancelled" or self.run.attempt in requeued:
            return False
        if any(x.is_waiting for x in self.jobs) or all(j.conclusion != "cancelled" for j in failed):
            return True
        own = (job for job in failed if job.run_attempt not in requeued)
        return any(
            interruption(job) is Fault.CANCELLED
            or (job.ending is None and interruption(job) is not Fault.FAILED)
            for job in own
        )

    @cached_property
    def _lost_cells(self) -> set[Cell]:
        """The cells that no automatic retry can get released."""
        left = (x for x in self._failed if x.blocks and x not in self._affordable)
        known = (x for x in left if not any(each.lacks_history for each in x.diagnoses))
        lost = {cell for each in known for cell in each.cells}
        lost |= {each.cell for each in self.diagnoses if each.cell and not each.job_id}
        if lost and self.verdict.scope == "run":
            return {each.cell for each in self.verdict.cells}
        return lost

    def _is_in_vain(self, job: RunJob) -> bool:
        return bool(job.cells) and job.cells <= self._lost_cells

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
        return bool(cells) and named_all and not self.asked() and cells <= self._lost_cells

    def _all_built(self) -> bool:
        return all(b.outcome != "pending" for cell in self.verdict.cells for b in cell.builds)

    def to_requeue(self, now: datetime) -> list[RunJob]:
        """The jobs for whose sake a stuck run is cancelled. Running jobs are left to end.

        A bypassed target's job is never one. If only such jobs wait, it is those that failed.
        """
        rules = self.rules
        if not rules.cancel_stuck or "infrastructure" not in rules.on or self.build.cancellation:
            return []
        if any(each.listed and each.listed.status == "in_progress" for each in self.jobs):
            return []
        late = overdue(self.terms, self.facts, self.verdict, now)
        if not late or self._needs_a_person():
            return []
        waiting = [each for each in self.jobs if each.is_waiting and not each.is_bypassed]
        if not waiting:
            return self.automatic()
        singly = self._must_rerun_singly or len(self._affordable) < len(self._failed)
        attempts = len(waiting) + len(self._affordable) if singly else 1
        if attempts > self._attempts_left or not all(map(self._may_rerun, waiting)):
            return []
        return [each for each in waiting if each.listed in late]
