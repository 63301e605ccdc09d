"""Each receiver's stored events, and their delivery. Only its own key ever waits for it."""

from collections.abc import Iterable

from bot.db.notes import Kind
from bot.logs import log
from bot.model import Model
from bot.notify import events
from bot.notify.endpoint import endpoint_of, send
from bot.notify.events import ChannelEvent
from bot.releases.model import Released
from bot.work.context import Context
from bot.work.keys import ReceiverKey
from bot.work.queue import Messages, Transaction, Wake

PAUSES = (5, 60, 300, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 8 * 3600)
"""The seconds between an event's tries: ten of them, in about a day."""


class OutgoingEvent(Model):
    event: ChannelEvent
    due_at: float
    failures: int = 0


class QueuedEvent(Model):
    """An event has gone to the outboxes. It is remembered for longer than any counts as news."""


OUTBOX = Kind("outbox", OutgoingEvent, keep_days=30)
QUEUED = Kind("announced", QueuedEvent, keep_days=30)


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    repository = event.build.repository
    if context.config.receivers and not (event.old_news or context.in_shadow(repository)):
        queue_in(context, tx, [events.released(repository, event.receipt)])


def queue_in(context: Context, tx: Transaction, found: Iterable[ChannelEvent]) -> None:
    """Store each event that is new for each receiver that wants it."""
    notes = context.db.notes
    for event in found:
        if notes.add_in(tx, QUEUED, event.repository, event.id, QueuedEvent()):
            outgoing = OutgoingEvent(event=event, due_at=context.clock())
            for name, receiver in context.config.receivers.items():
                if receiver.wants(event.type, event.repository, event.channel):
                    notes.put_in(tx, OUTBOX, name, event.id, outgoing)
                    tx.wake(Wake(ReceiverKey(name)))


async def deliver(context: Context, key: ReceiverKey, _: Messages) -> float | None:
    """Make one try, so that a turn is short. An event that fails does not hold up the next."""
    name, notes = key.name, context.db.notes
    receiver, waiting = context.config.receivers.get(name), await notes.all(OUTBOX, name)
    if receiver is None or not waiting:
        return None
    if not (due := [each for each in waiting if each.due_at <= context.clock()]):
        return max(min(each.due_at for each in waiting) - context.clock(), 0)
    outgoing = min(due, key=lambda each: (each.event.at, each.event.id))
    event, tries = outgoing.event, outgoing.failures + 1
    failure = await send(endpoint_of(context.settings, name, receiver), event)
    about = log.bind(receiver=name, type=event.type, id=event.id, tries=tries)
    if failure and not failure.final and tries <= len(PAUSES):
        pause = max(PAUSES[tries - 1], min(failure.retry_after, PAUSES[-1]))
        later = outgoing.replace(failures=tries, due_at=context.clock() + pause)
        await notes.put(OUTBOX, name, event.id, later)
        about.warning("announcement failed", cause=failure.cause, again_in=pause)
        return 0
    await notes.delete(OUTBOX, name, event.id)
    if failure:
        about.error("announcement dropped", cause=failure.cause)
    else:
        about.info("announced")
    return 0
