"""The holds, discards and yanks that stop a promotion, in its own channel or any before it."""

from bot.builds.policies import InForce
from bot.index.ledger import read_yanks
from bot.releases import holds
from bot.releases.clearance import Stop
from bot.releases.model import Decision, Promotion
from bot.releases.reconcile.decisions import (
    DISCARDED,
    channel_store,
    discards_of,
    reconcile_decisions,
)
from bot.store.urls import open_store
from bot.work.context import Context


async def stopped(context: Context, current: InForce, promotion: Promotion) -> Stop | None:
    """Read every channel on a promotion's way, in its store and in the database."""
    if stop := await yanked_upstream(context, current, promotion):
        return stop
    repository = promotion.repository
    way = [promotion.channel, *current.policy.upstream(promotion.channel)]
    for name in way:
        if place := await channel_store(context, repository, name):
            await reconcile_decisions(context, place)
    for each in await discards_of(context.db, repository, way, promotion.channel):
        if promotion.run_id == each.run_id or promotion.build_id == each.build_id:
            return Stop("discarded", (DISCARDED,), discard=Decision.of(each))
    for name in way:
        if stop := await held(context, repository, name):
            return stop
    return None


async def held(context: Context, repository: str, channel: str) -> Stop | None:
    """Stop if the database has a hold. Details are public, so they name no actor or reason."""
    if await holds.hold_of(context.db, repository, channel):
        return Stop("held", (f"Channel {channel} is on hold.",))
    return None


async def yanked_upstream(context: Context, current: InForce, promotion: Promotion) -> Stop | None:
    for name in current.policy.upstream(promotion.channel):
        home = current.policy.channels[name].destination.home
        log = await context.blocking(read_yanks, open_store(home))
        for receipt_id in log.yanked_receipts():
            if promotion.id.startswith(f"{receipt_id}-") and (yank := log.standing(receipt_id)):
                return Stop("refused", (f"{yank.actor} yanked {receipt_id}: {yank.reason}",))
    return None
