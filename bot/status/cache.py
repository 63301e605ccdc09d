"""Caches summaries of large records, and makes one again only when its record has changed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from bot.db.records import R, Records

S = TypeVar("S")
KEPT = 6500
"""Summaries kept for each channel: enough for today's board and an earlier night's."""
_BATCH = 20


class Summaries(Generic[R, S]):
    """A cache for each channel, since the overview would evict its own rows from a shared one."""

    def __init__(self, records: Records[R], summarise: Callable[[R], S], kept: int = KEPT) -> None:
        self._records, self._summarise = records, summarise
        self._kept: dict[object, LRUCache[str, tuple[int, S]]] = defaultdict(lambda: LRUCache(kept))
        # However many ask at once, they take one database thread, and leave the rest to webhooks.
        self._lock = asyncio.Lock()

    async def find(self, **filters: Any) -> list[S]:
        """The summaries of the records that `Records.find` would return."""
        kept = self._kept[filters.get("repository"), filters.get("channel")]
        async with self._lock:
            checksums = dict(await self._records.columns("id", "checksum", **filters))
            found = {name: kept.get(name, (None, None)) for name in checksums}
            stale = [name for name, (checksum, _) in found.items() if checksum != checksums[name]]
            for start in range(0, len(stale), _BATCH):
                records: list[Any] = await self._records.find(id=stale[start : start + _BATCH])
                summaries: list[S] = await asyncio.to_thread(list, map(self._summarise, records))
                for record, summary in zip(records, summaries, strict=True):
                    found[record.id] = kept[record.id] = checksums[record.id], summary
        return [summary for _, summary in found.values() if summary is not None]
