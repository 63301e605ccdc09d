"""Queueing follow-up workflow runs after a build or a promotion. They never block a release."""

from bot.builds import policies
from bot.builds.model import Build, Dispatch, FollowUpRun
from bot.builds.start import ids_of, queue_runs
from bot.gate.terms import Terms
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
    """Queue a build's follow-up runs: for new releases, and for cells that need no approval."""
    build = await context.db.builds.get(key.build_id)
    if (current := await policies.in_force(context, build.repository)) is None:
        return
    terms, branch = await policies.frozen_terms(context.db, build), current.info.default_branch
    # Only new releases send a message, so restored ones start no follow-up of a promotion.
    if ids := [message["id"] for message in messages]:
        found = await context.db.promotions.find(id=ids, state="released", is_yanked=False)
        receipts = filter(None, (promotion.receipt for promotion in found))
        dues = [due for receipt in receipts for due in due_for_promotion(build, terms, receipt)]
        if dues:
            await _queue(context, build, dues, branch)
    await _follow_cells(context, build, terms, branch)


async def _follow_cells(context: Context, build: Build, terms: Terms, branch: str) -> None:
    run, verdict = build.run, build.verdict
    if not (run and verdict) or build.commit or build.fork or build.request.custom:
        return
    if build.is_stand_in:
        return  # The lost build may have had its follow-ups already.
    promotions = await context.db.promotions.find(
        build_id=build.id, state="released", is_yanked=False
    )
    shipped = {cell for promotion in promotions for cell in promotion.cells}
    due: list[DueFollowUp] = []
    for cell in verdict.cells:
        released = cell.cell in shipped
        if released or not trust.needs_approval(
            build, run, terms, [cell], on_default_branch=run.head_branch == branch
        ):
            due += due_follow_ups(build, terms, cell, released=released)
    if not due:
        return
    github = await context.github(build.repository)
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
