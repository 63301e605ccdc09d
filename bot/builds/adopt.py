"""Which build a run is: one that wheelgate dispatched, one that a channel observes, or none."""

from collections.abc import Sequence

from bot.builds import policies
from bot.builds.checks import id_in_checks, read_checks
from bot.builds.dispatch import attach_run
from bot.builds.model import Build, BuildRequest, RunRecord
from bot.builds.recovery.restore import restore_runs
from bot.builds.recovery.titles import is_dispatched, is_run_of
from bot.builds.start import build_id_of
from bot.builds.streams import UnclaimedRun, observer, unclaimed
from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.facts import PULL_EVENTS, Run
from bot.github.checks import Check
from bot.policy.model import Policy
from bot.work.context import Context

UNCLAIMED = Kind("unclaimed-run", UnclaimedRun, keep_days=14)
"""By repository and run id."""


async def adopt(context: Context, repository: str, run: Run) -> RunRecord | None:
    """The stored record of a run. An unknown run is attached to its dispatch, restored or added."""
    builds = context.db.runs
    if known := await builds.first(repository=repository, run_id=run.id):
        if not known.is_stand_in or known.run:
            return known
        await restore_runs(context, repository, [run])
        return await builds.get(known.id)
    observed, login = await _new_observed(context, repository, run), await context.app.login()
    # If no id ties a run of ours now, the dispatch's answer will, or nothing.
    for build in await builds.find(repository=repository, state=("sending", "lost")):
        if is_run_of(build, run, login):
            return await attach_run(context, build, run.id)
    if observed or is_dispatched(run, login):
        checks = await restore_runs(context, repository, [run])
        if observed:
            await builds.add(_in_place_of_lost(observed, checks[run.id]))
    elif current := await policies.in_force(context, repository):
        await note_unclaimed(context, repository, current.policy, run)
    return await builds.first(repository=repository, run_id=run.id)


async def as_observed(context: Context, repository: str, run: Run) -> Build | None:
    """The build that a run would be if a channel observes it. Nothing is stored."""
    if (observed := await _new_observed(context, repository, run)) is None:
        return None
    checks = await read_checks(context, repository, run.head_sha)
    return _in_place_of_lost(observed, [check for check in checks if check.links_to(run.id)])


def _in_place_of_lost(observed: Build, checks: Sequence[Check]) -> Build:
    """If the run has a check, it had a record and a frozen policy, and the build is a stand-in."""
    lost = id_in_checks(checks)
    return observed.replace(id=lost, branch_sha=None) if lost else observed


async def _new_observed(context: Context, repository: str, run: Run) -> Build | None:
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
