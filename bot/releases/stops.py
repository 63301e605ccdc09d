"""Finding the holds, discards and yanks that stop a promotion, in its channel or upstream."""

from bot.builds import policies
from bot.builds.model import FollowUpRun
from bot.builds.policies import InForce
from bot.errors import Unavailable
from bot.index.ledger import read_yanks
from bot.policy.model import Policy
from bot.releases import holds
from bot.releases.clearance import Stop, refused
from bot.releases.model import Decision, Promotion
from bot.releases.reconcile.decisions import DISCARDED, discards_of, refresh_decisions
from bot.store.urls import open_store
from bot.wheels.layout import home_of
from bot.work.context import Context


async def stopped(context: Context, current: InForce, promotion: Promotion) -> Stop | None:
    """Return a Stop if a yank, discard or hold blocks a promotion, in its channel or upstream."""
    if stop := await context.blocking(yanked_here_or_upstream, current.policy, promotion):
        return stop
    repository = promotion.repository
    way = [promotion.channel, *current.policy.upstream(promotion.channel)]
    for name in way:
        await refresh_decisions(context, repository, name)
    # A cancel ends only what has yet to ship.
    cancelled_in = None if promotion.state == "released" else promotion.channel
    for discard in await discards_of(context.db, repository, way, cancelled_in):
        if promotion.run_id == discard.run_id or promotion.build_id == discard.build_id:
            return Stop("discarded", (DISCARDED,), discard=Decision.of(discard))
    for name in way:
        if stop := await held(context, repository, name):
            return stop
    return None


async def why_not_follow(context: Context, run: FollowUpRun) -> str | None:
    """Return why a release's follow-up run must be dropped: the release was yanked or discarded.

    Raises Unavailable during a hold, so that the follow-up waits. A follow-up may upload the
    release to an index from which nothing can be taken back.
    """
    rules = (await policies.frozen_terms(context.db, run)).channel.follow_ups
    if any(rule.name == run.rule and (rule.per, rule.after) == ("cell", "build") for rule in rules):
        return None
    found = await context.db.promotions.find(build_id=run.follows, state="released")
    found = [promotion for promotion in found if set(promotion.cells) & set(run.cells)]
    # A cell that was rebuilt has several releases. The newest counts, unless an input names one.
    named = [p for p in found if p.id in " ".join(run.dispatch.inputs.values())]
    current = await policies.required(context, run.repository, afresh=False)
    for promotion in (named or found)[:1]:
        if stop := await stopped(context, current, promotion):
            if stop.state == "held":
                raise Unavailable(stop.details[0])
            return f"Its release goes no further. {stop.details[0]}"
    return None


async def held(context: Context, repository: str, channel: str) -> Stop | None:
    """Return a Stop if the channel is on hold. It is public, so it omits the actor and reason."""
    if await holds.hold_of(context.db, repository, channel):
        return Stop("held", (f"Channel {channel} is on hold.",))
    return None


def yanked_here_or_upstream(policy: Policy, promotion: Promotion) -> Stop | None:
    """Return a Stop if an upstream source of a promotion is yanked, or its own release is."""
    homes = [policy.channels[name].destination.home for name in policy.upstream(promotion.channel)]
    if promotion.state == "released":
        homes.append(home_of(promotion.store))
    for log in (read_yanks(open_store(home)) for home in homes):
        for receipt_id in log.yanked_receipts():
            is_its = f"{promotion.id}-".startswith(f"{receipt_id}-")
            if is_its and (yank := log.standing(receipt_id)):
                return refused(f"{yank.actor} yanked {receipt_id}: {yank.reason}")
    return None
