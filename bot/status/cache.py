"""Caches summaries of large database records, recomputing one only if its record changed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from bot.db.records import R, Records

S = TypeVar("S")
KEPT = 6500
"""How many summaries are cached for each channel: enough for a current and a past view."""
_BATCH = 20


class Summaries(Generic[R, S]):
    """An LRU cache of record summaries, kept separately for each channel.

    With one shared cache, the overview page would evict one channel's rows while reading another's.
    """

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
