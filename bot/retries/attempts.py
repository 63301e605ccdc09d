"""Chooses the jobs for a run's next attempt. GitHub re-runs either all failed jobs or one job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot import words
from bot.retries.decisions import RetryCase
from bot.retries.jobs import RunJob
from bot.retries.model import Rerun

NAMED_JOBS = 10


@dataclass(frozen=True)
class NextAttempt:
    rerun: Rerun
    job_id: int | None
    """The id of the single job to re-run, or None to re-run all failed jobs."""
    takes_along: bool = False
    """True if it also re-runs blocking jobs that deserve no retry. Their failures still count."""


def next_attempt(
    case: RetryCase, automatic: Sequence[RunJob], *, may_take_along: bool = True
) -> NextAttempt | None:
    """Plan the next re-run, of the jobs that people asked for and those in `automatic`."""
    jobs = _Candidates(case, automatic)
    if not jobs.wanted:
        return None
    # All failed jobs are re-run at once only if that saves attempts.
    at_once = len(jobs.together) > bool(jobs.others) and not case.why_not_all_failed(jobs.together)
    if at_once and jobs.along:
        unasked = (job for job in jobs.together if job not in jobs.asked)
        at_once = may_take_along and case.needs_joint_rerun(unasked)
    return jobs.all_failed() if at_once else jobs.first_alone()


def fallback_attempt(case: RetryCase, automatic: Sequence[RunJob]) -> NextAttempt | str:
    """Plan a re-run of all failed jobs, or return why that is unsafe.

    This is the fallback when GitHub refuses to re-run a single job, as it may for a job of a called
    workflow.

    If it is unsafe, the run's check shows that GitHub refused the single job.
    """
    jobs = _Candidates(case, automatic)
    if not jobs.together:
        return f"GitHub does not count '{next(iter(jobs.wanted)).job.name}' as failed"
    return case.why_not_all_failed(jobs.together) or jobs.all_failed()


class _Candidates:
    """A run's failed jobs, split into those that should be re-run and all the others."""

    def __init__(self, case: RetryCase, automatic: Sequence[RunJob]) -> None:
        self._case, self.asked = case, case.asked()
        reasons = {job: f"asked by {actor}" for job, actor in self.asked.items()}
        for job in automatic:
            first = min(job.diagnoses, key=lambda found: found.elsewhere)
            reasons.setdefault(job, f"{first.label}, {first.cause}")
        self.wanted = {job: why for job, why in reasons.items() if job.listed}
        self.together = [job for job in self.wanted if job.is_red]
        self.others = [job for job in case.jobs if job.is_red and job not in self.wanted]
        self.along = [job for job in self.others if job.blocks]

    def first_alone(self) -> NextAttempt:
        # A skipped job would be skipped again, until the job that it needs has passed.
        first = min(self.wanted, key=lambda job: job.job.conclusion == "skipped")
        assert first.listed
        return NextAttempt(self._rerun([first], []), first.listed.id)

    def all_failed(self) -> NextAttempt:
        return NextAttempt(self._rerun(self.together, self.along), None, bool(self.along))

    def _rerun(self, jobs: Sequence[RunJob], along: Sequence[RunJob]) -> Rerun:
        """Make the retry-log entry for a re-run of `jobs`.

        GitHub also re-runs dependent jobs without saying which. So the entry lists every other job
        whose failure must still count afterwards.
        """
        attempt = self._case.facts.attempt + 1
        unasked = [job for job in jobs if job not in self.asked]
        repaired = {cell for job in jobs for cell in job.cells}
        rest = (job for job in self._case.jobs if job not in self.wanted)
        return Rerun(
            attempt=attempt,
            jobs=tuple(job.key for job in jobs),
            automatic=tuple(job.key for job in (*unasked, *along)) if unasked else (),
            unwanted=tuple(job.key for job in rest if job.failure_stands(repaired)),
            summary=_summary(attempt, {job: self.wanted[job] for job in jobs}, along),
        )


def _summary(attempt: int, reasons: Mapping[RunJob, str], along: Sequence[RunJob]) -> str:
    named = [f"'{job.job.name}' ({why})" for job, why in reasons.items()][:NAMED_JOBS]
    rest = len(reasons) - NAMED_JOBS
    more = f" and {words.count(rest, 'more job')}" if rest > 0 else ""
    summary = f"Attempt {attempt} re-ran {', '.join(named)}{more}."
    if not along:
        return summary
    names = words.some(f"'{job.job.name}'" for job in along)
    return f"{summary} GitHub took {names} along, which clears no failure."
