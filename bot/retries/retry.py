"""Running failed jobs again inside their run, when a person asks or the policy says so."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.dispatch import cancel_build
from bot.builds.model import Build, FollowUpRun, RunRecord
from bot.builds.reading import read_facts
from bot.errors import Refused
from bot.gate.facts import SETTLING, Run, RunFacts
from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.github import actions
from bot.policy.plan import pick
from bot.retries.attempts import fallback_attempt, next_attempt
from bot.retries.decisions import RetryCase
from bot.retries.failures import failures
from bot.retries.history import RunHistory
from bot.retries.jobs import RunJob, requested
from bot.retries.model import RetryRequest
from bot.retries.queues import overdue
from bot.retries.rerun import spend_budget, start_attempt
from bot.work.context import Context
from bot.work.keys import READ, DispatchKey, RetryKey, RunKey
from bot.work.queue import Messages, Wake

SETTLE_SECONDS = 5


def may_retry(build: Build, terms: Terms, facts: RunFacts, now: datetime) -> bool:
    """Whether a run may need a retry or a cancellation, so that `retry` should be queued."""
    rules, verdict = terms.channel.retry, build.verdict
    if build.run and build.run.finished:
        return bool(build.retry_log.requests or (verdict and verdict.state == "blocked"))
    stuck = rules.cancel_stuck and bool(verdict and overdue(terms, facts, verdict, now))
    return stuck or (rules.cancel_hopeless and bool(build.diagnoses))


async def ask_retry(
    context: Context,
    record: RunRecord,
    *,
    actor: str,
    request_id: str,
    families: Sequence[str] = (),
) -> Literal["now", "when_run_ends"]:
    """Store a person's request to re-run failed jobs. The retry budgets do not limit it."""
    record = await context.db.runs.get(record.id)
    if context.in_shadow(record.repository):
        raise Refused(f"{record.repository} is in shadow mode, so nothing is re-run.")
    if isinstance(record, FollowUpRun):
        raise Refused("A follow-up gates nothing, so wheelgate does not retry it. Use GitHub's UI.")
    if not isinstance(record, Build) or record.run_id is None:
        raise Refused("This build has no run, so there is nothing to retry.")
    request = next((known for known in record.retry_log.requests if known.id == request_id), None)
    if request is None:
        request = new = await _request(context, record, actor, request_id, families)

        def add(now: Build) -> Build:
            others = (known for known in now.retry_log.requests if known.id != request_id)
            return now.stop_cancelling().with_retry_log(requests=(*others, new))

        await context.db.builds.change(record.id, add, Wake(RetryKey(record.repository, record.id)))
    return "when_run_ends" if request.waits else "now"


async def _request(
    context: Context, build: Build, actor: str, request_id: str, families: Sequence[str]
) -> RetryRequest:
    assert build.run_id
    terms = await policies.frozen_terms(context.db, build)
    for family in families:
        pick("family", family, terms.policy.families)
    run = await actions.get_run(await context.github(build.repository), build.run_id)
    if run is None:
        raise Refused(f"Run {build.run_id} was deleted. Start a new build.")
    if (context.now() - run.created_at).days >= 30:
        raise Refused(f"GitHub re-runs nothing older than 30 days, as run {run.id} is.")
    case = await _read_case(context, build, terms, run)
    request = RetryRequest(
        id=request_id,
        actor=actor,
        families=tuple(families),
        attempt=run.attempt,
        waits=not run.finished,
    )
    if any(requested(request, case.jobs, run.attempt)):
        return request
    found = list(failures(case.verdict))
    if families:
        found = [failure for failure in found if failure.family in (None, *families)]
    if any(failure.is_build and failure.family is None for failure in found):
        raise Refused(f"The build of run {run.id} failed. Retry without naming a family.")
    if not all(failure.job for failure in found):
        raise Refused("The failing evidence names no job. Re-run its job on GitHub.")
    if not families and any(job.blocks for job in case.jobs):
        raise Refused("The policy bypasses the runners that the failed jobs need. Name the family.")
    what = f"No test of {', '.join(families)}" if families else "No job"
    raise Refused(f"{what} has failed in run {run.id}, so there is nothing to retry.")


async def _read_case(context: Context, build: Build, terms: Terms, run: Run) -> RetryCase:
    """Read a run from GitHub, judge it and label its failures."""
    facts = await read_facts(context, build.repository, run)
    verdict = judge(terms, facts)
    diagnoses = await RunHistory(context.db, build, terms, facts, verdict).triage()
    current = await policies.in_force(context, build.repository)
    today = replace(terms, policy=(current or terms).policy, day=context.today())
    return RetryCase(terms, today, build, run, facts, verdict, diagnoses)


async def retry(context: Context, key: RetryKey, _: Messages) -> float | None:
    """Re-run or cancel a build's run if that is due. Return the seconds to wait, if too early."""
    repository = key.repository
    build = await context.db.builds.get(key.build_id)
    if build.run_id is None or context.in_shadow(repository):
        return None
    run = await actions.get_run(await context.github(repository), build.run_id)
    if run is None:
        return None
    if any(rerun.accepted and rerun.attempt > run.attempt for rerun in build.retry_log.reruns):
        return SETTLE_SECONDS
    terms = await policies.frozen_terms(context.db, build)
    rules = terms.channel.retry
    if run.finished or rules.cancel_stuck or rules.cancel_hopeless:
        case = await _read_case(context, build, terms, run)
        facts = case.facts
        if case.is_unsettled() and not case.asked():
            return None  # This is queued again once GitHub has written the jobs' results.
        if facts.ended_at and facts.awaits_artifacts and case.automatic() and not case.asked():
            # Evidence that is yet to appear may show that a lost job's tests had failed.
            return (facts.ended_at + SETTLING - context.now()).total_seconds() + 1
        await (_rerun if run.finished else _cancel_if_due)(context, case)
    return None


async def _rerun(context: Context, case: RetryCase) -> None:
    build, run, asked = case.build, case.run, case.asked()
    due = [job for job in case.automatic() if job not in asked]
    attempt, why_not = next_attempt(case, due), case.why_not_retried()
    if attempt and attempt.takes_along:
        needed = attempt.rerun.automatic
        if len(await spend_budget(context, case, needed, all_or_none=True)) < len(needed):
            attempt = next_attempt(case, due, may_take_along=False)
    # Only this attempt's jobs are charged, since a later attempt may never happen.
    taken = attempt.rerun.automatic if attempt else ()
    if len(await spend_budget(context, case, taken)) < len(taken):
        why_not = f"The budget retry.per_day ({case.rules.per_day}) is used up."
        paid = await spend_budget(context, case, [job.key for job in due])
        due = [job for job in due if job.key in paid]
        attempt = next_attempt(case, due, may_take_along=False)
    if attempt and (refusal := await start_attempt(context, case, attempt)):
        obstacle = "" if attempt.job_id is None else await _rerun_all_failed(context, case, due)
        if obstacle is not None:
            attempt, why_not = None, f"The re-run was refused. {refusal} {obstacle}".strip()
    if attempt:
        # The run still counts towards `max_runs`. GitHub sends no event until a job starts.
        await context.db.builds.change(
            build.id,
            lambda now: now.with_retry_log(not_retried=why_not).replace(state="running"),
            Wake(RunKey(build.repository, run.id), READ),
        )
    else:
        await context.db.builds.change(
            build.id,
            lambda now: now.with_retry_log(reruns=tuple(case.done), not_retried=why_not),
            Wake(DispatchKey(build.repository)),
            *announcements(build),
        )


async def _rerun_all_failed(context: Context, case: RetryCase, due: Sequence[RunJob]) -> str | None:
    """Fall back to re-running all failed jobs. Return None on success, or else the reason."""
    attempt = fallback_attempt(case, due)
    if not isinstance(attempt, str):
        needed = attempt.rerun.automatic
        if len(await spend_budget(context, case, needed, all_or_none=True)) == len(needed):
            refusal = await start_attempt(context, case, attempt)
            return refusal and f"So was a re-run of all failed jobs. {refusal}"
        attempt = f"the budget retry.per_day ({case.rules.per_day}) does not cover them"
    return (
        f"Re-running all failed jobs is no way round, since {attempt}. "
        "To re-run them all the same, use /wheelgate retry with no family or, for a bypassed job "
        "too, 'Re-run failed jobs' on GitHub. Or start a new build."
    )


async def _cancel_if_due(context: Context, case: RetryCase) -> None:
    build, run = case.build, case.run
    if case.is_hopeless():
        reason = "It could no longer pass, so it was cancelled to free its runners."
        await cancel_build(context, build, reason)
        return
    stuck = [job.key for job in case.to_requeue(context.now())]
    if stuck and await spend_budget(context, case, stuck) == stuck:
        requeued = tuple({*build.retry_log.requeued, run.attempt})
        await context.db.builds.change(build.id, lambda now: now.with_retry_log(requeued=requeued))
        await actions.cancel(await context.github(build.repository), run.id)
