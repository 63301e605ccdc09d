"""When to read a run again without an event, since GitHub's API lags and events get lost."""

from collections.abc import Iterable
from datetime import datetime

from bot.gate.facts import SETTLING, Job, RunFacts
from bot.gate.reasons import Code
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict

FIRST_SECONDS, LONGEST_SECONDS = 5, 60
REREAD_SECONDS = 20 * 60
SECONDS_PER_JOB = 14
"""The pause between reads of a run, per job, since a larger run costs more API calls."""


def result_seconds(jobs: int) -> float:
    """Return how long a non-urgent job result may wait for a read of its run: 5 to 60 minutes."""
    return min(max(SECONDS_PER_JOB * jobs, 300), 3600)


def reread_seconds(jobs: int) -> float:
    """Return how long an unfinished run may go unread, in case an important event is lost."""
    return max(result_seconds(jobs), REREAD_SECONDS)


def still_ahead(facts: RunFacts, told: Iterable[Job]) -> tuple[Job, ...]:
    """Return the jobs that a recent webhook reported as ended, but the API still shows as open."""
    done = {job.id for job in facts.jobs if job.done}
    ended = {job.id: job for job in told if job.done and facts.is_recent(job.completed_at)}
    return tuple(job for job in ended.values() if job.id not in done)


def idle_since(facts: RunFacts) -> datetime | None:
    """Return when the last job ended, if all jobs have ended and the run has not."""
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
    """Return the seconds until a run is read again, if its verdict may change with no webhook.

    That happens when a wait for late jobs ends, or when GitHub's API lags behind. For a lag, the
    pause is as long as the lag has lasted, so it doubles each time. `each_result` makes every job's
    lag count, for a pull request, where each family has its own check.
    """
    moments = [idle_since(facts), *(job.completed_at for job in ahead)]
    if facts.finished or each_result or _lag_matters(facts, verdict):
        moments += [job.completed_at or facts.ended_at for job in facts.unsettled_jobs]
    if any(rule.after == "build" for rule in terms.channel.follow_ups):
        builds = (build.job for cell in verdict.cells for build in cell.builds if build.job)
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


def _lag_matters(facts: RunFacts, verdict: Verdict) -> bool:
    """Tell if the jobs whose results GitHub's API still lacks could change the verdict now."""
    if verdict.state != "blocked" and not all(job.succeeded for job in facts.unsettled_jobs):
        return True
    groups = [(cell,) for cell in verdict.cells] if verdict.scope == "cell" else [verdict.cells]
    codes = ({reason.code for cell in cells for reason in cell.reasons} for cells in groups)
    return {Code.UNSETTLED} in codes
