"""Small summaries of large records, each worked out again only when its record has changed."""

import asyncio
import zlib
from collections.abc import Callable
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

_Stamp = tuple[str, object, int]
"""A record's id, and its body's checksum and length."""


class Summaries(Generic[R, S]):
    def __init__(
        self,
        connections: Connections,
        table: sa.Table,
        model: type[R],
        summarise: Callable[[R], S],
    ) -> None:
        self._db, self._table, self._model = connections, table, model
        self._summarise = summarise
        self._kept: LRUCache[str, tuple[object, S]] = LRUCache(KEPT)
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
        query = sa.select(c.id, self._checksum(), sa.func.length(c.body))
        query = query.where(*self._where(columns))
        if since:
            query = query.where(c.created_at >= since.timestamp())
        if before:
            query = query.where(c.created_at < before.timestamp())
        query = query.order_by(c.created_at.desc(), c.id).limit(limit)
        async with self._turn:
            stamps: list[_Stamp] = await self._db.read(lambda db: self._rows(db, query))
            found = {
                name: kept[1]
                for name, checksum, _ in stamps
                if (kept := self._kept.get(name)) and kept[0] == checksum
            }
            for batch in _batches([each for each in stamps if each[0] not in found]):
                for name, checksum, summary in await self._read(batch):
                    found[name], self._kept[name] = summary, (checksum, summary)
        return [found[name] for name, _, _ in stamps if name in found]

    async def earliest(self, **columns: Any) -> datetime | None:
        query = sa.select(sa.func.min(self._table.c.created_at)).where(*self._where(columns))
        async with self._turn:
            first = await self._db.read(lambda db: db.scalar(query))
        return None if first is None else datetime.fromtimestamp(first, UTC)

    def _where(self, columns: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
        c = self._table.c
        return [c[k].in_(v) if isinstance(v, tuple) else c[k] == v for k, v in columns.items()]

    def _checksum(self) -> sa.ColumnElement[Any]:
        body = self._table.c.body
        if self._db.is_sqlite:
            return sa.func.crc32(sa.cast(body, sa.LargeBinary))
        return sa.func.hashtextextended(body, 0)

    def _rows(self, db: sa.Connection, query: sa.Executable) -> list[Any]:
        if self._db.is_sqlite and "crc32" not in db.info:
            # SQLite has no checksum of its own.
            db.connection.create_function("crc32", 1, zlib.crc32)
            db.info["crc32"] = True
        return list(db.execute(query))

    async def _read(self, ids: list[str]) -> list[tuple[str, object, S]]:
        c, parse = self._table.c, self._model.model_validate_json
        query = sa.select(c.id, self._checksum(), c.body).where(c.id.in_(ids))
        return await self._db.read(
            lambda db: [
                (name, checksum, self._summarise(parse(body)))
                for name, checksum, body in self._rows(db, query)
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
