"""Stores incoming webhooks. Those that arrive together are written in one transaction."""

import asyncio
import time

from bot.errors import Unavailable
from bot.work.queue import Wake, WorkQueue

FLOOD = 8
"""Queued work is slowed down while this many webhooks or more arrive in a single batch."""


class Inbox:
    def __init__(self, work: WorkQueue) -> None:
        self._work = work
        self._waiting: list[tuple[Wake, asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def store(self, wake: Wake) -> None:
        """Store the work that a webhook asks for, and return once it is on disk."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append((wake, stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        await stored

    async def _write(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            if len(batch) >= FLOOD:
                self._work.flooded_at = time.monotonic()
            failure = None
            try:
                await self._work.wake(*(wake for wake, _ in batch))
            except Unavailable as error:
                failure = error
            except Exception as error:
                # Report an outage: the other webhooks of the batch are not to blame.
                cause = str(error).partition("\n")[0]
                failure = Unavailable(f"The database failed: {cause}")
            for _, stored in batch:
                if stored.done():
                    continue
                if failure:
                    stored.set_exception(failure)
                else:
                    stored.set_result(None)
