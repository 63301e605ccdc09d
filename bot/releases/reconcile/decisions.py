"""Carrying holds and discards between the database and the release store."""

from collections.abc import Iterable, Sequence
from typing import Literal

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.recovery.renames import is_own
from bot.db.notes import Kind
from bot.index.decisions import DecisionRecord, add_decisions, standing_holds
from bot.releases.model import DISCARDABLE, WAITING, ChannelStore, Decision, Hold, Promotion
from bot.work.context import Context
from bot.work.keys import TrackingIssueKey
from bot.work.queue import Transaction, Wake

HOLDS = Kind("hold", Hold)


async def channel_store(context: Context, repository: str, channel: str) -> ChannelStore | None:
    """A channel's release store by the stored policy. None if it has none that may be written."""
    current = await policies.in_force(context, repository)
    found = current.policy.channels.get(channel) if current else None
    if not (current and found and found.release and context.may_write(repository, found.release)):
        return None
    others = frozenset(current.policy.channels) - {channel}
    return ChannelStore(repository, channel, found.destination, others)


def record_of(
    place: ChannelStore, action: Literal["hold", "resume", "discard"], decision: Decision
) -> DecisionRecord:
    where = {"repository": place.repository, "channel": place.channel}
    return DecisionRecord(**where, action=action, **vars(decision))


async def reconcile_decisions(
    context: Context, place: ChannelStore, added: Sequence[DecisionRecord] = ()
) -> None:
    """Give the store the database's decisions, and then `added`. Take from it what it knows."""
    db, where = context.db, {"repository": place.repository, "channel": place.channel}
    hold = await db.notes.get(HOLDS, place.repository, place.channel)
    mine = [record_of(place, "hold", each) for each in (hold.decisions if hold else ())]
    mine += _discards(place, await db.promotions.find(**where, state="discarded"))
    log = await context.blocking(add_decisions, place.destination, [*mine, *added])
    log = [each for each in log if each.channel not in place.others]
    names = {each.repository for each in log}
    own = {name for name in names if await is_own(context, place.repository, name)}
    log = [each for each in log if each.repository in own]

    if Hold.from_all(_standing(place, log)) != hold:
        await db.work.commit(lambda tx: _take_holds(context, tx, place, log))
    if discards := [each for each in log if each.action == "discard"]:
        runs, builds = {d.run_id: d for d in discards}, {d.build_id: d for d in discards}
        # The same build in another run is one that a restored database has dispatched again.
        for each in await db.promotions.find(**where, state=(*WAITING, "unapproved")):
            if found := runs.get(each.run_id) or builds.get(each.build_id):
                await mark_discarded(context, each, Decision.of(found))


def _standing(place: ChannelStore, log: Sequence[DecisionRecord]) -> list[Decision]:
    return [Decision.of(each) for each in standing_holds(log, place.channel)]


def _discards(place: ChannelStore, promotions: Iterable[Promotion]) -> list[DecisionRecord]:
    return [
        record_of(place, "discard", p.discarded).replace(run_id=p.run_id, build_id=p.build_id)
        for p in promotions
        if p.discarded
    ]


def _take_holds(
    context: Context, tx: Transaction, place: ChannelStore, log: Sequence[DecisionRecord]
) -> None:
    """A hold that the log has not seen stands, whatever the log says."""
    notes, key = context.db.notes, (HOLDS, place.repository, place.channel)
    known, now = [Decision.of(each) for each in log], notes.get_locked_in(tx, *key)
    unseen = [each for each in (now.decisions if now else ()) if each not in known]
    if hold := Hold.from_all([*_standing(place, log), *unseen]):
        notes.put_in(tx, *key, hold)
    else:
        notes.delete_in(tx, *key)
    tx.wake(Wake(TrackingIssueKey(place.repository, place.channel)))


async def mark_discarded(context: Context, promotion: Promotion, decision: Decision) -> Promotion:
    """End a promotion in the database, unless its publishing has begun."""

    def discarded(now: Promotion) -> Promotion:
        if now.state not in DISCARDABLE:
            return now
        details = (f"Discarded by {decision.actor}: {decision.reason}",)
        return now.replace(state="discarded", details=details, discarded=decision)

    build = await context.db.builds.get(promotion.build_id)
    return await context.db.promotions.change(promotion.id, discarded, *announcements(build))
