"""Following one run from its first event to its verdict."""

from collections.abc import Sequence

import structlog

from bot.db.notes import Kind
from bot.db.work import Message, Wake
from bot.flows import keys, policies
from bot.flows.adopt import adopt
from bot.flows.announce import announcements
from bot.flows.context import Context
from bot.flows.reading import facts_of, known_artifacts, read_facts
from bot.flows.release import offer
from bot.gate.facts import Job
from bot.gate.judge import judge
from bot.gate.progress import calls_for_reading, news, outcome_of
from bot.gate.runs import Build
from bot.github import actions
from bot.model import Model

REREAD_SECONDS = 20 * 60
"""How long an unfinished run goes unread, in case the event that decides it is lost."""
LAG_SECONDS = 5
"""How soon a run is read again when GitHub's API is behind its own events."""

log = structlog.get_logger()


class Progress(Model):
    """A run's jobs as they were last read, with what events have told since."""

    read_again_at: float
    jobs: tuple[Job, ...] = ()
    unread: frozenset[int] = frozenset()
    announced: str = ""
    """The outcome that the check was last told to show at once."""


PROGRESS = Kind("progress", Progress, keep_days=7)


async def follow(context: Context, subject: str, messages: Sequence[Message]) -> float | None:
    repository, _, number = subject.partition(":")
    run_id = int(number)
    told = [Job.model_validate(message["job"]) for message in messages if "job" in message]
    with structlog.contextvars.bound_contextvars(run_id=run_id):
        progress = await context.db.notes.get(PROGRESS, repository, number)
        build = await context.db.builds.first(repository=repository, run_id=run_id)
        if progress and len(told) == len(messages):
            if build is None:
                return None
            wait = progress.read_again_at - context.clock()
            if wait > 0 and await _show_progress(context, build, progress, told):
                return None if build.state == "finished" else wait
        return await _judge_afresh(context, repository, run_id, told)


async def _show_progress(
    context: Context, build: Build, progress: Progress, told: Sequence[Job]
) -> bool:
    """Show what events tell. False, with nothing changed, if they call for a fresh reading."""
    if build.run is None or build.verdict is None:
        return False
    new = news(progress.jobs, told)
    if not new:
        return True
    ended = {job.id for job in new if job.done}
    # On a pull request each family has a check, so each result is a verdict.
    if build.run.finished or (ended and build.commit):
        return False
    jobs = tuple({job.id: job for job in (*progress.jobs, *new)}.values())
    progress = progress.replace(jobs=jobs, unread=progress.unread | ended)
    found = await known_artifacts(context, build.repository, build.run.id)
    facts = facts_of(build.repository, build.run, jobs, found, progress.unread)
    expected = judge(await policies.frozen_terms(context.db, build), facts)
    if calls_for_reading(build.verdict, expected):
        return False
    await context.db.builds.set(build.id, verdict=expected)
    await context.wake(*announcements(build, urgent=False))
    await context.db.notes.put(PROGRESS, build.repository, str(build.run.id), progress)
    return True


async def _judge_afresh(
    context: Context, repository: str, run_id: int, told: Sequence[Job]
) -> float | None:
    run = await actions.get_run(await context.github(repository), run_id)
    if run is None:
        return await _vanished(context, repository, run_id)
    before = await adopt(context, repository, run)
    if before is None:
        # Remembered, so that the job events of other workflows cost no calls.
        await context.db.notes.put(PROGRESS, repository, str(run_id), Progress(read_again_at=0))
        return None
    terms = await policies.frozen_terms(context.db, before)
    facts = await read_facts(context, repository, run)
    verdict = judge(terms, facts)
    build = await context.db.builds.set(before.id, run=run, verdict=verdict)
    log.info("judged", state=verdict.state, attempt=run.attempt, finished=run.finished)
    await offer(context, build, terms)

    # A turn that is repeated finds its own verdict stored, so the record of what was announced
    # is the progress note, which is written last.
    last = await context.db.notes.get(PROGRESS, repository, str(run_id))
    outcome = repr((outcome_of(verdict), run.attempt, run.finished))
    urgent = last is None or last.announced != outcome or run.finished or bool(build.commit)
    await context.wake(*announcements(build, urgent=urgent))
    await _settle(context, build, finished=run.finished)
    wait = LAG_SECONDS if news(facts.jobs, told) else REREAD_SECONDS
    progress = Progress(read_again_at=context.clock() + wait, jobs=facts.jobs, announced=outcome)
    await context.db.notes.put(PROGRESS, repository, str(run_id), progress)
    return None if run.finished and wait == REREAD_SECONDS else wait


async def _settle(context: Context, build: Build, *, finished: bool) -> None:
    """A run that has ended frees its place among the channel's runs in flight."""
    state = "finished" if finished else "running"
    if build.state != state:
        await context.db.builds.set(build.id, state=state)
    if finished and not build.observed:
        await context.wake(Wake(keys.dispatch(build.repository)))


async def _vanished(context: Context, repository: str, run_id: int) -> float | None:
    build = await context.db.builds.first(repository=repository, run_id=run_id, state="running")
    if build is None:
        return None
    if (context.now() - (build.sent_at or build.created_at)).total_seconds() < 120:
        return LAG_SECONDS
    error = f"Run {run_id} was deleted before it ended."
    build = await context.db.builds.set(build.id, error=error, verdict=None)
    await context.wake(*announcements(build))
    await _settle(context, build, finished=True)
    return None
