"""Which build a run is: one that wheelgate dispatched, one that a channel observes, or none."""

from bot.builds import policies
from bot.builds.dispatch import attach_run
from bot.builds.model import Build, BuildRequest, RunRecord
from bot.builds.recovery.restore import restore_runs
from bot.builds.recovery.titles import is_dispatched, is_run_of
from bot.builds.start import build_id_of
from bot.gate.facts import PULL_EVENTS, Run
from bot.policy.model import Policy
from bot.work.context import Context


def observer(policy: Policy, run: Run) -> tuple[str, str] | None:
    """The channel that observes a run, and its name for the workflow."""
    for name, channel in policy.channels.items():
        for workflow in channel.workflows:
            if run.event in channel.observe and policy.workflows[workflow].file == run.file:
                return name, workflow
    return None


async def adopt(context: Context, repository: str, run: Run) -> RunRecord | None:
    """The stored record of a run. An unknown run is attached to its dispatch, restored or added."""
    builds = context.db.runs
    if known := await builds.first(repository=repository, run_id=run.id):
        return known
    observed, login = await as_observed(context, repository, run), await context.app.login()
    # If no id ties a run of ours now, the dispatch's answer will, or nothing.
    for build in await builds.find(repository=repository, state=("sending", "lost")):
        if is_run_of(build, run, login):
            return await attach_run(context, build, run.id)
    if observed or is_dispatched(run, login):
        await restore_runs(context, repository, [run])
    if observed:
        await builds.add(observed)
    return await builds.first(repository=repository, run_id=run.id)


async def as_observed(context: Context, repository: str, run: Run) -> Build | None:
    """The build that a run would be if a channel observes it. Nothing is stored."""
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
