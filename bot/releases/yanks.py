"""Yanking a release, and undoing that."""

from functools import partial

from bot.builds import policies
from bot.builds.announce import announcements
from bot.errors import BadInput, Refused
from bot.index import records
from bot.releases import holds
from bot.releases.model import Decision, Promotion
from bot.wheels.layout import Destination
from bot.work.context import Context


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
    """The release store of a promotion, by the policy that it shipped or would ship under."""
    if promotion.receipt:
        policy = await policies.stored(context.db, promotion.receipt.current_policy_sha256)
        return policy.channels[promotion.channel].destination
    build = await context.db.builds.get(promotion.build_id)
    return (await policies.frozen_terms(context.db, build)).channel.destination


async def _has_begun(context: Context, promotion: Promotion) -> bool:
    """True if publishing was interrupted after it began to write index pages."""
    where = await _destination(context, promotion)
    return await context.blocking(records.receipt_of, where, promotion.id, draft=True) is not None


async def set_yanked(
    context: Context, promotion: Promotion, decision: Decision, *, yanked: bool
) -> Promotion:
    """Yank or unyank. A yank first holds the channel, so nothing ships. An unyank keeps that."""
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
    mark = decision if yanked else None
    return await context.db.promotions.set(promotion.id, *announcements(build), yanked=mark)
