"""Approving a run's release, on a maintainer's `promote` from the command line or a comment."""

from dataclasses import dataclass
from functools import partial

from bot.builds import policies
from bot.builds.adopt import adopt
from bot.builds.model import Build
from bot.builds.reading import read_facts
from bot.builds.recovery.recover import as_observed, recover, recover_reruns
from bot.builds.recovery.titles import is_dispatched
from bot.errors import BadInput, Refused
from bot.gate.judge import judge
from bot.gate.verdict import Verdict
from bot.github import actions
from bot.releases.model import DISCARDABLE, Decision, Promotion
from bot.releases.onward.queueing import after_dry_run
from bot.releases.release import promotions_of
from bot.releases.trust import never_promoted
from bot.work.context import Context
from bot.work.keys import READ, ReleaseKey, RunKey
from bot.work.queue import Transaction, Wake


@dataclass(frozen=True)
class Approval:
    """The result of `promote`. If there are no promotions, the verdict says why."""

    verdict: Verdict
    promotions: list[Promotion]


async def promote(
    context: Context, repository: str, run_id: int, decision: Decision, *, dry_run: bool = False
) -> Approval:
    """Approve and queue a run's passing cells. Approval skips the trust check, never the gate."""
    run = await actions.get_run(await context.github(repository), run_id)
    if run is None:
        raise BadInput(f"{repository} has no run {run_id}.")
    if not dry_run and is_dispatched(run, await context.app.login()):
        await recover(context, repository, run)
        await adopt(context, repository, run)
    build = await context.db.runs.first(repository=repository, run_id=run_id)
    build = build or await as_observed(context, repository, run)
    if build is None:
        raise Refused(
            f"No channel dispatched run {run_id}, or observes {run.event} runs of {run.file}."
        )
    if not isinstance(build, Build):
        raise Refused("A follow-up is never promoted.")
    terms = await policies.frozen_terms(context.db, build)
    if reason := never_promoted(build, run, terms):
        raise Refused(reason)
    await recover_reruns(context, build, run)
    verdict = judge(terms, await read_facts(context, repository, run))
    build = build.replace(run=run, verdict=verdict)
    passing = promotions_of(context, build, terms)
    if dry_run:
        known = [await context.db.promotions.first(id=new.id) or new for new in passing]
        approved = (_approved(decision, promotion) for promotion in known)
        return Approval(verdict, [await after_dry_run(context, build, p) for p in approved])
    # A run that the server learns of may ship by itself, so a refusal tells it nothing.
    if not passing:
        return Approval(verdict, [])
    await recover(context, repository, run)
    await adopt(context, repository, run)

    def approve(tx: Transaction) -> list[Promotion]:
        records = context.db.promotions
        records.add_in(tx, *passing)
        return [records.change_in(tx, new.id, partial(_approved, decision)) for new in passing]

    wakes = [Wake(ReleaseKey(passing[0].store)), Wake(RunKey(repository, run_id), READ)]
    return Approval(verdict, await context.db.work.commit(approve, wakes))


def _approved(decision: Decision, promotion: Promotion) -> Promotion:
    if promotion.state not in DISCARDABLE:
        return promotion
    return promotion.replace(state="queued", details=(), approval=decision)
