"""Finds and queues a channel's unannounced events: yanks, holds, blocked runs and staleness.

These are found by looking, unlike releases, since a yank can be made with no server running, and a
run counts as blocked only once no retry follows.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from bot.builds import policies
from bot.builds.recovery.renames import is_own
from bot.db.notes import Kind
from bot.errors import WheelgateError
from bot.index.decisions import UNKNOWN_REASON, cipher_of, read_decisions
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
"""Events that are older than this are never announced."""


class NewsStart(Model):
    """When announcements were first enabled for a repository, as far as this database knows."""

    at: datetime


START = Kind("news-start", NewsStart)


class AnnouncedLog(Model):
    """A release store's log of recent announcements: yanks, holds, blocked runs and staleness.

    It lets a server with a new or restored database announce what it missed, and repeat nothing.
    """

    schema_version: Literal[1] = 1
    since: datetime | None = None
    """When announcements were first enabled for the channels of this release store."""
    events: dict[str, datetime] = {}
    """The time of each announced event, by its id."""


async def find_news(context: Context, key: NewsKey, _: Messages) -> None:
    repository, channel, notes = key.repository, key.channel, context.db.notes
    current = await policies.in_force(context, repository)
    if not (context.config.receivers and current and channel in current.policy.channels):
        return None
    if (start := await notes.get(START, repository)) is None:
        await notes.put(START, repository, "", start := NewsStart(at=context.now()))
    since = max(start.at, context.now() - MAX_AGE)
    board = await read_board(context, repository, channel, current.policy)
    # A hold is in force before the store has it, and also while the store is down.
    hold = await notes.get(HOLDS, repository, channel)
    found = [events.held(repository, channel, made) for made in (hold.decisions if hold else ())]
    found += [*await _blocked_runs(context, board), *events.of_board(board, context.now())]
    found = [event for event in found if event.at >= since]
    try:
        if place := await channel_store(context, repository, channel):
            return await _queue_unless_logged(context, place, found, start.at)
    except WheelgateError:
        # The store's log cannot be read. Repeating an event is better than withholding it.
        await _queue(context, found)
        raise
    return await _queue(context, found)


async def _queue(context: Context, found: Sequence[ChannelEvent]) -> None:
    if found:
        await context.db.work.commit(lambda tx: queue_in(context, tx, found))


async def _blocked_runs(context: Context, board: Board) -> list[ChannelEvent]:
    ended = [b.id for b in board.gating if b.verdict == "blocked" and b.state == "finished"]
    # Read the queue before the builds: a retry marks its build as running before it ends.
    busy = set(await context.db.work.busy())
    settled = [key for key in ended if str(RetryKey(board.repository, key)) not in busy]
    return list(filter(None, map(events.blocked, await context.db.builds.find(id=settled))))


async def _queue_unless_logged(
    context: Context, place: ChannelStore, found: Sequence[ChannelEvent], start: datetime
) -> None:
    store, oldest = open_store(place.destination.home), context.now() - MAX_AGE
    logged, _ = await context.blocking(read_record, store, ANNOUNCED, AnnouncedLog)
    decided = await _decisions(context, place, max((logged and logged.since) or start, oldest))
    new = [event for event in (*found, *decided) if not (logged and event.id in logged.events)]
    await _queue(context, new)

    def extended(log: AnnouncedLog) -> AnnouncedLog:
        recent = {name: at for name, at in log.events.items() if at >= oldest}
        return log.replace(since=log.since or start, events=recent | {e.id: e.at for e in new})

    if new or logged is None:
        await context.blocking(update_record, store, ANNOUNCED, AnnouncedLog, extended)


async def _decisions(context: Context, place: ChannelStore, since: datetime) -> list[ChannelEvent]:
    """Build an event for each hold and yank that a release store has logged from `since` onwards.

    This includes holds and yanks that were later undone, or were made while no server ran.
    """
    repository, channel = place.repository, place.channel
    cipher = cipher_of(context.settings.private_key)
    found = [
        events.held(repository, channel, Decision.of(entry))
        for entry in await context.blocking(read_decisions, place.destination, cipher)
        if (entry.action, entry.channel) == ("hold", channel)
        and entry.at >= since
        and entry.reason != UNKNOWN_REASON
        and await is_own(context, repository, entry.repository)
    ]
    log = await context.blocking(read_yanks, open_store(place.destination.home))
    for yank in (entry for entry in log.records if entry.yanked and entry.at >= since):
        # A new database may have yet to copy the promotion. The next sweep then finds it.
        where = {"id": yank.receipt_id, "repository": repository, "channel": channel}
        if promotion := await context.db.promotions.first(**where):
            found.append(events.yanked(promotion, Decision.of(yank)))
    return found
