"""With `--plain-queue`, scenarios take their turns straight from the work table, without DBOS.

DBOS is a third of a scenario's time. `make test-all` runs the same scenarios on it.
"""

import asyncio

import sqlalchemy as sa

from bot.db.schema import work
from bot.work.engine import Engine

_QUEUED = sa.select(work.c.key).where(work.c.queued_at.is_not(None)).order_by(work.c.queued_at)


class PlainEngine(Engine):
    """Gives each key one turn at a time, in one process that does not crash."""

    async def launch(self):
        self._running, self._woken = {}, asyncio.Event()
        self._starter = asyncio.create_task(self._start_turns())
        self.context.db.work.queue = self
        await self.context.wake(self._first_wake)

    def enqueue(self, db, key):
        """The key's row in the work table already says that it is queued."""

    def notify(self):
        self._woken.set()

    async def _start_turns(self):
        while await self._woken.wait() and not self._stopping:
            self._woken.clear()
            self._running = {key: task for key, task in self._running.items() if not task.done()}
            queued = await self.context.db.connections.read(lambda db: db.scalars(_QUEUED).all())
            for key in queued:
                if key not in self._running:
                    self._running[key] = asyncio.create_task(self.turn(key))

    async def take_over(self):
        """There is no other replica."""

    async def prune(self):
        """It keeps no history."""

    async def stop(self):
        self._stopping = True
        self.notify()
        await self._starter
        await asyncio.gather(*self._running.values())
        self.context.db.work.queue = None
