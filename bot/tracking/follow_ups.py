"""Queueing follow-up workflow runs after a build or a promotion. They never block a release."""

from bot.builds import policies
from bot.builds.model import Build, Dispatch, FollowUpRun
from bot.builds.start import ids_of, queue_runs
from bot.github import git
from bot.releases import trust
from bot.releases.model import Released
from bot.tracking.follow_up_rules import DueFollowUp, due_follow_ups, due_for_promotion, inputs_of
from bot.work.context import Context
from bot.work.keys import FollowUpKey
from bot.work.queue import Messages, Transaction, Wake


def on_released(_context: Context, tx: Transaction, event: Released) -> None:
    if event.terms.channel.follow_ups and not event.old_news:
        tx.wake(Wake(FollowUpKey(event.build.repository, event.build.id), {"id": event.receipt.id}))


async def start_follow_ups(context: Context, key: FollowUpKey, messages: Messages) -> None:
    """Queue the follow-up runs due for a build's cells that are released or need no approval."""
    build = await context.db.builds.get(key.build_id)
    if messages:
        await _follow_promotions(context, build, [msg["id"] for msg in messages])
    await _follow_cells(context, build)


async def _follow_promotions(context: Context, build: Build, ids: list[str]) -> None:
    """Queue the follow-up runs of newly released promotions. Restored releases start none."""
    terms = await policies.frozen_terms(context.db, build)
    found = await context.db.promotions.find(id=ids, state="released", is_yanked=False)
    due = [d for p in found if p.receipt for d in due_for_promotion(build, terms, p.receipt)]
    if due:
        current = await policies.in_force(context, build.repository)
        assert current, "a release was made under a policy"
        await _queue(context, build, due, current.info.default_branch)


async def _follow_cells(context: Context, build: Build) -> None:
    repository = build.repository
    current = await policies.in_force(context, repository)
    run, verdict = build.run, build.verdict
    if not (current and run and verdict) or build.commit or build.fork or build.request.custom:
        return
    if build.is_stand_in:
        # Which follow-ups it has had cannot be told.
        return
    terms = await policies.frozen_terms(context.db, build)
    promotions = await context.db.promotions.find(
        build_id=build.id, state="released", is_yanked=False
    )
    shipped = {cell for promotion in promotions for cell in promotion.cells}
    branch = current.info.default_branch
    due: list[DueFollowUp] = []
    for cell in verdict.cells:
        released = cell.cell in shipped
        if released or not trust.needs_approval(
            build, run, terms, [cell], on_default_branch=run.head_branch == branch
        ):
            due += due_follow_ups(build, terms, cell, released=released)
    if not due:
        return
    github = await context.github(repository)
    if shipped or run.event == "schedule" or await git.is_on_branch(github, run.head_sha, branch):
        await _queue(context, build, due, branch)


async def _queue(context: Context, build: Build, dues: list[DueFollowUp], branch: str) -> None:
    head, runs = await git.branch_head(await context.github(build.repository), branch), []
    for due in dues:
        identity = (build.channel, build.workflow, *due.identity)
        own_id, *other_ids = await ids_of(context, build.repository, *identity)
        inputs, error = inputs_of(due, own_id)
        run = FollowUpRun(
            **build.place,
            id=own_id,
            other_ids=tuple(other_ids),
            file=due.rule.file,
            policy_sha256=build.policy_sha256,
            state="refused" if error else "queued",
            error=error,
            created_at=context.now(),
            follows=build.id,
            rule=due.rule.name,
            cells=due.cells,
            families=due.families,
            dispatch=Dispatch(inputs=inputs),
            branch=branch,
            branch_sha=head,
        )
        runs.append(run)
    await queue_runs(context, runs)
