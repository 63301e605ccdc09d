"""When to read a run again. No event tells when GitHub's API has caught up with itself."""

from collections.abc import Iterable
from datetime import datetime

from bot.gate.facts import SETTLING, Job, RunFacts
from bot.gate.reasons import Code
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict

FIRST_SECONDS, LONGEST_SECONDS = 5, 60
REREAD_SECONDS = 20 * 60
SECONDS_PER_JOB = 14
"""A reading takes a call for each page of jobs and of artifacts, so large runs get fewer."""


def result_seconds(jobs: int) -> float:
    """How long a result that decides nothing goes unread: from five minutes to an hour."""
    return min(max(SECONDS_PER_JOB * jobs, 300), 3600)


def reread_seconds(jobs: int) -> float:
    """How long an unfinished run goes unread, in case the event that decides it is lost."""
    return max(result_seconds(jobs), REREAD_SECONDS)


def still_ahead(facts: RunFacts, told: Iterable[Job]) -> tuple[Job, ...]:
    """The jobs whose end an event has just told, and a reading does not show."""
    done = {job.id for job in facts.jobs if job.done}
    ended = {job.id: job for job in told if job.done and facts.is_recent(job.completed_at)}
    return tuple(job for job in ended.values() if job.id not in done)


def idle_since(facts: RunFacts) -> datetime | None:
    """When the last job ended, in a run that has no job left and has not ended itself."""
    latest = [job for job in facts.jobs if job.run_attempt == facts.attempt]
    if facts.finished or not all(job.done for job in latest):
        return None
    return max((job.completed_at for job in latest if job.completed_at), default=None)


def is_stuck(facts: RunFacts) -> bool:
    since = idle_since(facts)
    return since is not None and not facts.is_recent(since)


def lag_seconds(
    terms: Terms, facts: RunFacts, verdict: Verdict, ahead: Iterable[Job], *, each_result: bool
) -> float | None:
    """The pause before the next reading, if the verdict may change with no further event.

    Either a quiet period ends, or GitHub has yet to write something that matters. Then the pause is
    as long as the lag has lasted, so it doubles. `each_result` is for a pull request, where each
    family has a check of its own.
    """
    moments = [idle_since(facts), *(job.completed_at for job in ahead)]
    if facts.finished or each_result or _decides(facts, verdict):
        moments += [job.completed_at or facts.ended_at for job in facts.unsettled_jobs]
    if any(each.after == "build" for each in terms.channel.follow_ups):
        builds = (each.job for cell in verdict.cells for each in cell.builds if each.job)
        moments += [job.completed_at for job in builds if facts.is_unsettled(job)]
    reasons = (*verdict.reasons, *(reason for cell in verdict.cells for reason in cell.reasons))
    if facts.finished and not all(reason.blocks for reason in reasons):
        moments.append(facts.ended_at)
    if facts.read_at is None:
        return None
    pauses = [(verdict.settles_at - facts.read_at).total_seconds()] if verdict.settles_at else []
    if (latest := max(filter(None, moments), default=None)) and facts.is_recent(latest):
        age = (facts.read_at - latest).total_seconds()
        pauses.append(min(age, LONGEST_SECONDS, SETTLING.total_seconds() - age))
    return max(min(pauses), FIRST_SECONDS) if pauses else None


def _decides(facts: RunFacts, verdict: Verdict) -> bool:
    """Whether settling can change the outcome now. In a long run, some job nearly always lags."""
    if verdict.state != "blocked" and not all(job.succeeded for job in facts.unsettled_jobs):
        return True
    groups = [(cell,) for cell in verdict.cells] if verdict.scope == "cell" else [verdict.cells]
    return any({r.code for x in cells for r in x.reasons} == {Code.UNSETTLED} for cells in groups)
