"""Following one run from its first event to its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import structlog

from bot.builds import policies
from bot.builds.adopt import adopt
from bot.builds.announce import announcements
from bot.builds.model import Build, RunRecord
from bot.builds.queue import is_presubmit
from bot.builds.reading import known_artifacts, read_facts, without_idle_steps, without_steps
from bot.builds.recovery.recover import recover
from bot.db.notes import Kind
from bot.gate.facts import Job, Run, RunFacts
from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.github import actions
from bot.github.errors import GitHubRefused, Unanswered
from bot.known_good import flow as known_good
from bot.logs import log
from bot.model import Model
from bot.releases.caveats import caveats
from bot.releases.latest import last_releases
from bot.releases.preparing import wakes as staged_wakes
from bot.releases.release import offer, standing_verdict
from bot.retries.history import RunHistory
from bot.retries.queues import overdue
from bot.retries.retry import may_retry
from bot.tracking.progress import Events, news
from bot.tracking.rereading import (
    FIRST_SECONDS,
    REREAD_SECONDS,
    is_stuck,
    lag_seconds,
    reread_seconds,
    result_seconds,
    still_ahead,
)
from bot.tracking.warnings import STAND_IN, STUCK, collisions, long_queued
from bot.work.context import Context
from bot.work.keys import DispatchKey, FollowUpKey, RetryKey, RunKey
from bot.work.queue import Message, Transaction, Wake


class Progress(Model):
    """A run's jobs as last read from GitHub and updated by webhooks, and when to read it again."""

    read_again_at: float
    jobs: tuple[Job, ...] = ()
    ahead: tuple[Job, ...] = ()
    """The jobs that a webhook reported as ended while the API still showed them as unfinished."""
    lagging: bool = False
    announced: str = ""
    """The verdict and run state last shown, as text. A change updates the check at once."""


PROGRESS = Kind("progress", Progress, keep_days=7)


async def track_run(context: Context, key: RunKey, messages: Sequence[Message]) -> float | None:
    repository, run_id = key.repository, key.run_id
    told = [without_steps(Job.model_validate(msg["job"])) for msg in messages if "job" in msg]
    with structlog.contextvars.bound_contextvars(run_id=run_id):
        progress = await context.db.notes.get(PROGRESS, repository, str(run_id))
        build = await context.db.runs.first(repository=repository, run_id=run_id)
        if progress and len(told) == len(messages):
            if build is None:
                return None
            wait = progress.read_again_at - context.clock()
            is_current = 0 < wait <= reread_seconds(len(progress.jobs))
            if is_current and (shown := await _show_progress(context, build, progress, told)):
                return _pause(context, build, shown)
        if not messages and progress and await _may_skip_reading(context, build, progress):
            return REREAD_SECONDS
        return await _judge_afresh(context, repository, run_id, told, by_timer=not messages)


async def _may_skip_reading(context: Context, build: RunRecord | None, progress: Progress) -> bool:
    """Whether to skip a timed read of a pull request's run, to save calls while rate-limited."""
    overdue_by = context.clock() - progress.read_again_at
    if not (build and is_presubmit(build)) or progress.lagging:
        return False
    limits = (await context.github(build.repository)).api.limits
    return limits.has_backlog and 0 <= overdue_by < 2 * REREAD_SECONDS


async def _show_progress(
    context: Context, build: RunRecord, progress: Progress, told: Sequence[Job]
) -> Progress | None:
    """Store job webhooks for display. Returns None instead if the run must be read again now."""
    if not isinstance(build, Build):
        return progress
    repository, run = build.repository, build.run
    if run is None or build.verdict is None:
        return None
    if not (new := news(progress.jobs, told)):
        return progress
    # On a pull request each family has a check, so each result is a verdict.
    is_result = build.commit and any(job.done for job in new)
    if is_result or run.finished or any(job.run_attempt > run.attempt for job in new):
        return None
    terms = await policies.frozen_terms(context.db, build)
    found = tuple(await known_artifacts(context, repository, run.id))
    known = RunFacts(progress.jobs, finished=False, run_id=run.id, artifacts=found)
    events = Events(terms, build.verdict, known, new)
    if events.call_for_reading():
        return None
    progress, pause = progress.replace(jobs=events.jobs), result_seconds(len(events.jobs))
    if events.has_results:
        soon = context.clock() + pause
        progress = progress.replace(read_again_at=min(progress.read_again_at, soon))
    moved = {job.id for job in new}
    shown = (*(item for item in build.progress if item.job.id not in moved), *events.shown())
    wakes = announcements(build, urgent=events.has_failure, pause=pause / 3)
    await context.db.builds.set(build.id, *wakes, progress=shown)
    await context.db.notes.put(PROGRESS, repository, str(run.id), progress)
    return progress


async def _judge_afresh(
    context: Context, repository: str, run_id: int, told: Sequence[Job], *, by_timer: bool
) -> float | None:
    run = await actions.get_run(await context.github(repository), run_id)
    if run is None:
        return await _handle_deleted_run(context, repository, run_id)
    await recover(context, repository, run)
    before = await adopt(context, repository, run)
    if before is None:
        # Remembered, so that the job events of other workflows cost no calls.
        await context.db.notes.put(PROGRESS, repository, str(run_id), Progress(read_again_at=0))
        return None
    if before.cancelling:
        await _continue_cancelling(context, before, run)
    if not isinstance(before, Build):
        return await _track_follow_up(context, before, run)
    terms = await policies.frozen_terms(context.db, before)
    facts = await read_facts(context, repository, run)
    facts = replace(facts, jobs=without_idle_steps(facts.jobs, terms.workflow.test_steps))
    verdict = await standing_verdict(context, before, run, judge(terms, facts))
    history = RunHistory(context.db, before.replace(run=run), terms, facts, verdict)
    diagnoses = await history.triage()
    advice = await history.advice(diagnoses)
    warnings = await _warnings(context, before, terms, facts, verdict)
    await history.remember()
    last = await context.db.notes.get(PROGRESS, repository, str(run_id))
    shipping = [cell.label for cell in verdict.shipping]
    outcome = repr(((verdict.state, shipping), run.attempt, run.finished, warnings))
    urgent = last is None or last.announced != outcome or run.finished or bool(before.commit)
    urgent = urgent or any(job.failed for job in told)

    def judged(now: Build) -> Build:
        now = now.with_retry_log(not_retried=None) if verdict.state == "passed" else now
        state = "finished" if run.finished or is_stuck(facts) else "running"
        now = now.replace(run=run, state=state, verdict=verdict, progress=())
        return now.replace(diagnoses=diagnoses, advice=advice, warnings=warnings)

    def record(tx: Transaction) -> Build:
        build = context.db.builds.change_in(tx, before.id, judged)
        if before.is_stand_in:
            tx.wake(*staged_wakes(context, build, terms))  # Its lost record may have had uploads.
        else:
            offer(context, tx, build, terms)
        # Showing a pull request's build costs calls, even if no check changes.
        is_routine = by_timer and build.commit and not run.finished
        if not (is_routine and build.model_dump() == before.model_dump()):
            tx.wake(*announcements(build, urgent=urgent))
        tx.wake(*_next_steps(context, build, terms, facts))
        return build

    wakes = await known_good.wakes_for(context, before, run, verdict)
    build = await context.db.work.commit(record, wakes)
    log.info("judged", state=verdict.state, attempt=run.attempt, finished=run.finished)
    jobs = tuple(map(without_steps, facts.jobs))
    progress = Progress(read_again_at=0, jobs=jobs, announced=outcome)
    ahead = still_ahead(facts, [*told, *(last.ahead + last.jobs if last else ())])
    return await _plan_reading(context, build, facts, progress.replace(ahead=ahead), told)


async def _plan_reading(
    context: Context, build: Build, facts: RunFacts, progress: Progress, told: Sequence[Job]
) -> float | None:
    """Store when a run is next read from GitHub. Returns the seconds until then, or None."""
    assert build.verdict
    terms = await policies.frozen_terms(context.db, build)
    has_results = facts.unsettled_jobs or progress.ahead
    usual = (result_seconds if has_results else reread_seconds)(len(facts.jobs))

    def after(lag: float | None) -> Progress:
        at = context.clock() + (lag or usual)
        return progress.replace(read_again_at=at, lagging=lag is not None)

    lag_with = partial(lag_seconds, terms, facts, build.verdict, each_result=bool(build.commit))
    unseen = build.rerun_unseen and build.retry_log.reruns[-1].accepted
    lag, missed = FIRST_SECONDS if unseen else lag_with(()), news(facts.jobs, told)
    await context.db.notes.put(PROGRESS, build.repository, str(facts.run_id), after(lag))
    # Job states that the API still lacks are handled like new webhooks: most can wait.
    if shown := await _show_progress(context, build, after(lag), [*missed, *progress.ahead]):
        return _pause(context, build, shown)
    lag = FIRST_SECONDS if unseen or missed else lag_with(progress.ahead)
    await context.db.notes.put(PROGRESS, build.repository, str(facts.run_id), after(lag))
    return _pause(context, build, after(lag))


def _next_steps(context: Context, build: Build, terms: Terms, facts: RunFacts) -> Iterator[Wake]:
    repository = build.repository
    retrying = may_retry(build, terms, facts, context.now()) and not context.in_shadow(repository)
    # An ended run stops counting towards `max_runs`, unless it is retried. A stuck run cannot be.
    if retrying:
        yield Wake(RetryKey(repository, build.id))
    if build.state == "finished" and not (retrying and build.run and build.run.finished):
        yield Wake(DispatchKey(repository))
    if terms.channel.follow_ups:
        yield Wake(FollowUpKey(repository, build.id))


def _pause(context: Context, build: RunRecord, progress: Progress) -> float | None:
    """Return the seconds until a run is read again. None once it has ended and the API agrees."""
    if build.run and build.run.finished and not progress.lagging:
        return None
    return max(progress.read_again_at - context.clock(), 0)


async def _continue_cancelling(context: Context, build: RunRecord, run: Run) -> None:
    if not run.finished and not context.in_shadow(build.repository):
        try:
            await actions.cancel(await context.github(build.repository), run.id)
        except (GitHubRefused, Unanswered) as error:
            # The run is still judged, and the next reading tries again.
            log.warning("not cancelled", error=str(error))
    elif not build.replace(run=run).rerun_unseen:
        await context.db.runs.change(build.id, RunRecord.stop_cancelling)


async def _track_follow_up(context: Context, follow_up: RunRecord, run: Run) -> float | None:
    """Store a follow-up run's state. Such a run is never judged, so its jobs are not read."""
    repository = follow_up.repository
    freed = [Wake(DispatchKey(repository))] if run.finished else []
    state = "finished" if run.finished else "running"
    await context.db.runs.set(follow_up.id, *announcements(follow_up), *freed, run=run, state=state)
    progress = Progress(read_again_at=context.clock() + REREAD_SECONDS)
    await context.db.notes.put(PROGRESS, repository, str(run.id), progress)
    return None if run.finished else REREAD_SECONDS


async def _warnings(
    context: Context, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> tuple[str, ...]:
    late = overdue(terms, facts, verdict, context.now())
    found = [long_queued(late, terms)] if late else []
    if is_stuck(facts):
        found.append(STUCK)
    if build.is_stand_in and terms.channel.release:
        found.append(STAND_IN)
    releases = {}
    if terms.channel.release and not (build.commit or build.request.custom):
        staged = [cell.cell for cell in verdict.cells if cell.manifests]
        releases = await last_releases(context.db, build, staged)
    found += collisions(verdict, terms, releases)
    return (*found, *caveats(verdict, verdict.cells, terms.workflow))


async def _handle_deleted_run(context: Context, repository: str, run_id: int) -> float | None:
    build = await context.db.runs.first(repository=repository, run_id=run_id, state="running")
    if build is None:
        return None
    if abs(context.now() - (build.dispatch.sent_at or build.created_at)).total_seconds() < 120:
        return FIRST_SECONDS
    ended = {"state": "finished", "error": f"Run {run_id} was deleted before it ended."}
    no_verdict = {"verdict": None} if isinstance(build, Build) else {}
    wakes = [*announcements(build), Wake(DispatchKey(repository))]
    await context.db.runs.set(build.id, *wakes, **ended, **no_verdict)
    return None
