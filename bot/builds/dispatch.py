"""Dispatching each queued build exactly once, and attaching its run to it.

GitHub has no idempotency key, so the intent is stored first. If the response is lost, the run is
searched for by its build id, and the dispatch is repeated only if that keeps finding nothing. A
restored database may not know of a dispatch, so unknown runs are also searched for before sending.
"""

from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.model import IN_FLIGHT, BuildState, FollowUpRun, RunRecord
from bot.builds.queue import InFlight, in_order, is_presubmit, superseded
from bot.builds.recovery.restore import LOOK_BACK, pick_up_once, restore_runs, unknown_runs
from bot.builds.recovery.titles import is_dispatched, is_run_of
from bot.errors import Unavailable, WheelgateError
from bot.gate.facts import Run
from bot.github import actions
from bot.github.errors import GitHubRefused, Unanswered
from bot.github.limits import as_presubmit
from bot.logs import log
from bot.work.context import Context
from bot.work.keys import READ, DispatchKey, RunKey
from bot.work.queue import Messages, Transaction, Wake

LOOK_SECONDS = 5
PATIENCE = timedelta(minutes=2)
"""How long to look for the run of an unanswered dispatch before sending it again."""
CLOCK_SKEW = timedelta(minutes=1)
CLOCK_JUMP = timedelta(days=2)
"""How far back the final search for a run goes, in case the clock was ahead at its dispatch."""

Objection = Callable[[Context, FollowUpRun], Awaitable[str | None]]
"""A callback that says why a queued follow-up run must be dropped, or returns None.

If it raises, the follow-up stays queued.
"""


async def dispatch(
    context: Context, key: DispatchKey, _: Messages, objection: Objection
) -> float | None:
    repository, builds = key.repository, context.db.runs
    await _look_for_runs(context, repository)
    queued = {run.id: run for run in await builds.find(repository=repository, state="queued")}
    for old, new in superseded(list(queued.values())):
        await _abandon(context, queued.pop(old.id), "dropped", f"Build {new.id} took its place.")
    active = await builds.find(repository=repository, state=IN_FLIGHT) if queued else ()
    in_flight = InFlight(active, context.now())
    searched: set[tuple[str, str]] = set()
    for build in in_order(queued.values()):
        terms = await policies.frozen_terms(context.db, build)
        if context.in_shadow(repository):
            await _abandon(context, build, "dropped", "Shadow mode: this run would be dispatched.")
        elif in_flight.admits(build, terms.channel.max_runs):
            if is_presubmit(build) and await _is_overtaken(context, repository, queued):
                return 0
            with as_presubmit(is_presubmit(build)):
                if (build.file, build.branch) not in searched:
                    searched.add((build.file, build.branch))
                    await _search_before_sending(context, build, queued.values())
                if same := await _started_under_other_id(context, build):
                    await _abandon(context, build, "dropped", f"Build {same.id} took its place.")
                elif await _is_withheld(context, build, objection):
                    continue
                elif await _send(context, build) or (await builds.get(build.id)).run_id:
                    in_flight.add(build)
    return LOOK_SECONDS if await builds.count(repository=repository, state="sending") else None


async def _is_withheld(context: Context, run: RunRecord, objection: Objection) -> bool:
    try:
        why = await objection(context, run) if isinstance(run, FollowUpRun) else None
    except WheelgateError as error:
        log.info("follow-up waits", build=run.id, details=[str(error)])
        return True
    if why:
        await _abandon(context, run, "dropped", why)
    return bool(why)


async def _is_overtaken(context: Context, repository: str, seen: Container[str]) -> bool:
    """Whether a run that is not for a pull request was queued after the runs in `seen`."""
    now = await context.db.runs.columns("id", repository=repository, state="queued", commit=None)
    return any(row.id not in seen for row in now)


async def _search_before_sending(
    context: Context, build: RunRecord, queued: Iterable[RunRecord]
) -> None:
    """Restore the runs of a build's workflow and branch that GitHub has and the database lacks.

    The build itself may be among them, and is then not dispatched again.
    """
    repository = build.repository
    github, login = await context.github(repository), await context.app.login()
    if is_presubmit(build):
        github.api.limits.require_room()
    since = await _earliest_send(context, [other for other in queued if other.file == build.file])
    listed = await actions.list_runs(
        github, build.file, since, event="workflow_dispatch", branch=build.branch
    )
    ours = (run for run in listed if is_dispatched(run, login))
    if unknown := await unknown_runs(context, repository, ours):
        await restore_runs(context, repository, unknown)
        await context.db.work.remind(*(pick_up_once(repository, run) for run in unknown))


async def _move(context: Context, build: RunRecord, state: BuildState, **fields: object) -> bool:
    """Change a stored run's state, unless another task already has. Returns True if it changed."""

    def move(tx: Transaction) -> bool:
        now = runs.lock_in(tx, build.id)
        if now.state != build.state:
            return False
        moved = now.replace(state=state, **fields)
        if state == "queued" and now.cancellation:
            moved = now.stop_cancelling().replace(state="dropped", error=now.cancellation.reason)
        runs.update_in(tx, now, moved)
        tx.wake(*(announcements(moved) if moved.error else ()))
        return True

    runs = context.db.runs
    return await context.db.work.commit(move)


async def cancel_build(context: Context, build: RunRecord, reason: str) -> bool:
    """Drop a queued build, or cancel its run once it has one, and stop its automatic retries.

    Returns False if nothing was left to stop. A repeat with the same reason gives the same result.
    """
    if context.in_shadow(build.repository) and build.run_id:
        return False

    def mark(tx: Transaction) -> RunRecord:
        marked = context.db.runs.change_in(tx, build.id, lambda now: now.cancel(reason))
        tx.wake(*announcements(marked))
        if marked.cancelling and marked.run_id:
            tx.wake(Wake(RunKey(marked.repository, marked.run_id), READ, LOOK_SECONDS))
        return marked

    after = await context.db.work.commit(mark)
    if after.cancelling and after.run_id:
        # GitHub answers 500 for a run that is stuck. Each reading of the run asks again.
        with suppress(Unanswered):
            await actions.cancel(await context.github(after.repository), after.run_id)
    return after.state != "lost" and bool(
        after.cancellation and after.cancellation.reason == reason
    )


async def _send(context: Context, queued: RunRecord) -> bool:
    """Mark a build as being sent, then dispatch it. Returns True if a run may have started."""
    github = await context.github(queued.repository)
    sent = queued.dispatch.replace(sent_at=context.now())
    if not await _move(context, queued, "sending", dispatch=sent):
        return False
    build = queued.replace(state="sending")
    try:
        run_id = await actions.dispatch(github, build.file, build.branch, build.dispatch.inputs)
    except Unanswered as error:
        log.warning("dispatch unanswered", build=build.id, error=str(error))
        return True
    except Unavailable:
        await _move(context, build, "queued")
        raise
    except GitHubRefused as error:
        await _abandon(context, build, "refused", f"{error} Run `wheelgate doctor`.")
        return False
    if run_id is not None:
        await attach_run(context, build, run_id)
    else:
        await context.db.runs.set(build.id, dispatch=sent.replace(accepted=True))
    return True


async def attach_run(context: Context, build: RunRecord, run_id: int) -> RunRecord | None:
    """Link a GitHub run to its build, and schedule a read of the run.

    Returns the updated build, or None if the build already has another run or was dropped.
    """

    def running(now: RunRecord) -> RunRecord:
        if now.run_id or not now.may_become("running"):
            return now
        return now.replace(run_id=run_id, state="running", error=None)

    read = Wake(RunKey(build.repository, run_id), READ)
    tied = await context.db.runs.change(build.id, running, read)
    return tied if tied.run_id == run_id else None


async def _started_under_other_id(context: Context, build: RunRecord) -> RunRecord | None:
    if not build.other_ids:
        return None
    return await context.db.runs.first(id=build.other_ids, state=(*IN_FLIGHT, "lost", "finished"))


async def _earliest_send(context: Context, queued: Sequence[RunRecord]) -> datetime:
    """Return the earliest time at which the queued runs may have been dispatched already.

    A dispatch leaves no record if the database has since been lost or restored.
    """
    times = [context.now() - LOOK_BACK, *(run.created_at - CLOCK_SKEW for run in queued)]
    followed = list({run.follows for run in queued if isinstance(run, FollowUpRun)})
    first = await context.db.runs.earliest(id=followed) if followed else None
    return min([*times, first] if first else times)


async def _look_for_runs(context: Context, repository: str) -> None:
    """Search GitHub for the runs of dispatches that got no response, or one without a run id."""
    listed: dict[tuple[str, date], list[Run]] = {}
    sending = await context.db.runs.find(repository=repository, state="sending")
    for build in sending:
        if not any(build.id in value for value in build.dispatch.inputs.values()):
            await _abandon(context, build, "lost", _LOST)
            continue
        sent_at, now = build.dispatch.sent_at or build.created_at, context.now()
        is_overdue = abs(now - sent_at) > PATIENCE
        since = min(sent_at, now) - CLOCK_JUMP if is_overdue else sent_at - CLOCK_SKEW
        github, login = await context.github(repository), await context.app.login()
        if (key := (build.file, since.date())) not in listed:
            listed[key] = await actions.list_runs(
                github, build.file, since, event="workflow_dispatch"
            )
        runs = [run for run in listed[key] if run.actor == login and run.created_at >= since]
        if found := next((run for run in runs if is_run_of(build, run, login)), None):
            await attach_run(context, build, found.id)
        elif is_overdue:
            later = [run for run in runs if run.created_at >= sent_at - CLOCK_SKEW]
            await _give_up_looking(context, build, later, sending)


async def _give_up_looking(
    context: Context, build: RunRecord, runs: Sequence[Run], sending: Sequence[RunRecord]
) -> None:
    """Requeue a build whose run was not found, or mark it lost if GitHub may have started it."""
    unmatched = [run.id for run in runs if not any(other.id in run.title for other in sending)]
    known = await context.db.runs.count(repository=build.repository, run_id=unmatched)
    if build.dispatch.accepted or known < len(unmatched):
        await _abandon(context, build, "lost", _LOST)
    else:
        await _move(context, build, "queued")


async def _abandon(context: Context, build: RunRecord, state: BuildState, error: str) -> None:
    """Give a build that has no run a final state, with an error that says why."""
    if await _move(context, build, state, error=error):
        log.warning("no run", build=build.id, error=error)


_LOST = (
    "GitHub may have started this run, but did not name it, so it is neither judged nor sent "
    "again. Pass {id} as an input and put that input in the workflow's run-name."
)
