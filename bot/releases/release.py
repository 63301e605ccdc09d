"""Queueing promotions and working through them, one at a time for each release store."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from structlog.contextvars import bound_contextvars

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.model import Build
from bot.builds.start import queue_runs
from bot.errors import Refused
from bot.gate.facts import Run
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.index.fence import Fence, Stale
from bot.index.needs import PagesRead
from bot.index.records import publication_of
from bot.logs import log
from bot.releases import preparing
from bot.releases.clearance import Stop
from bot.releases.model import OPEN, ChannelStore, Promotion, Released
from bot.releases.onward.queueing import reconcile_onward
from bot.releases.onward.suite import tested_by
from bot.releases.publishing import attempt, expired, finish
from bot.releases.receipts import is_released, promotion_id
from bot.releases.reconcile.decisions import channel_store, publish_stops, reconcile_decisions
from bot.releases.reconcile.pages import reconcile_pages
from bot.releases.reconcile.promotions import Subscriber, reconcile_promotions
from bot.releases.renames import rename_waiting
from bot.releases.trust import never_promoted
from bot.releases.waiting import still_waits
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import READ, ReleaseKey, RunKey
from bot.work.queue import Messages, Transaction, Wake

WAIT_SECONDS = 120
"""How often a waiting promotion checks whether its dependency has been published."""
STALE_SECONDS = 1
EXPIRY_SECONDS = 3600
"""How often a promotion that awaits approval is checked for expiry."""


def promotions_of(
    context: Context, build: Build, terms: Terms, shipped: Sequence[Receipt] = ()
) -> list[Promotion]:
    """Create a promotion for each group of cells that may ship and is not already in `shipped`."""
    run, store = build.run, terms.channel.release
    if not (run and store and build.verdict) or never_promoted(build, run, terms):
        return []
    return [
        Promotion(
            id=promotion_id(run.id, cells),
            repository=build.repository,
            channel=build.channel,
            build_id=build.id,
            run_id=run.id,
            store=store,
            cells=tuple(cell.cell for cell in cells),
            state="queued",
            created_at=context.now(),
        )
        for cells in build.verdict.shipments
        if not is_released(cells, shipped)
    ]


async def standing_verdict(context: Context, build: Build, run: Run, fresh: Verdict) -> Verdict:
    """Choose the verdict to store for a run: the `fresh` one, with one exception.

    A run that passed and was then released or discarded keeps its stored verdict until it is
    re-run. A stricter version of the gate might block it, but nothing is left to stop.
    """
    stored, records = build.verdict, context.db.promotions
    if not (stored and stored.state == "passed" != fresh.state and build.run and run.finished):
        return fresh
    if (build.run.attempt, build.run.updated_at) != (run.attempt, run.updated_at):
        return fresh
    own = tested_by(context.db, build) if build.released else records.find(build_id=build.id)
    found = await own
    return stored if found and all(p.state in ("released", "discarded") for p in found) else fresh


def offer(context: Context, tx: Transaction, build: Build, terms: Terms) -> None:
    """Queue promotions for a build's passing cells, and withdraw any that no longer pass."""
    records = context.db.promotions
    if build.released and terms.channel.release:
        tx.wake(Wake(ReleaseKey(terms.channel.release)))
    tx.wake(*preparing.wakes(context, build, terms))
    found = records.find_in(tx.db, build_id=build.id)
    shipped = [promotion.receipt for promotion in found if promotion.receipt]
    passing = {new.id: new for new in promotions_of(context, build, terms, shipped)}

    def reconcile(now: Promotion) -> Promotion:
        if now.id in passing and now.state == "withdrawn":
            return now.replace(state="queued", details=())
        if now.id not in passing and now.state in ("held", "waiting", "paused", "unapproved"):
            return now.replace(state="withdrawn", details=("The run no longer passes.",))
        return now

    for known in found:
        after = known if reconcile(known) is known else records.change_in(tx, known.id, reconcile)
        if passing.pop(known.id, None) and after.state == "queued":
            tx.wake(Wake(ReleaseKey(after.store)))
    tx.wake(*(Wake(ReleaseKey(new.store)) for new in records.add_in(tx, *passing.values())))


async def release(
    context: Context,
    key: ReleaseKey,
    messages: Messages,
    subscribers: Sequence[Subscriber],
    take_over: Callable[[Context, ChannelStore], Awaitable[None]],
) -> float | None:
    """Sync the database with a release store, then advance each of the store's open promotions.

    One promotion's failure does not stop the others. `take_over` is called first, to finish any
    write that an earlier worker left recorded in the store's write fence.
    """
    store, records, failures = key.store, context.db.promotions, list[Exception]()
    active: dict[str, Any] = {"store": store, "state": (*OPEN, "unapproved")}
    swept = {(message["repository"], message["channel"]) for message in messages}
    full = any(message["full"] for message in messages)
    of_active = partial(records.columns, "repository", "channel", **active)
    for repository, name in {tuple(x) for x in await of_active() if context.config.served(x[0])}:
        with _collecting(failures):
            await rename_waiting(context, repository, store, name)
    channels = {*swept, *map(tuple, await of_active())}
    ready: dict[tuple[str, str], ChannelStore | None] = {}
    for channel in sorted(pair for pair in channels if context.config.served(pair[0])):
        with _collecting(failures):
            if place := await _place_in(context, store, *channel):
                await take_over(context, place)
                # Without its log of holds nothing begins, but what has begun must end.
                with _collecting(failures, Refused):
                    await reconcile_decisions(context, place)
                await reconcile_promotions(context, place, subscribers, full=full)
                await reconcile_onward(context, place)
            ready[channel] = place
    pauses: list[float | None] = [WAIT_SECONDS]
    read, failed = PagesRead(), set[str]()
    # What has begun goes first, and then the oldest.
    found = [p for p in await records.find(**active) if (p.repository, p.channel) in ready]
    for promotion in sorted(found, key=lambda p: (p.state != "publishing", p.created_at)):
        with _collecting(failures), bound_contextvars(run_id=promotion.run_id):
            failed.add(promotion.id)
            if not await still_waits(context, promotion, read):
                read = PagesRead()  # This promotion may bring what a later one waits for.
                pauses.append(await _advance(context, promotion, subscribers))
            failed.remove(promotion.id)
    for place in filter(None, map(ready.get, swept)):
        with _collecting(failures):
            await reconcile_pages(context, place)
        with _collecting(failures):
            await publish_stops(context, place)
    if failures:
        # A failed turn backs off for up to an hour. Promotions that did not fail keep their timer.
        sound = [promotion.id for promotion in found if promotion.id not in failed]
        if await records.count(id=sound, state=OPEN):
            await context.wake(Wake(key, delay=min(filter(None, pauses))))
        raise failures[0]
    if await records.count(store=store, state=OPEN):
        return min(filter(None, pauses))
    return EXPIRY_SECONDS if await records.count(store=store, state="unapproved") else None


@contextmanager
def _collecting(failures: list[Exception], kind: type[Exception] = Exception) -> Iterator[None]:
    try:
        yield
    except kind as error:
        failures.append(error)


async def _place_in(
    context: Context, store: str, repository: str, channel: str
) -> ChannelStore | None:
    """Return a channel's ChannelStore, or None if the channel no longer releases to `store`."""
    place = await channel_store(context, repository, channel)
    return place if place and place.store == store else None


async def _advance(
    context: Context, promotion: Promotion, subscribers: Sequence[Subscriber]
) -> float | None:
    """Try a promotion and record its new state.

    Returns the seconds until the next try, if that should come before the usual poll.
    """
    build = await context.db.builds.get(promotion.build_id)
    frozen = await policies.frozen_terms(context.db, build)
    try:
        result = await _try(context, build, promotion, frozen)
    except Stale as error:
        log.warning("promotion overtaken", id=promotion.id, details=[str(error)])
        return STALE_SECONDS
    if isinstance(result, Stop) and result.start:
        await queue_runs(context, [result.start])
    again_in = result.again_in if isinstance(result, Stop) else None
    if result is None or result == Stop(promotion.state, promotion.details):
        return again_in

    def moved(now: Promotion) -> Promotion:
        if isinstance(result, Receipt):
            return now.as_released(result)
        overtaken = now.approval != promotion.approval or not now.may_become(result.state)
        if overtaken or now.state == "discarded":
            return now
        decisions = {"yanked": result.yank or now.yanked, "discarded": result.discard}
        return now.replace(state=result.state, details=result.details, **decisions)

    def record(tx: Transaction) -> Promotion:
        before = context.db.promotions.lock_in(tx, promotion.id)
        after = context.db.promotions.update_in(tx, before, moved(before))
        tx.wake(*preparing.wakes(context, build, frozen))
        if isinstance(result, Receipt):
            # A replica that was frozen may end what another has since released or yanked.
            old_news = before.state == "released" or before.is_yanked
            present = build.replace(channel=promotion.channel)
            event = Released(present, frozen, result, frozen.channel.destination, old_news)
            for subscriber in subscribers:
                subscriber(context, tx, event)
        elif result.state in ("withdrawn", "yanked") and not promotion.source_id:
            tx.wake(Wake(RunKey(build.repository, promotion.run_id), READ))
        elif result.state == "queued":
            # Its run may have ended meanwhile, which wakes only a promotion that is queued.
            tx.wake(Wake(ReleaseKey(promotion.store)))
        return after

    after = await context.db.work.commit(record, announcements(build))
    log.info("promotion", id=after.id, state=after.state, details=after.details)
    return again_in


async def _try(
    context: Context, build: Build, promotion: Promotion, frozen: Terms
) -> Receipt | Stop | None:
    if promotion.state == "unapproved":
        return expired(context, promotion, frozen)
    records, where = context.db.promotions, frozen.channel.destination
    if context.may_write(build.repository, promotion.store):
        try:
            if promotion.state == "publishing":
                # This ends another replica's claim, also in a store that the channel has left.
                await context.blocking(Fence, where)
            begun = await context.blocking(publication_of, where, promotion.id)
        except Refused as error:
            return Stop("publishing", (str(error),))
        if begun:
            if promotion.state != "publishing":
                await records.set(promotion.id, state="publishing", details=())
            # Today's policy says who writes the pages, and where they are served.
            today = await _place_in(context, promotion.store, build.repository, promotion.channel)
            if today:
                where = replace(today.destination, layout=where.layout)
            return await finish(context, build, promotion, where, begun)
    elif promotion.state == "publishing":
        return Stop("publishing", ("The server's config no longer lets it write to the store.",))
    if promotion.state == "publishing":
        wakes = announcements(build, urgent=False)
        promotion = await records.set(promotion.id, *wakes, state="queued")
    return await attempt(context, build, promotion, dry_run=context.in_shadow(build.repository))
