"""Small summaries of large records, each worked out again only when its record has changed."""

import asyncio
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from cachetools import LRUCache

from bot.db.connection import Connections
from bot.model import Model

R = TypeVar("R", bound=Model)
S = TypeVar("S")

KEPT = 10_000
_BATCH_BYTES = 1_000_000

_Stamp = tuple[str, str, int]
"""A record's id, state and length. A further attempt, a diagnosis or a yank changes its length."""


class Summaries(Generic[R, S]):
    def __init__(
        self,
        connections: Connections,
        table: sa.Table,
        model: type[R],
        summarise: Callable[[R], S],
        unsettled: Collection[str],
    ) -> None:
        """Records in an `unsettled` state are read each time."""
        self._db, self._table, self._model = connections, table, model
        self._summarise, self._unsettled = summarise, unsettled
        self._kept: LRUCache[_Stamp, S] = LRUCache(KEPT)
        # However many ask at once, they take one database thread, and leave the rest to webhooks.
        self._turn = asyncio.Lock()

    async def find(
        self,
        *,
        since: datetime | None = None,
        before: datetime | None = None,
        limit: int | None = None,
        **columns: Any,
    ) -> list[S]:
        """Newest first. A column is matched against one value, or a tuple of them."""
        c = self._table.c
        query = sa.select(c.id, c.state, sa.func.length(c.body)).where(*self._where(columns))
        if since:
            query = query.where(c.created_at >= since.timestamp())
        if before:
            query = query.where(c.created_at < before.timestamp())
        query = query.order_by(c.created_at.desc(), c.id).limit(limit)
        async with self._turn:
            stamps = await self._db.read(lambda db: [(i, s, n) for i, s, n in db.execute(query)])
            found = {each[0]: self._kept[each] for each in stamps if each in self._kept}
            for batch in _batches([each for each in stamps if each[0] not in found]):
                for stamp, summary in await self._read(batch):
                    found[stamp[0]] = summary
                    if stamp[1] not in self._unsettled:
                        self._kept[stamp] = summary
        return [found[name] for name, _, _ in stamps if name in found]

    async def earliest(self, **columns: Any) -> datetime | None:
        query = sa.select(sa.func.min(self._table.c.created_at)).where(*self._where(columns))
        async with self._turn:
            first = await self._db.read(lambda db: db.scalar(query))
        return None if first is None else datetime.fromtimestamp(first, UTC)

    def _where(self, columns: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
        c = self._table.c
        return [c[k].in_(v) if isinstance(v, tuple) else c[k] == v for k, v in columns.items()]

    async def _read(self, ids: list[str]) -> list[tuple[_Stamp, S]]:
        c, parse = self._table.c, self._model.model_validate_json
        query = sa.select(c.id, c.state, c.body).where(c.id.in_(ids))
        return await self._db.read(
            lambda db: [
                ((name, state, len(body)), self._summarise(parse(body)))
                for name, state, body in db.execute(query)
            ]
        )


def _batches(stamps: list[_Stamp]) -> list[list[str]]:
    batches: list[list[str]] = []
    size = _BATCH_BYTES
    for name, _, length in stamps:
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(name)
        size += length
    return batches
