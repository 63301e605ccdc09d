"""Copying a store's receipts, drafts and yanks into the database."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.dispatch import attach_run
from bot.builds.model import Build, BuildRequest, Carrier, StandIn
from bot.builds.policies import InForce
from bot.builds.recovery.renames import is_own
from bot.builds.start import build_id_of
from bot.db.database import Database
from bot.db.notes import Kind
from bot.index import catalog
from bot.index.ledger import Publication, list_promotions, read_yanks
from bot.index.records import read_publications
from bot.index.yanks import set_yanked
from bot.logs import log
from bot.model import Model
from bot.policy.cell import Cell
from bot.releases.model import BEGUN, ChannelStore, Decision, Promotion, Released
from bot.releases.renames import present_channel
from bot.store.urls import open_store
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog, YankRecord
from bot.work.context import Context
from bot.work.queue import Transaction

BATCH = 100

Subscriber = Callable[[Context, Transaction, Released], None]
"""A callback that runs inside the transaction that records a release.

It may write rows and queue work. Slow work belongs under a work-queue key of its own.
"""


class Copied(Model):
    """A marker that all receipts in a channel's store have been copied to the database."""

    others: frozenset[str] = frozenset()
    """Channels that have shared this channel's store. These names are never its former names."""


COPIED = Kind("receipts-copied", Copied)


async def has_copied(db: Database, place: ChannelStore) -> bool:
    """Whether the first copy of a channel's receipts into this database is complete."""
    return await db.notes.get(COPIED, place.repository, _key(place)) is not None


def _key(place: ChannelStore) -> str:
    return f"{place.channel} {place.store}"


async def reconcile_promotions(
    context: Context, place: ChannelStore, subscribers: Sequence[Subscriber], *, full: bool
) -> None:
    """Copy a store's new receipts, draft receipts and yanks into the database.

    All receipts are listed only if `full` is set, or if the database is behind the store.
    """
    db, store = context.db, open_store(place.destination.home)
    yanks, key = await context.blocking(read_yanks, store), _key(place)
    copied = await db.notes.get(COPIED, place.repository, key)
    place = replace(place, others=place.others.union(copied.others if copied else ()))
    if full or copied != Copied(others=place.others) or await _lacks_latest(context, place):
        if ids := await context.blocking(list_promotions, store):
            await context.blocking(catalog.complete, store)
        named = {"store": place.store, "channel": [place.channel, *place.others]}
        known = await db.promotions.columns("id", **named, state=BEGUN) if copied else ()
        new = sorted(ids.keys() - {row.id for row in known})
        for start in range(0, len(new), BATCH):
            await _copy(context, place, new[start : start + BATCH], yanks, subscribers)
        await db.notes.put(COPIED, place.repository, key, Copied(others=place.others))
    await _reconcile_yanks(context, place, yanks)


async def _lacks_latest(context: Context, place: ChannelStore) -> bool:
    head = await context.blocking(catalog.read_head, open_store(place.destination.home))
    for name, channels in head.latest.items():
        latest = channels.get(place.channel)
        unknown = latest and not await context.db.promotions.count(id=latest, state=BEGUN)
        if unknown and await is_own(context, place.repository, name):
            return True
    return False


async def _copy(
    context: Context,
    place: ChannelStore,
    ids: Collection[str],
    yanks: YankLog,
    subscribers: Sequence[Subscriber],
) -> None:
    store = open_store(place.destination.home)
    found = await context.blocking(read_publications, store, place.destination, ids)
    found = [begun for begun in found if await _belongs(context, begun, place)]
    # An older version of wheelgate, which keeps no catalog, may have written them.
    await context.blocking(catalog.add, store, catalog.entries_of(begun.receipt for begun in found))
    names = {begun.receipt.repository for begun in found}
    own = {name for name in names if await is_own(context, place.repository, name)}
    for begun in found:
        if begun.receipt.repository in own:
            await _record(context, place, begun, yanks, subscribers)


async def _belongs(context: Context, publication: Publication, place: ChannelStore) -> bool:
    receipt = publication.receipt
    if receipt.channel == place.channel:
        return True
    policy = (await policies.required(context, place.repository, afresh=False)).policy
    if receipt.channel in place.others:
        name = receipt.channel if receipt.channel in policy.channels else None
    else:
        then = receipt.channel, receipt.current_policy_sha256
        name = await present_channel(context.db, policy, place.store, *then)
    # What has begun must be brought to an end, whichever channel does it.
    return name == place.channel or not (name or publication.finished)


async def _record(
    context: Context,
    place: ChannelStore,
    publication: Publication,
    yanks: YankLog,
    subscribers: Sequence[Subscriber],
) -> None:
    records, receipt = context.db.promotions, publication.receipt
    known = await records.first(id=receipt.id)
    build = await (
        context.db.builds.get(known.build_id) if known else _build_of(context, place, receipt)
    )
    terms = await policies.frozen_terms(context.db, build)
    present = build.replace(channel=place.channel)
    new = Promotion(
        id=receipt.id,
        repository=place.repository,
        channel=place.channel,
        build_id=build.id,
        run_id=receipt.run_id,
        store=place.store,
        cells=tuple(map(Cell.of, receipt.cells)),
        state="publishing",
        created_at=receipt.promoted_at,
        source_id=receipt.origins[-1].receipt_id if receipt.origins else None,
    )

    def as_stored(now: Promotion) -> Promotion:
        now = now.replace(channel=place.channel)
        if yank := yanks.standing(now.id):
            now = now.replace(yanked=now.yanked or Decision.of(yank))
        if publication.finished:
            return now.as_released(receipt)
        return now if now.state in BEGUN else now.replace(state="publishing", details=())

    def write(tx: Transaction) -> Promotion:
        records.add_in(tx, new)
        after = records.change_in(tx, new.id, as_stored)
        old_news = known is None or known.state == "released"
        if publication.finished:
            event = Released(present, terms, receipt, place.destination, old_news)
            for subscriber in subscribers:
                subscriber(context, tx, event)
        if build.run and not (known and known.state == after.state):
            tx.wake(*announcements(build))
        return after

    after = await context.db.work.commit(write)
    if not (known and known.state == after.state):
        log.info("promotion found in the store", id=after.id, state=after.state)


async def _build_of(context: Context, place: ChannelStore, receipt: Receipt) -> Build:
    """Return the build of a receipt found in the store, creating a placeholder if it was lost."""
    builds = context.db.builds
    current = await policies.required(context, place.repository, afresh=False)
    names = [place.repository, *await context.names.former(place.repository)]
    stand_in = _stand_in(current, place.channel, receipt, names)
    if current.policy.channels[place.channel].takes_from:
        kept = stand_in.model_dump(exclude={"id", "run_id", "cells", "request", "stand_in"})
        cells = tuple(map(Cell.of, receipt.cells))
        carrier = Carrier(id=build_id_of(receipt.id), cells=cells, **kept)
        await builds.add(carrier)
        return await builds.get(carrier.id)
    await builds.add(stand_in)
    if found := await builds.first(repository=place.repository, run_id=receipt.run_id):
        return found
    await attach_run(context, await builds.get(stand_in.id), receipt.run_id)
    return await builds.get(stand_in.id)


def _stand_in(current: InForce, channel: str, receipt: Receipt, names: Sequence[str]) -> StandIn:
    """Create a placeholder for a receipt's lost build, as an observed run if it has no build id."""
    cells = tuple(map(Cell.of, receipt.cells))
    workflows = {n: current.policy.workflows[n] for n in current.policy.building(channel).workflows}

    def likeness(name: str) -> tuple[bool, bool]:
        workflow = workflows[name]
        return workflow.file == receipt.workflow, cells[0].platform in workflow.platforms

    observed = [build_id_of(name, receipt.run_id) for name in names]
    name, build_id = max(workflows, key=likeness), receipt.build_id or observed[0]
    return StandIn(
        id=build_id,
        repository=current.repository,
        channel=channel,
        workflow=name,
        file=workflows[name].file,
        policy_sha256=current.sha256,
        state="finished",
        created_at=receipt.promoted_at,
        request=BuildRequest(trigger="observed" if build_id in observed else "recovered"),
        cells=() if workflows[name].fan_out and build_id in observed else cells,
        run_id=receipt.run_id,
    )


async def _reconcile_yanks(context: Context, place: ChannelStore, yanks: YankLog) -> None:
    """Copy yanks and unyanks from the store, and write back a yank that the store has lost."""
    records, where = context.db.promotions, {"store": place.store, "channel": place.channel}
    yanked = await records.columns("id", **where, repository=place.repository, is_yanked=True)
    differing = sorted(yanks.yanked_receipts() ^ {row.id for row in yanked})
    if not differing:
        return
    for promotion in await records.find(**where, repository=place.repository, id=differing):
        if standing := yanks.standing(promotion.id):
            await copy_yank(context, promotion, Decision.of(standing))
        elif promotion.yanked and _is_undone(promotion.yanked, yanks.of(promotion.id)):
            await copy_yank(context, promotion, None)
        elif promotion.yanked:
            await _yank_again(context, place, promotion, promotion.yanked)


def _is_undone(yank: Decision, records: Sequence[YankRecord]) -> bool:
    """Whether a yank that the store no longer has in force was undone there, rather than lost."""
    return any(Decision.of(record) == yank or record.at > yank.at for record in records)


async def _yank_again(
    context: Context, place: ChannelStore, promotion: Promotion, yank: Decision
) -> None:
    store = open_store(place.destination.home)
    if await context.blocking(read_publications, store, place.destination, [promotion.id]):
        await context.blocking(set_yanked, place.destination, promotion.id, True, **vars(yank))
        log.warning("yank written to the store again", id=promotion.id)


async def copy_yank(context: Context, promotion: Promotion, yank: Decision | None) -> None:
    """Record a yank in the database. None is an unyank, which resumes an unfinished promotion."""

    def marked(now: Promotion) -> Promotion:
        if yank is None and now.state == "yanked":
            now = now.replace(state="publishing", details=())
        return now.replace(yanked=yank)

    build = await context.db.builds.get(promotion.build_id)
    await context.db.promotions.change(promotion.id, marked, *announcements(build))
