"""An outbox of announcements for each receiver, so that a slow receiver delays no other work."""

from collections.abc import Container, Iterable
from http import HTTPStatus

from bot.config import ReceiverConfig
from bot.db.notes import Kind, Notes
from bot.errors import Refused
from bot.logs import log
from bot.model import Model
from bot.notify import events
from bot.notify.endpoint import endpoint_of, send
from bot.notify.events import ChannelEvent
from bot.releases.model import Released
from bot.words import count
from bot.work.context import Context
from bot.work.keys import ReceiverKey
from bot.work.queue import Messages, Transaction, Wake

PAUSES = (5, 60, 300, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 8 * 3600)
"""The seconds between attempts to deliver an event: ten attempts, over about a day."""
THROTTLE_SECONDS = 60
"""How long sending to a receiver pauses after it answers 429 without Retry-After."""


class OutgoingEvent(Model):
    event: ChannelEvent
    due_at: float
    failures: int = 0


class QueuedEvent(Model):
    """An empty note that marks an event as queued, so that the event is not queued again."""


class ReceiverState(Model):
    disabled: bool = False
    """True after the receiver answered 410. Its events wait until an operator enables it."""
    paused_until: float = 0
    """The time until which nothing is sent, after the receiver answered 429."""


OUTBOX = Kind("outbox", OutgoingEvent)
RECEIVERS = Kind("receiver", ReceiverState)
QUEUED = Kind("announced", QueuedEvent, keep_days=30)


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    """Queue the announcement of a release, unless it was yanked in the meantime."""
    repository = event.build.repository
    if event.old_news or context.in_shadow(repository) or not context.config.receivers:
        return
    if not context.db.promotions.find_in(tx.db, id=event.receipt.id, is_yanked=True):
        queue_in(context, tx, [events.released(repository, event.receipt)])


def queue_in(context: Context, tx: Transaction, found: Iterable[ChannelEvent]) -> None:
    """Add events to the outboxes of the receivers that want them, skipping any queued before."""
    notes = context.db.notes
    for event in found:
        if notes.add_in(tx, QUEUED, event.repository, event.id, QueuedEvent()):
            outgoing = OutgoingEvent(event=event, due_at=context.clock())
            for name, receiver in context.config.receivers.items():
                if receiver.wants(event.type, event.repository, event.channel):
                    notes.put_in(tx, OUTBOX, name, event.id, outgoing)
                    tx.wake(Wake(ReceiverKey(name)))


async def enable(notes: Notes, keys: Container[str]) -> None:
    """Re-enable the disabled or paused receivers whose work-queue key is in `keys`."""
    for name in await notes.by_scope(RECEIVERS):
        if str(ReceiverKey(name)) in keys:
            await notes.delete(RECEIVERS, name)


async def deliver(context: Context, key: ReceiverKey, _: Messages) -> float | None:
    """Try to send a receiver's oldest due event, and return the seconds until the next try.

    An event that fails is retried later, and does not delay the events behind it.

    A 429 counts as a failed try. A disabled receiver with waiting events fails every turn, and so
    becomes parked work after about two minutes.
    """
    name, notes, now = key.name, context.db.notes, context.clock()
    receiver, waiting = context.config.receivers.get(name), await notes.all(OUTBOX, name)
    if receiver is None or not waiting:
        return None
    state = await notes.get(RECEIVERS, name) or ReceiverState()
    if state.disabled:
        # As failing work, it shows on the dashboard, in the metrics and in `wheelgate parked`.
        raise Refused(
            f"Receiver {name} answered 410 Gone and is disabled, with "
            f"{count(len(waiting), 'event')} waiting. Remove it from the server's config, or fix "
            f"{receiver.url_env} and run `wheelgate parked --retry {key}`."
        )
    if (wait := max(state.paused_until, min(item.due_at for item in waiting)) - now) > 0:
        return wait
    due = (item for item in waiting if item.due_at <= now)
    oldest = min(due, key=lambda item: (item.event.at, item.event.id))
    await _attempt(context, name, receiver, oldest)
    return 0


async def _attempt(
    context: Context, name: str, receiver: ReceiverConfig, outgoing: OutgoingEvent
) -> None:
    notes, event, tries = context.db.notes, outgoing.event, outgoing.failures + 1
    failure = await send(endpoint_of(context.settings, name, receiver), event)
    about, now = log.bind(receiver=name, type=event.type, id=event.id, tries=tries), context.clock()
    if failure and failure.status == HTTPStatus.GONE:
        await notes.put(RECEIVERS, name, "", ReceiverState(disabled=True))
        about.error("receiver disabled", cause=failure.cause)
        return
    if failure and failure.status == HTTPStatus.TOO_MANY_REQUESTS:
        until = now + (failure.retry_after or THROTTLE_SECONDS)
        await notes.put(RECEIVERS, name, "", ReceiverState(paused_until=until))
    if failure and tries <= len(PAUSES):
        pause = max(PAUSES[tries - 1], failure.retry_after)
        postponed = outgoing.replace(failures=tries, due_at=now + pause)
        await notes.put(OUTBOX, name, event.id, postponed)
        about.warning("announcement failed", cause=failure.cause, again_in=pause)
        return
    await notes.delete(OUTBOX, name, event.id)
    if failure:
        about.error("announcement dropped", cause=failure.cause)
    else:
        about.info("announced")
