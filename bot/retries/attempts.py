"""Which jobs the next attempt takes. GitHub re-runs either all failed jobs or one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot import words
from bot.gate.reasons import Code
from bot.gate.verdict import Verdict
from bot.retries.decisions import RetryCase
from bot.retries.failures import failed_jobs, failures
from bot.retries.model import Diagnosis, Rerun

NAMED_JOBS = 10


@dataclass(frozen=True)
class NextAttempt:
    rerun: Rerun
    job_id: int | None
    """The one job to run again, or None for all that failed."""
    takes_along: bool = False
    """It also runs builds or tests that deserve no retry, and whose failures will stand."""


def next_attempt(
    case: RetryCase, automatic: Sequence[Diagnosis], *, may_take_along: bool = True
) -> NextAttempt | None:
    """The next re-run, for what people asked for and for some failures that deserve one."""
    jobs = _Candidates(case, automatic)
    if not jobs.wanted:
        return None
    # Ungated jobs come along if that saves attempts, unless the gate holds one against a cell.
    at_once = len(jobs.together) > bool(jobs.along or jobs.ungated)
    if jobs.ungated and _blames_ungated(case.verdict):
        at_once = False
    elif at_once and jobs.along:
        helped = [each for each in jobs.due if each.job in jobs.failed]
        along = [jobs.failed[name] for name in jobs.along]
        at_once = may_take_along and case.should_take_along(helped, along)
    return jobs.all_failed() if at_once else jobs.first_alone()


def fallback_attempt(case: RetryCase, automatic: Sequence[Diagnosis]) -> NextAttempt | str:
    """The re-run of all failed jobs that replaces a refused one of a single job, or why none can.

    GitHub may refuse to re-run one job of a called workflow.
    """
    jobs = _Candidates(case, automatic)
    if not jobs.together:
        return f"GitHub does not count '{jobs.wanted[0]}' as failed"
    if jobs.ungated and _blames_ungated(case.verdict):
        return f"that could hide the failure of '{jobs.ungated[0]}'"
    return case.why_not_all_failed(jobs.together) or jobs.all_failed()


class _Candidates:
    """The names of a run's jobs, sorted by whether they are to run again."""

    def __init__(self, case: RetryCase, automatic: Sequence[Diagnosis]) -> None:
        facts, self._case, self._asked = case.facts, case, case.asked()
        self.due = [each for each in automatic if each.job not in self._asked]
        self._reasons = {name: f"asked by {actor}" for name, actor in self._asked.items()}
        self._reasons |= {each.job: f"{each.label}, {each.cause}" for each in self.due}
        self._ids = {job.name: job.id for job in facts.jobs if job.run_attempt == facts.attempt}
        self.wanted = [name for name in self._reasons if name in self._ids]
        self.failed = {job.name: job for job in failed_jobs(facts)}
        self.together = [name for name in self.wanted if name in self.failed]
        gated = {job.name for cell in case.verdict.cells for job in cell.jobs}
        others = [name for name in self.failed if name not in self._reasons]
        self.along = [name for name in others if name in gated]
        self.ungated = [name for name in others if name not in gated]

    def first_alone(self) -> NextAttempt:
        return NextAttempt(self._rerun(self.wanted[:1], []), self._ids[self.wanted[0]])

    def all_failed(self) -> NextAttempt:
        return NextAttempt(self._rerun(self.together, self.along), None, bool(self.along))

    def _rerun(self, jobs: Sequence[str], along: Sequence[str]) -> Rerun:
        attempt = self._case.facts.attempt + 1
        unasked = [name for name in jobs if name not in self._asked]
        standing = (each.job.name for each in failures(self._case.verdict))
        return Rerun(
            attempt=attempt,
            jobs=tuple(jobs),
            automatic=(*unasked, *along) if unasked else (),
            unwanted=tuple(name for name in standing if name not in self._reasons),
            summary=_summary(attempt, {name: self._reasons[name] for name in jobs}, along),
        )


def _blames_ungated(verdict: Verdict) -> bool:
    """True if a job that is no build or leg may block a cell, or have kept one from starting."""
    skipped = any(each.job.conclusion == "skipped" for each in failures(verdict))
    absent = (Code.BUILD_MISSING, Code.TEST_MISSING)
    return skipped or any(
        each.code in (Code.BYPASS_DOUBTED, Code.EVIDENCE_UNMATCHED, *absent)
        or (each.code in (Code.TEST_FAILED, Code.TESTS_FAILED) and each.family is None)
        for cell in verdict.cells
        for each in cell.reasons
    )


def _summary(attempt: int, reasons: Mapping[str, str], along: Sequence[str]) -> str:
    named = [f"'{name}' ({why})" for name, why in reasons.items()][:NAMED_JOBS]
    rest = len(reasons) - NAMED_JOBS
    more = f" and {words.count(rest, 'more job')}" if rest > 0 else ""
    summary = f"Attempt {attempt} re-ran {', '.join(named)}{more}."
    if not along:
        return summary
    names = words.some(f"'{name}'" for name in along)
    return f"{summary} GitHub took {names} along, which clears no failure."
