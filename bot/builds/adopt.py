"""Matching a workflow run to its build: one that wheelgate dispatched, or one that it observes."""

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
"""The runs that match no single channel, stored by repository and run id."""


async def adopt(context: Context, repository: str, run: Run) -> RunRecord | None:
    """Return a run's database row. A new run is attached to its dispatch, or stored as observed.

    Call `recover` first, or a run whose database row was lost is mistaken for a new run.
    """
    runs = context.db.runs
    if known := await runs.first(repository=repository, run_id=run.id):
        return known
    # A dispatched run with no build id in its title is attached only by GitHub's response.
    if build := await awaiting_dispatch(context, repository, run):
        return await attach_run(context, build, run.id)
    if observed := await new_observed(context, repository, run):
        await runs.add(observed)
    elif current := await policies.in_force(context, repository):
        await note_unclaimed(context, repository, current.policy, run)
    return await runs.first(repository=repository, run_id=run.id)


async def awaiting_dispatch(context: Context, repository: str, run: Run) -> RunRecord | None:
    """Find the dispatch that started a run, among those that have no run id yet."""
    sent = await context.db.runs.find(repository=repository, state=("sending", "lost"))
    login = await context.app.login()
    return next((record for record in sent if is_run_of(record, run, login)), None)


async def new_observed(context: Context, repository: str, run: Run) -> Build | None:
    """Return an unsaved build for a run that the App did not start, if a channel observes it."""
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
    """Record for the dashboard a run whose title matches no channel, or several."""
    if (found := unclaimed(policy, run)) is None or is_dispatched(run, await context.app.login()):
        return
    if await context.db.notes.get(UNCLAIMED, repository, str(run.id)) != found:
        await context.db.notes.put(UNCLAIMED, repository, str(run.id), found)


async def unclaimed_runs(db: Database, repository: str) -> list[UnclaimedRun]:
    """List the runs whose title matched no channel or several, and that still have no build."""
    noted = await db.notes.all(UNCLAIMED, repository)
    ids = [run.run_id for run in noted]
    rows = await db.runs.columns("run_id", repository=repository, run_id=ids)
    taken = {row.run_id for row in rows}
    left = (run for run in noted if run.run_id not in taken)
    return sorted(left, key=lambda run: run.run_id, reverse=True)
