"""Syncing holds and discards between the database and the release store."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.recovery.renames import is_own
from bot.db.database import Database
from bot.db.notes import Kind
from bot.index.decisions import (
    DecisionRecord,
    add_decisions,
    cipher_of,
    of_channel,
    sharing_records,
    standing_holds,
    write_stops,
)
from bot.releases.model import DISCARDABLE, WAITING, ChannelStore, Decision, Hold, Promotion
from bot.work.context import Context
from bot.work.keys import StagedKey, TrackingIssueKey
from bot.work.queue import Transaction, Wake

HOLDS = Kind("hold", Hold)
DISCARDS = Kind("discard", DecisionRecord)
"""The stored discards and cancels, by channel and run. Only a discard affects onward channels."""
DISCARDED = "A maintainer discarded it."


async def channel_store(context: Context, repository: str, channel: str) -> ChannelStore | None:
    """Return a channel's release store under the cached policy. None if it has no writable one."""
    current = await policies.in_force(context, repository)
    found = current.policy.channels.get(channel) if current else None
    if not (current and found and found.release and context.may_write(repository, found.release)):
        return None
    others = sharing_records(current.policy, channel)
    return ChannelStore(repository, channel, found.destination, others)


def record_of(
    place: ChannelStore, action: Literal["hold", "resume"], decision: Decision
) -> DecisionRecord:
    where = {"repository": place.repository, "channel": place.channel}
    return DecisionRecord(**where, action=action, **vars(decision))


def discard_record(
    action: str, repository: str, channel: str, run_id: int, build_id: str, decision: Decision
) -> DecisionRecord:
    where = {"repository": repository, "channel": channel, "run_id": run_id, "build_id": build_id}
    return DecisionRecord.model_validate(where | vars(decision) | {"action": action})


async def discards_of(
    db: Database, repository: str, earlier: Collection[str], channel: str | None = None
) -> list[DecisionRecord]:
    """Return the discards in the `earlier` channels, and the discards and cancels in `channel`."""
    return [
        record
        for record in await db.notes.all(DISCARDS, repository)
        if record.channel == channel or (record.channel in earlier and record.action == "discard")
    ]


async def note_discards(db: Database, records: Iterable[DecisionRecord]) -> None:
    def add(tx: Transaction) -> None:
        named = {f"{r.channel} {r.run_id} {r.action}": r for r in records}
        for name, record in sorted(named.items()):
            db.notes.add_in(tx, DISCARDS, record.repository, name, record)

    await db.work.commit(add)


async def reconcile_decisions(
    context: Context, place: ChannelStore, added: Sequence[DecisionRecord] = ()
) -> None:
    """Sync a channel's holds and discards between the database and the store's decision log.

    The database's decisions are written first, then `added`, and then the log is read back.
    """
    db, where = context.db, {"repository": place.repository, "channel": place.channel}
    hold = await db.notes.get(HOLDS, place.repository, place.channel)
    noted = await discards_of(db, place.repository, (), place.channel)
    mine = [record_of(place, "hold", decision) for decision in (hold.decisions if hold else ())]
    cipher = cipher_of(context.settings.private_key)
    log = await context.blocking(add_decisions, place.destination, [*mine, *noted, *added], cipher)
    names = {record.repository.lower() for record in log}
    own = {name for name in names if await is_own(context, place.repository, name)}
    log = of_channel(log, own, place.others)

    if Hold.from_all(_standing(place, log)) != hold:
        await db.work.commit(lambda tx: _take_holds(context, tx, place, log))
    if discards := [record.replace(**where) for record in log if record.run_id]:
        runs, builds = {d.run_id: d for d in discards}, {d.build_id: d for d in discards}
        if {(d.run_id, d.action) for d in discards} - {(d.run_id, d.action) for d in noted}:
            await note_discards(db, discards)
        # The same build in another run is one that a restored database has dispatched again.
        for promotion in await db.promotions.find(**where, state=(*WAITING, "unapproved")):
            if found := runs.get(promotion.run_id) or builds.get(promotion.build_id):
                await mark_discarded(context, promotion, Decision.of(found))


async def refresh_decisions(context: Context, repository: str, channel: str) -> ChannelStore | None:
    """Sync a channel's holds and discards with its release store, and return that if writable."""
    if place := await channel_store(context, repository, channel):
        await reconcile_decisions(context, place)
    return place


async def publish_stops(context: Context, place: ChannelStore) -> None:
    """Write the holds and discards that affect a channel to its store, for `wheelgate fetch`."""
    policy = (await policies.required(context, place.repository, afresh=False)).policy
    names = [place.repository, *await context.names.former(place.repository)]
    await context.blocking(write_stops, policy, place.channel, names)


def _standing(place: ChannelStore, log: Sequence[DecisionRecord]) -> list[Decision]:
    return [Decision.of(hold) for hold in standing_holds(log, place.channel)]


def _take_holds(
    context: Context, tx: Transaction, place: ChannelStore, log: Sequence[DecisionRecord]
) -> None:
    """Copy a channel's holds from the store's log to the database, keeping any not yet logged."""
    notes, key = context.db.notes, (HOLDS, place.repository, place.channel)
    known, now = [Decision.of(record) for record in log], notes.get_locked_in(tx, *key)
    unseen = [decision for decision in (now.decisions if now else ()) if decision not in known]
    if hold := Hold.from_all([*_standing(place, log), *unseen]):
        notes.put_in(tx, *key, hold)
    elif now:  # With no row there was no lock, and a hold may have been added since.
        notes.delete_in(tx, *key)
    tx.wake(Wake(TrackingIssueKey(place.repository, place.channel)))


async def mark_discarded(context: Context, promotion: Promotion, decision: Decision) -> Promotion:
    """Mark a promotion as discarded in the database, unless its publishing has begun."""

    def discarded(now: Promotion) -> Promotion:
        if now.state not in DISCARDABLE:
            return now
        return now.replace(state="discarded", details=(DISCARDED,), discarded=decision)

    build = await context.db.builds.get(promotion.build_id)
    wakes = [*announcements(build), Wake(StagedKey(build.repository, build.id))]
    return await context.db.promotions.change(promotion.id, discarded, *wakes)
