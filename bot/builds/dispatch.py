"""Sending queued builds to GitHub, each once, and tying each to its own run.

GitHub has no idempotency key. So the intent is stored first, and a dispatch whose answer was
lost is sent again only after its run has been looked for by id, for a while, in vain.
"""

from collections.abc import Sequence
from datetime import timedelta

import structlog

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.model import IN_FLIGHT, Build, BuildState
from bot.builds.queue import InFlight, in_order, superseded
from bot.errors import Unavailable
from bot.gate.facts import Run
from bot.github import actions
from bot.github.errors import GitHubRefused, Unanswered
from bot.work.context import Context
from bot.work.keys import (
    READ,
    DispatchKey,
    RunKey,
)
from bot.work.queue import Message, Wake

LOOK_SECONDS = 5
PATIENCE = timedelta(minutes=2)
CLOCK_SKEW = timedelta(minutes=1)

log = structlog.get_logger()


async def dispatch(context: Context, key: DispatchKey, _: Sequence[Message]) -> float | None:
    repository, builds = key.repository, context.db.builds
    await _look_for_runs(context, repository)
    queued = {b.id: b for b in await builds.find(repository=repository, state="queued")}
    for old, new in superseded(list(queued.values())):
        await _end(context, queued.pop(old.id), "dropped", f"Build {new.id} took its place.")
    flying = await builds.find(repository=repository, state=IN_FLIGHT) if queued else ()
    traffic = InFlight(flying, context.now())
    for build in in_order(queued.values()):
        terms = await policies.frozen_terms(context.db, build)
        if context.in_shadow(repository):
            await _end(context, build, "dropped", "Shadow mode: this run would be dispatched.")
        elif traffic.admits(build, terms.channel.max_runs) and await _send(context, build):
            traffic.add(build)
    return LOOK_SECONDS if await builds.count(repository=repository, state="sending") else None


async def _move(context: Context, build: Build, to: BuildState, **fields: object) -> Build | None:
    """Change a build's state, unless someone else just has."""
    moved = False

    def move(now: Build) -> Build:
        nonlocal moved
        if not (moved := now.state == build.state):
            return now
        if to == "queued" and now.cancelled:
            return now.replace(state="dropped", error=now.cancelled, cancelling=False)
        return now.replace(state=to, **fields)

    after = await context.db.builds.change(build.id, move)
    if after.state == "dropped" and to == "queued":
        await context.wake(*announcements(after))
    return after if moved and after.state == to else None


async def cancel_build(context: Context, build: Build, reason: str) -> bool:
    """Drop a queued build, or cancel its run as soon as it has one. It is not retried unasked.

    False if there was nothing left to stop. A repeat with the same reason gives the same answer.
    """
    if context.in_shadow(build.repository) and build.run_id:
        return False

    def mark(now: Build) -> Build:
        requests = tuple(each.replace(withdrawn=True) for each in now.retry_requests)
        marked = now.replace(cancelled=reason, stopped=True, retry_requests=requests)
        if now.state == "queued":
            return marked.replace(state="dropped", error=reason)
        if now.state in (*IN_FLIGHT, "lost") or now.rerun_unseen:
            return marked.replace(cancelling=True)
        # Its run has ended, but a retry may be about to start.
        return now.replace(retry_requests=requests, stopped=True)

    build = await context.db.builds.change(build.id, mark)
    await context.wake(*announcements(build))
    if build.cancelling and build.run_id:
        await context.wake(Wake(RunKey(build.repository, build.run_id), READ, LOOK_SECONDS))
        await actions.cancel(await context.github(build.repository), build.run_id)
    return build.cancelled == reason and build.state != "lost"


async def _send(context: Context, queued: Build) -> bool:
    """True if a run may have come of it."""
    github = await context.github(queued.repository)
    build = await _move(context, queued, "sending", sent_at=context.now())
    if build is None:
        return False
    try:
        run_id = await actions.dispatch(github, build.file, build.branch, build.inputs)
    except Unanswered as error:
        log.warning("dispatch unanswered", build=build.id, error=str(error))
        return True
    except Unavailable:
        await _move(context, build, "queued")
        raise
    except GitHubRefused as error:
        await _end(context, build, "refused", f"{error} Run `wheelgate doctor`.")
        return False
    if run_id is not None:
        await tie(context, build, run_id)
    else:
        await context.db.builds.set(build.id, accepted=True)
    return True


async def tie(context: Context, build: Build, run_id: int) -> Build:
    # The alarm is set first, so that a crash after the record still leaves the run to be read.
    await context.wake(Wake(RunKey(build.repository, run_id), delay=LOOK_SECONDS))
    tied = await context.db.builds.change(
        build.id,
        lambda now: now if now.run_id else now.replace(run_id=run_id, state="running", error=None),
    )
    await context.wake(Wake(RunKey(build.repository, run_id), READ))
    return tied


def is_run_of(build: Build, run: Run, app_login: str) -> bool:
    """Anyone with write access can put an id in a run's name, so the actor must be the App."""
    ours = run.event == "workflow_dispatch" and run.actor == app_login
    return ours and run.file == build.file and build.id in run.title


async def _look_for_runs(context: Context, repository: str) -> None:
    listed: dict[str, list[Run]] = {}
    # Oldest first, so that a workflow's list reaches back far enough for all its builds.
    sending = await context.db.builds.find(repository=repository, state="sending")
    for build in sorted(sending, key=lambda build: build.sent_at or build.created_at):
        if not any(build.id in value for value in build.inputs.values()):
            await _end(context, build, "lost", _UNTIED)
            continue
        since = (build.sent_at or build.created_at) - CLOCK_SKEW
        if build.file not in listed:
            github = await context.github(repository)
            runs = await actions.list_runs(github, build.file, since, event="workflow_dispatch")
            listed[build.file] = runs
        login = await context.app.login()
        runs = [r for r in listed[build.file] if r.actor == login and r.created_at >= since]
        if found := next((run for run in runs if is_run_of(build, run, login)), None):
            await tie(context, build, found.id)
        elif context.now() > since + CLOCK_SKEW + PATIENCE:
            await _give_up_looking(context, build, runs, sending)


async def _give_up_looking(
    context: Context, build: Build, runs: Sequence[Run], sending: Sequence[Build]
) -> None:
    """Send again only if every run that the App started since is known to be another build's."""
    strays = [run.id for run in runs if not any(other.id in run.title for other in sending)]
    known = await context.db.builds.count(repository=build.repository, run_id=strays)
    if build.accepted or known < len(strays):
        await _end(context, build, "lost", _UNTIED)
    else:
        await _move(context, build, "queued")


async def _end(context: Context, build: Build, state: BuildState, error: str) -> None:
    if ended := await _move(context, build, state, error=error):
        log.warning("no run", build=build.id, error=error)
        await context.wake(*announcements(ended))


_UNTIED = (
    "GitHub may have started this run, but did not name it, so it is neither judged nor sent "
    "again. Pass {id} as an input and put that input in the workflow's run-name."
)
