"""Which build a run is: one that wheelgate dispatched, one that a channel observes, or none."""

from bot.builds import policies
from bot.builds.dispatch import attach_run
from bot.builds.model import Build, BuildRequest, RunRecord
from bot.builds.recovery.titles import is_dispatched, is_run_of
from bot.builds.start import build_id_of
from bot.builds.streams import UnclaimedRun, observer, unclaimed
from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.facts import PULL_EVENTS, Run
from bot.policy.model import Policy
from bot.work.context import Context

UNCLAIMED = Kind("unclaimed-run", UnclaimedRun, keep_days=14)
"""By repository and run id."""


async def adopt(context: Context, repository: str, run: Run) -> RunRecord | None:
    """The stored record of a run. A new run is attached to its dispatch, or added as observed.

    Call `recover` first, or a run whose record was lost is taken for a new one.
    """
    builds = context.db.runs
    if known := await builds.first(repository=repository, run_id=run.id):
        return known
    # If no id ties a run of ours now, the dispatch's answer will, or nothing.
    if build := await awaiting_dispatch(context, repository, run):
        return await attach_run(context, build, run.id)
    if observed := await new_observed(context, repository, run):
        await builds.add(observed)
    elif current := await policies.in_force(context, repository):
        await note_unclaimed(context, repository, current.policy, run)
    return await builds.first(repository=repository, run_id=run.id)


async def awaiting_dispatch(context: Context, repository: str, run: Run) -> RunRecord | None:
    """The record that was sent for a run, and has not been told its id."""
    sent = await context.db.runs.find(repository=repository, state=("sending", "lost"))
    login = await context.app.login()
    return next((each for each in sent if is_run_of(each, run, login)), None)


async def new_observed(context: Context, repository: str, run: Run) -> Build | None:
    """The record of a run under today's policy, if a channel observes it."""
    if is_dispatched(run, await context.app.login()):
        return None
    current = await policies.in_force(context, repository)
    if current is None or (found := observer(current.policy, run)) is None:
        return None
    return Build(
        id=build_id_of(repository, run.id),
        repository=repository,
        channel=found[0],
        workflow=found[1],
        file=run.file,
        policy_sha256=current.sha256,
        state="running",
        created_at=run.created_at,
        request=BuildRequest(trigger="observed"),
        branch=run.head_branch or "",
        branch_sha=run.head_sha,
        commit=run.head_sha if run.event in PULL_EVENTS else None,
        fork=run.head_repository != repository,
        run_id=run.id,
    )


async def note_unclaimed(context: Context, repository: str, policy: Policy, run: Run) -> None:
    """Keep a run that no one channel takes, for the dashboard."""
    if (found := unclaimed(policy, run)) is None or is_dispatched(run, await context.app.login()):
        return
    if await context.db.notes.get(UNCLAIMED, repository, str(run.id)) != found:
        await context.db.notes.put(UNCLAIMED, repository, str(run.id), found)


async def unclaimed_runs(db: Database, repository: str) -> list[UnclaimedRun]:
    """Newest first, without those that a channel has taken since."""
    noted = await db.notes.all(UNCLAIMED, repository)
    rows = await db.runs.columns("run_id", repository=repository, run_id=[n.run_id for n in noted])
    taken = {row.run_id for row in rows}
    left = (each for each in noted if each.run_id not in taken)
    return sorted(left, key=lambda each: each.run_id, reverse=True)
