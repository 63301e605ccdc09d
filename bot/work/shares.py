"""Starts queued work by priority, with a concurrency limit for each store and repository."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bot.db.database import Database
from bot.work import keys
from bot.work.keys import Priority

AT_ONCE = 16
"""How many work items one process runs at once, not counting those older than SLOW_SECONDS."""
SLOW_SECONDS = 2
"""After this long, work is assumed to wait on the network, and no longer counts towards AT_ONCE."""

SHARE_SIZES = {
    Priority.COMMAND: 16,
    Priority.RELEASE: 8,
    Priority.ROUTINE: 4,
    Priority.PRESUBMIT: 4,
}


class Share(NamedTuple):
    """A group of work items with one concurrency limit, such as one repository's dispatches."""

    priority: Priority
    owner: str


async def share_of(db: Database, key: keys.Key | None) -> Share:
    priority = key.priority if key else Priority.ROUTINE
    if isinstance(key, keys.RunKey | keys.RetryKey):
        which = {"run_id": key.run_id} if isinstance(key, keys.RunKey) else {"id": key.build_id}
        for build in await db.runs.columns("commit", repository=key.repository, **which):
            priority = Priority.PRESUBMIT if build.commit else Priority.RELEASE
    # Each channel has stores of its own, which may hang while the others' do not.
    if isinstance(key, keys.ServedKey) and not hasattr(key, "channel"):
        return Share(priority, f"{key.kind}:{key.repository}")
    return Share(priority, str(key))


class Scheduler:
    """Decides when each work item that this process has taken from the queue may start."""

    def __init__(self) -> None:
        self._waiting: dict[Share, deque[asyncio.Event]] = {}
        self._running = Counter[Share]()
        self._recent: dict[asyncio.Event, asyncio.TimerHandle] = {}
        """The running work items that began less than SLOW_SECONDS ago."""

    @contextmanager
    def slot(self, share: Share) -> Iterator[asyncio.Event]:
        """Request a slot for one work item. Yields an event that is set when the work may start."""
        granted = asyncio.Event()
        self._waiting.setdefault(share, deque()).append(granted)
        self._grant()
        try:
            yield granted
        finally:
            if granted.is_set():
                self._running -= Counter([share])
                self._stop_counting(granted)
            else:
                self._leave_line(share, granted)

    def has_room(self, share: Share) -> bool:
        return self._running[share] < SHARE_SIZES[share.priority]

    def _grant(self) -> None:
        while len(self._recent) < AT_ONCE and (ready := list(filter(self.has_room, self._waiting))):
            share = min(ready, key=lambda share: (share.priority, self._running[share]))
            granted = self._waiting[share][0]
            self._leave_line(share, granted)
            self._running[share] += 1
            loop = asyncio.get_running_loop()
            self._recent[granted] = loop.call_later(SLOW_SECONDS, self._stop_counting, granted)
            granted.set()

    def _leave_line(self, share: Share, granted: asyncio.Event) -> None:
        """Remove a waiting work item, and move its `Share` to the back so that shares alternate."""
        line = self._waiting.pop(share)
        line.remove(granted)
        if line:
            self._waiting[share] = line

    def _stop_counting(self, granted: asyncio.Event) -> None:
        if timer := self._recent.pop(granted, None):
            timer.cancel()
        self._grant()
