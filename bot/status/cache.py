"""Summaries of large records, each worked out again only when its record has changed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from bot.db.records import R, Records

S = TypeVar("S")
KEPT = 6500
"""For each channel: room for two boards, such as today's and an earlier night's."""
_BATCH = 20


class Summaries(Generic[R, S]):
    """Each channel has its own cache. In a shared one, a page of all would evict its own rows."""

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
                batch = stale[start : start + _BATCH]
                records = await self._records.find(id=batch)
                for name, summary in await asyncio.to_thread(self._of, records):
                    found[name] = kept[name] = checksums[name], summary
        return [summary for _, summary in found.values() if summary is not None]

    def _of(self, records: list[Any]) -> list[tuple[str, S]]:
        return [(record.id, self._summarise(record)) for record in records]
