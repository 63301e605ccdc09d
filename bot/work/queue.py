"""The work queue's tables: each key's unread messages, timer and failures.

A key, such as `run:acme/wheels:4711`, names one piece of background work. To wake a key is to ask
for a turn: one call of its handler. A key is in the queue at most once, however often it is woken.
Waking it during its turn queues it again.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import sqlalchemy as sa

from bot.clock import TOLERANCE_SECONDS
from bot.db.connection import Connections
from bot.db.schema import delivery, work
from bot.work import statements
from bot.work.keys import Key

T = TypeVar("T")
Message = Mapping[str, Any]
Messages = Sequence[Message]

PARKED_AFTER = 8
"""After this many failures in a row, work is parked: periodic wake-ups no longer retry it."""
STUCK_SECONDS = 60
MAILBOX_BATCH = 2000
TURN_SECONDS = 30 * 60
"""The time limit for one call of a work-queue key's handler."""

_UNQUEUED, _LONG_AGO = work.c.queued_at.is_(None), sa.bindparam("long_ago", type_=sa.Double)
_AHEAD = sa.bindparam("ahead", type_=sa.Double)
_DUE = (
    sa.select(work.c.key)
    .where(
        (work.c.due_at <= sa.bindparam("now")) & _UNQUEUED
        | (work.c.started_at < _LONG_AGO) & _UNQUEUED
        | (work.c.queued_at < _LONG_AGO)
        | ((work.c.set_at > _AHEAD) | (work.c.started_at > _AHEAD)) & _UNQUEUED
        | (work.c.queued_at > _AHEAD)
    )
    .limit(200)
)
# Waiting for a locked row here could deadlock with a delivery. The next tick takes it.
_TAKE_DUE = _DUE.with_for_update(skip_locked=True)
_MAILBOX = (
    sa.select(delivery.c.id, delivery.c.message)
    .where(delivery.c.key == sa.bindparam("key"), delivery.c.handled == sa.false())
    .order_by(delivery.c.received_at)
    .limit(MAILBOX_BATCH)
)


@dataclass(frozen=True)
class Wake:
    """A request to handle a work-queue key, now or after a delay, with an optional message."""

    key: Key | str
    """The work-queue key, as an object or as the string that is stored."""
    message: Message | None = None
    delay: float = 0
    id: str = field(default_factory=lambda: uuid4().hex)
    """The message's id. A later message with the same id is dropped as a duplicate."""


@dataclass
class Transaction:
    """A database transaction, with the background work to queue when it commits."""

    db: sa.Connection
    wakes: list[Wake]

    def wake(self, *wakes: Wake) -> None:
        """Request background work, which is queued only if this transaction commits."""
        self.wakes += wakes


@dataclass(frozen=True)
class FailingWork:
    key: str
    failures: int
    error: str


@dataclass(frozen=True)
class StuckWork:
    key: str
    running_seconds: int | None
    """How long the current attempt has been running. None while the work waits for a retry."""
    failures: int
    error: str


class Queue(Protocol):
    def enqueue(self, db: sa.Connection, key: str) -> None:
        """Add a work-queue key to the queue, as a part of the caller's transaction."""

    def notify(self) -> None: ...


class WorkQueue:
    def __init__(self, connections: Connections, clock: Callable[[], float]) -> None:
        self.connections, self.clock = connections, clock
        self.queue: Queue | None = None
        """The engine, if this process runs one. If not, new work waits for a server's next poll."""
        self.flooded_at = -math.inf
        """The monotonic time at which this process last stored a large batch of webhooks."""
        insert = connections.insert(work)
        self._mark_started = insert.on_conflict_do_update(
            index_elements=["key"],
            set_=dict.fromkeys(["queued_at", "due_at", "set_at"])
            | {"started_at": insert.excluded.started_at},
        )

    async def wake(self, *wakes: Wake) -> None:
        """Queue or schedule the requested work, and store its messages, in one transaction."""
        if wakes:
            await self.commit(lambda _: None, wakes)

    async def remind(self, *wakes: Wake) -> None:
        """Like `wake`, but skip work that is parked because it failed too often in a row."""
        if wakes:
            parked = {failed.key for failed in await self.failing()}
            await self.wake(*(wake for wake in wakes if str(wake.key) not in parked))

    async def commit(self, change: Callable[[Transaction], T], wakes: Iterable[Wake] = ()) -> T:
        """Run `change` in a transaction, and queue `wakes` and any work it adds in the same one."""

        def transaction(db: sa.Connection) -> tuple[T, bool]:
            result = change(tx := Transaction(db, list(wakes)))
            return result, self._wake(db, tx.wakes)

        result, queued = await self.connections.write(transaction)
        if queued and self.queue:
            self.queue.notify()
        return result

    def _wake(self, db: sa.Connection, wakes: Sequence[Wake]) -> bool:
        now = self.clock()
        messages = [
            # Messages of one transaction keep their order.
            (wake.id, str(wake.key), json.dumps(wake.message), now + place * 1e-6)
            for place, wake in enumerate(wakes)
            if wake.message is not None
        ]
        unread = statements.deliver(db, messages)
        delays: dict[str, float] = {}
        for wake in wakes:
            if wake.message is None or wake.id in unread:
                key = str(wake.key)
                delays[key] = min(wake.delay, delays.get(key, wake.delay))
        queue = self.queue
        due = {key: now + d if d > 0 or queue is None else None for key, d in delays.items()}
        queued = statements.mark(db, due, now)
        for key in queued:
            assert queue is not None
            queue.enqueue(db, key)
        return bool(queued)

    async def wake_due(self) -> None:
        """Queue the work whose timer is due, or that was queued or started but never finished.

        Work with a timestamp in the future is queued too, since the clock must have gone back. If
        it then runs too early, its handler sets a new timer by the present clock.
        """
        now = self.clock()
        times = {"now": now, "long_ago": now - TURN_SECONDS - 300, "ahead": now + TOLERANCE_SECONDS}

        def transaction(tx: Transaction) -> None:
            keys = tx.db.scalars(_TAKE_DUE, times).all()
            tx.db.execute(work.update().where(work.c.key.in_(keys)).values(queued_at=None))
            _redate_messages(tx.db, keys, now)
            tx.wake(*map(Wake, keys))

        if await self.connections.read(lambda db: db.scalar(_DUE, times)):
            await self.commit(transaction)

    async def begin(self, key: str) -> dict[str, Message]:
        """Mark a key's work as started, and return its unread messages by id, oldest first."""

        def transaction(db: sa.Connection) -> Sequence[sa.Row[str, str]]:
            db.execute(self._mark_started, {"key": key, "started_at": self.clock()})
            return db.execute(_MAILBOX, {"key": key}).all()

        unread = await self.connections.write(transaction)
        return {message_id: json.loads(message) for message_id, message in unread}

    async def hand_back(self, key: str) -> None:
        """Mark work that this server took but did not start as due, so that any server takes it."""
        now = self.clock()
        due = work.update().filter_by(key=key).values(queued_at=None, due_at=now, set_at=now)
        await self.connections.write(lambda db: db.execute(due))

    async def finish(self, key: str, handled: Sequence[str], again_in: float | None) -> None:
        idle = (work.c.key == key) & _UNQUEUED & work.c.due_at.is_(None)
        again_in = 0 if len(handled) == MAILBOX_BATCH else again_in

        def transaction(tx: Transaction) -> None:
            if handled:
                statements.retire(tx.db, handled)
            fresh = work.update().filter_by(key=key)
            tx.db.execute(fresh.values(started_at=None, failures=0, error=None))
            if again_in is None:
                tx.db.execute(work.delete().where(idle))

        await self.commit(transaction, [] if again_in is None else [Wake(key, delay=again_in)])

    async def postpone(self, key: str, delay: Callable[[int], float], error: str | None) -> None:
        """Schedule a retry of a key's work, with the same messages.

        An `error` counts as a failure. `delay` maps the failures in a row to the seconds to wait.
        """
        failed = {"failures": work.c.failures + 1, "error": error} if error else {}
        update = work.update().filter_by(key=key).values(started_at=None, **failed)

        def transaction(tx: Transaction) -> None:
            failures = tx.db.scalar(update.returning(work.c.failures)) or 0
            tx.wake(Wake(key, delay=delay(failures)))

        await self.commit(transaction)

    async def failing(self, at_least: int = PARKED_AFTER) -> list[FailingWork]:
        """List the work that has failed `at_least` times in a row: by default, parked work."""
        query = sa.select(work.c.key, work.c.failures, work.c.error).order_by(work.c.key)
        query = query.where(work.c.failures >= at_least)
        return [FailingWork(*row) for row in await self.connections.rows(query)]

    async def stuck(self) -> list[StuckWork]:
        """List the work that has been running for over a minute, or whose last attempt failed."""
        now, c = self.clock(), work.c
        query = sa.select(c.key, c.started_at, c.failures, c.error).order_by(c.key)
        query = query.where((c.started_at < now - STUCK_SECONDS) | (c.failures > 0))
        return [
            StuckWork(key, since and max(int(now - since), 0), failures, error or "")
            for key, since, failures, error in await self.connections.rows(query)
        ]

    async def busy(self) -> list[str]:
        """List the work-queue keys that are queued, running or due."""
        active = work.c.queued_at.is_not(None) | work.c.started_at.is_not(None)
        query = sa.select(work.c.key).where(active | (work.c.due_at <= self.clock()))
        return await self.connections.read(lambda db: list(db.scalars(query)))

    async def longest_wait(self) -> float:
        """The longest time, in seconds, that a queued key has waited for a free worker."""
        query = sa.select(sa.func.min(work.c.queued_at)).where(work.c.started_at.is_(None))
        since: float | None = await self.connections.read(lambda db: db.scalar(query))
        return 0 if since is None else max(self.clock() - since, 0)

    async def prune(self, older_than: float) -> None:
        """Delete old handled messages, in small transactions so as not to delay webhooks."""
        old = delivery.c.handled & (delivery.c.received_at < older_than)
        some = sa.select(delivery.c.id).where(old).limit(MAILBOX_BATCH)
        delete = delivery.delete().where(delivery.c.id.in_(some))
        while await self.connections.write(lambda db: db.execute(delete).rowcount) == MAILBOX_BATCH:
            pass


def _redate_messages(db: sa.Connection, keys: Sequence[str], now: float) -> None:
    """After the clock went back, move unread messages' times into the past to keep their order."""
    unread = delivery.c.key.in_(keys) & (delivery.c.handled == sa.false())
    ahead = sa.select(delivery.c.id).where(unread, delivery.c.received_at > now + TOLERANCE_SECONDS)
    newest_first = db.scalars(ahead.order_by(delivery.c.received_at.desc())).all()
    for place, name in enumerate(newest_first, 1):
        db.execute(delivery.update().filter_by(id=name).values(received_at=now - place * 1e-6))
