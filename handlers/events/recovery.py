"""Recovers failed webhook deliveries, which GitHub keeps for three days and never resends.

Their payloads are read from GitHub's delivery log. Unlike asking for redelivery, that writes
nothing to GitHub and keeps them in order.
"""

from gidgethub.sansio import Event

from bot import metrics
from bot.db.notes import Kind
from bot.errors import BadInput
from bot.github import deliveries
from bot.github.deliveries import DeliveryAttempt
from bot.logs import log
from bot.model import Model
from bot.work.context import Context
from bot.work.keys import DeliveriesKey
from bot.work.queue import Messages, Wake
from handlers.events.routing import route

OVERLAP_SECONDS = 600
"""Seconds by which each search of the delivery log overlaps the last, as entries appear late."""
BATCH = 50


class RecoveryCursor(Model):
    """How far GitHub's delivery log has been searched for failed deliveries."""

    first_start: float
    newest_before: int | None = None
    """The id of the last failed delivery before the server first started, or 0 if none.

    Deliveries up to it are not recovered. Timestamps alone are too coarse to draw that line.
    """
    until: float
    """The time of the newest delivery seen by the last search, from which the next one resumes.

    It comes from GitHub, so no delivery is skipped if the local clock runs fast.
    """
    recovered: frozenset[str] = frozenset()
    """The GUIDs of recovered deliveries that the next search will list again."""


CURSOR = Kind("deliveries", RecoveryCursor)


async def recover(context: Context, _key: DeliveriesKey, _: Messages) -> None:
    notes, now = context.db.notes, context.clock()
    cursor = await notes.get(CURSOR, "")
    if cursor is None:
        await notes.put(CURSOR, "", "", cursor := RecoveryCursor(first_start=now, until=now))
    newest = min(await deliveries.newest_time(context.app.api), now)
    until = min(cursor.until, newest if cursor.newest_before is None else now)
    failed = await deliveries.failed_since(context.app.api, until - OVERLAP_SECONDS)
    early = [item for item in failed if item.delivered_at.timestamp() <= cursor.first_start]
    if cursor.newest_before is None:
        cursor = cursor.replace(until=until, newest_before=max((e.id for e in early), default=0))
    backlog = {item.id for item in early if item.id <= (cursor.newest_before or 0)}
    lost: dict[str, DeliveryAttempt] = {}
    for attempt in failed:
        if attempt.id not in backlog and not _found_by_sweep(attempt):
            lost.setdefault(attempt.guid, attempt)
    new = [attempt for guid, attempt in lost.items() if guid not in cursor.recovered]
    for start in range(0, len(new), BATCH):
        batch = new[start : start + BATCH]
        await context.wake(*[wake for item in batch if (wake := await _wake_of(context, item))])
        cursor = cursor.replace(recovered=cursor.recovered | {item.guid for item in batch})
        await notes.put(CURSOR, "", "", cursor)
    await notes.put(
        CURSOR, "", "", cursor.replace(until=max(until, newest), recovered=frozenset(lost))
    )


def _found_by_sweep(attempt: DeliveryAttempt) -> bool:
    """Tell if a failed delivery is about a run or job, and so need not be recovered.

    The periodic poll of GitHub finds those changes with fewer API calls.
    """
    if attempt.event in ("check_run", "check_suite"):
        return attempt.action in ("created", "completed", "requested")
    return attempt.event in ("workflow_job", "workflow_run")


async def _wake_of(context: Context, attempt: DeliveryAttempt) -> Wake | None:
    payload = await deliveries.payload(context.app.api, attempt.id)
    if payload is None:
        return None
    event = Event(payload, event=attempt.event, delivery_id=attempt.guid)
    try:
        wake = await route(event, context.config, context.app.id, context.names.served_as)
    except BadInput as error:
        log.warning("delivery not recovered", delivery=attempt.guid, error=str(error))
        return None
    if wake:
        metrics.RECOVERED.inc()
        log.info("delivery recovered", delivery=attempt.guid, kind=attempt.event)
    return wake
