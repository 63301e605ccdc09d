"""What a maintainer does to releases, from the command line or a comment."""

from dataclasses import dataclass

from bot.builds import policies
from bot.builds.adopt import adopt, as_observed
from bot.builds.reading import read_facts
from bot.errors import BadInput, Refused
from bot.gate.judge import judge
from bot.gate.verdict import Verdict
from bot.github import actions
from bot.releases.clearance import Stop
from bot.releases.model import Decision, Promotion
from bot.releases.release import attempt, promotions_of
from bot.releases.trust import never_promoted
from bot.work.context import Context
from bot.work.keys import (
    READ,
    ReleaseKey,
    RunKey,
)
from bot.work.queue import Wake


@dataclass(frozen=True)
class Approval:
    """The answer to `promote`. Without promotions, the verdict says why."""

    verdict: Verdict
    promotions: list[Promotion]


async def promote(
    context: Context, repository: str, run_id: int, decision: Decision, *, dry_run: bool = False
) -> Approval:
    """Approve and queue what passes now. It stands in for trust in a run, never for the gate."""
    run = await actions.get_run(await context.github(repository), run_id)
    if run is None:
        raise BadInput(f"{repository} has no run {run_id}.")
    build = await context.db.builds.first(repository=repository, run_id=run_id)
    build = build or await as_observed(context, repository, run)
    if build is None:
        raise Refused(
            f"No channel dispatched run {run_id}, or observes {run.event} runs of {run.file}."
        )
    terms = await policies.frozen_terms(context.db, build)
    if reason := never_promoted(build, run, terms):
        raise Refused(reason)
    verdict = judge(terms, await read_facts(context, repository, run))
    build = build.replace(run=run, verdict=verdict)
    passing = promotions_of(context, build, terms)
    # A run that the server learns of may ship by itself. A dry run or a refusal tells it nothing.
    if passing and not dry_run:
        await adopt(context, repository, run)
    promotions = []
    for new in passing:
        known = await context.db.promotions.first(id=new.id)
        promotion = _approved(known or new, decision)
        if dry_run and promotion.state != "released":
            stop = await attempt(context, build, promotion, dry_run=True)
            assert isinstance(stop, Stop)
            promotion = promotion.replace(state=stop.state, details=stop.details)
        elif not dry_run:
            await context.db.promotions.add(promotion)
            promotion = await context.db.promotions.change(new.id, lambda p: _approved(p, decision))
            await context.wake(Wake(ReleaseKey(promotion.store)))
        promotions.append(promotion)
    if passing and not dry_run:
        await context.wake(Wake(RunKey(repository, run_id), READ))
    return Approval(verdict, promotions)


def _approved(promotion: Promotion, decision: Decision) -> Promotion:
    if promotion.state == "released":
        return promotion
    return promotion.replace(state="queued", details=(), approval=decision)
