"""Group commit: deliveries that arrive together share one transaction."""

import asyncio
import time

from bot.errors import Unavailable
from bot.work.queue import Wake, WorkQueue

FLOOD = 8
"""A batch of this many deliveries counts as a flood, during which turns are delayed."""


class Inbox:
    def __init__(self, work: WorkQueue) -> None:
        self._work = work
        self._batch: list[Wake] = []
        self._writer: asyncio.Task[None] | None = None
        """The task that commits `_batch`."""
        self._writing = asyncio.Lock()

    async def store(self, wake: Wake) -> None:
        """Store a delivery, and return once it is on disk."""
        self._batch.append(wake)
        self._writer = self._writer or asyncio.create_task(self._write())
        await asyncio.shield(self._writer)

    async def _write(self) -> None:
        async with self._writing:
            batch, self._batch, self._writer = self._batch, [], None
            if len(batch) >= FLOOD:
                self._work.flooded_at = time.monotonic()
            try:
                await self._work.wake(*batch)
            except Unavailable:
                raise
            except Exception as error:
                # Whatever it was, it is no fault of the deliveries that shared the transaction.
                cause = str(error).partition("\n")[0]
                raise Unavailable(f"The database failed: {cause}") from error
