"""Summaries of large records, each worked out again only when its record has changed."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from bot.db.records import R, Records

S = TypeVar("S")
KEPT = 10_000
_BATCH = 20


class Summaries(Generic[R, S]):
    def __init__(self, records: Records[R], summarise: Callable[[R], S], kept: int = KEPT) -> None:
        self._records, self._summarise = records, summarise
        self._kept: LRUCache[str, tuple[int, S]] = LRUCache(kept)
        # However many ask at once, they take one database thread, and leave the rest to webhooks.
        self._lock = asyncio.Lock()

    async def find(self, **filters: Any) -> list[S]:
        """The summaries of the records that `Records.find` would return."""
        async with self._lock:
            checksums = dict(await self._records.columns("id", "checksum", **filters))
            found = {name: self._kept.get(name, (None, None)) for name in checksums}
            stale = [name for name, (checksum, _) in found.items() if checksum != checksums[name]]
            for start in range(0, len(stale), _BATCH):
                batch = stale[start : start + _BATCH]
                records = await self._records.find(id=batch)
                for name, summary in await asyncio.to_thread(self._of, records):
                    found[name] = self._kept[name] = checksums[name], summary
        return [summary for _, summary in found.values() if summary is not None]

    def _of(self, records: list[Any]) -> list[tuple[str, S]]:
        return [(record.id, self._summarise(record)) for record in records]
