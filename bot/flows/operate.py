"""What a maintainer does to releases, from the command line or a comment."""

from dataclasses import dataclass
from functools import partial

from bot.db.work import Wake
from bot.errors import BadInput, Refused
from bot.flows import holds, keys, policies
from bot.flows.adopt import adopt, as_observed
from bot.flows.announce import announcements
from bot.flows.clearance import Stop
from bot.flows.context import Context
from bot.flows.reading import read_facts
from bot.flows.release import attempt, promotions_of
from bot.gate.judge import judge
from bot.gate.runs import Decision, Promotion
from bot.gate.trust import never_promoted
from bot.gate.verdict import Verdict
from bot.github import actions
from bot.store import records
from bot.wheels.layout import Destination


@dataclass(frozen=True)
class Asked:
    """The answer to `promote`. Without promotions, the verdict says why."""

    verdict: Verdict
    promotions: list[Promotion]


async def promote(
    context: Context, repository: str, run_id: int, decision: Decision, *, dry_run: bool = False
) -> Asked:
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
            await context.wake(Wake(keys.release(promotion.store)))
        promotions.append(promotion)
    if passing and not dry_run:
        await context.wake(Wake(keys.run(repository, run_id), keys.READ))
    return Asked(verdict, promotions)


def _approved(promotion: Promotion, decision: Decision) -> Promotion:
    if promotion.state == "released":
        return promotion
    return promotion.replace(state="queued", details=(), approval=decision)


async def released(context: Context, repository: str, name: str) -> Promotion:
    """A promotion that pip can see, by its receipt's id or by a run that has only one."""
    find = partial(context.db.promotions.find, repository=repository)
    named = await find(id=name)
    if not named and name.isascii() and name.isdigit() and len(name) < 19:
        build = await context.db.builds.first(repository=repository, run_id=int(name))
        named = await find(build_id=build.id) if build else []
    found = [each for each in named if each.receipt or await _has_begun(context, each)]
    if not found:
        raise BadInput(
            f"{repository} has no receipt {name[:60]!r}. `wheelgate why WHEEL` names one."
        )
    if len(found) > 1:
        raise BadInput(f"Run {name} has several receipts: {', '.join(each.id for each in found)}.")
    return found[0]


async def _destination(context: Context, promotion: Promotion) -> Destination:
    """The channel's, under the policy that the promotion shipped or would ship under."""
    if promotion.receipt:
        policy = await policies.stored(context.db, promotion.receipt.current_policy_sha256)
        return policy.channels[promotion.channel].destination
    build = await context.db.builds.get(promotion.build_id)
    return (await policies.frozen_terms(context.db, build)).channel.destination


async def _has_begun(context: Context, promotion: Promotion) -> bool:
    """Whether a promotion without a receipt stopped among its pages."""
    where = await _destination(context, promotion)
    return await context.blocking(records.receipt_of, where, promotion.id, draft=True) is not None


async def set_yanked(
    context: Context, promotion: Promotion, decision: Decision, *, yanked: bool
) -> Promotion:
    """A yank holds the channel first, so that nothing ships over it. An unyank leaves the hold."""
    repository = promotion.repository
    if context.in_shadow(repository):
        raise Refused(f"{repository} is in shadow mode, so nothing is written to its stores.")
    if not context.config.repositories[repository].allows(promotion.store):
        raise Refused(f"{promotion.store} is no longer among the server config's `stores`.")
    build = await context.db.builds.get(promotion.build_id)
    if yanked:
        why = decision.replace(reason=f"Yanked {promotion.id}: {decision.reason}")
        await holds.hold(context.db, repository, promotion.channel, why)
    await context.blocking(
        records.set_yanked,
        await _destination(context, promotion),
        promotion.id,
        yanked,
        actor=decision.actor,
        reason=decision.reason,
        at=decision.at,
    )
    promotion = await context.db.promotions.set(promotion.id, yanked=decision if yanked else None)
    await context.wake(*announcements(build))
    return promotion
