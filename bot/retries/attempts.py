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
    facts, asked = case.facts, case.asked()
    due = [each for each in automatic if each.job not in asked]
    reasons = {name: f"asked by {actor}" for name, actor in asked.items()}
    reasons |= {each.job: f"{each.label}, {each.cause}" for each in due}
    latest = {job.name: job for job in facts.jobs if job.run_attempt == facts.attempt}
    if not (wanted := [name for name in reasons if name in latest]):
        return None
    failed = {job.name: job for job in failed_jobs(facts)}
    together = [name for name in wanted if name in failed]
    gated = {job.name for cell in case.verdict.cells for job in cell.jobs}
    others = [name for name in failed if name not in reasons]
    along = [name for name in others if name in gated]
    # Ungated jobs come along if that saves attempts, unless the gate holds one against a cell.
    at_once = len(together) > bool(others)
    if len(along) < len(others) and _blames_ungated(case.verdict):
        at_once = False
    elif at_once and along:
        helped = [each for each in due if each.job in failed]
        at_once = may_take_along and case.should_take_along(helped, [failed[n] for n in along])
    jobs, along = (together, along) if at_once else (wanted[:1], [])
    standing = (each.job.name for each in failures(case.verdict))
    rerun = Rerun(
        attempt=facts.attempt + 1,
        jobs=tuple(jobs),
        automatic=(*(name for name in jobs if name not in asked), *along),
        unwanted=tuple(name for name in standing if name not in reasons),
        summary=_summary(facts.attempt + 1, {name: reasons[name] for name in jobs}, along),
    )
    return NextAttempt(rerun, None if at_once else latest[jobs[0]].id, bool(along))


def _blames_ungated(verdict: Verdict) -> bool:
    """True if a job that is no build or leg may be what blocks a cell."""
    return any(
        each.code in (Code.BYPASS_DOUBTED, Code.EVIDENCE_UNMATCHED)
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
