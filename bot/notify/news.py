"""Looking over a channel for yanks, holds, blocked runs and staleness that are yet to be told."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from bot.builds import policies
from bot.builds.recovery.renames import is_own
from bot.db.notes import Kind
from bot.index.decisions import read_decisions
from bot.index.ledger import read_record, read_yanks, update_record
from bot.model import Model
from bot.notify import events
from bot.notify.events import ChannelEvent
from bot.notify.outbox import queue_in
from bot.releases.model import ChannelStore, Decision
from bot.releases.reconcile.decisions import HOLDS, channel_store
from bot.status.board import Board
from bot.status.boards import read_board
from bot.store.urls import open_store
from bot.work.context import Context
from bot.work.keys import NewsKey, RetryKey
from bot.work.queue import Messages

ANNOUNCED = "_wheelgate/announced.json"
MAX_AGE = timedelta(days=7)
"""What is older is history, whether or not it was told."""


class NewsStart(Model):
    """When this database first had receivers for a repository."""

    at: datetime


START = Kind("news-start", NewsStart)


class AnnouncedLog(Model):
    """The yanks and holds of a store that were announced.

    It is in the store so that a new database can tell them from those made while it was lost.
    """

    schema_version: Literal[1] = 1
    since: datetime | None = None
    ids: tuple[str, ...] = ()


async def find_news(context: Context, key: NewsKey, _: Messages) -> None:
    repository, channel, notes = key.repository, key.channel, context.db.notes
    current = await policies.in_force(context, repository)
    if not (context.config.receivers and current and channel in current.policy.channels):
        return
    if (start := await notes.get(START, repository)) is None:
        await notes.put(START, repository, "", start := NewsStart(at=context.now()))
    since = max(start.at, context.now() - MAX_AGE)
    board = await read_board(context, repository, channel, current.policy)
    # A hold is in force before the store has it, and also while the store is down.
    hold = await notes.get(HOLDS, repository, channel)
    found = [events.held(repository, channel, each) for each in (hold.decisions if hold else ())]
    found += [*await _blocked_runs(context, board, since), *events.of_board(board, context.now())]
    place = await channel_store(context, repository, channel)
    await _queue(context, [each for each in found if each.at >= since])
    if place:
        await _announce_decisions(context, place, start.at)


async def _queue(context: Context, found: Sequence[ChannelEvent]) -> None:
    if found:
        await context.db.work.commit(lambda tx: queue_in(context, tx, found))


async def _blocked_runs(context: Context, board: Board, since: datetime) -> list[ChannelEvent]:
    ended = [b.id for b in board.gating if b.verdict == "blocked" and b.state == "finished"]
    # In this order: a retry that is no longer busy has already marked its build as running.
    busy = set(await context.db.work.busy())
    settled = [each for each in ended if str(RetryKey(board.repository, each)) not in busy]
    return list(filter(None, map(events.blocked, await context.db.builds.find(id=settled))))


async def _announce_decisions(context: Context, place: ChannelStore, start: datetime) -> None:
    """From the store's logs, which also have what was undone since, or done with no server."""
    store = open_store(place.destination.home)
    told, _ = await context.blocking(read_record, store, ANNOUNCED, AnnouncedLog)
    since = max(told.since if told and told.since else start, context.now() - MAX_AGE)
    known = set(told.ids if told else ())
    new = [each for each in await _decisions(context, place, since) if each.id not in known]
    await _queue(context, new)

    def extended(log: AnnouncedLog) -> AnnouncedLog:
        ids = dict.fromkeys([*log.ids, *(each.id for each in new)])
        return log.replace(since=log.since or start, ids=tuple(ids))

    if new or told is None:
        await context.blocking(update_record, store, ANNOUNCED, AnnouncedLog, extended)


async def _decisions(context: Context, place: ChannelStore, since: datetime) -> list[ChannelEvent]:
    repository, channel = place.repository, place.channel
    found = [
        events.held(repository, channel, Decision.of(each))
        for each in await context.blocking(read_decisions, place.destination)
        if (each.action, each.channel) == ("hold", channel)
        and each.at >= since
        and await is_own(context, repository, each.repository)
    ]
    log = await context.blocking(read_yanks, open_store(place.destination.home))
    for yank in (each for each in log.records if each.yanked and each.at >= since):
        # A new database may have yet to copy the promotion. The next sweep then finds it.
        where = {"id": yank.receipt_id, "repository": repository, "channel": channel}
        if promotion := await context.db.promotions.first(**where):
            found.append(events.yanked(promotion, Decision.of(yank)))
    return found
