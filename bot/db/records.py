"""Builds and promotions: a JSON body, with the fields that are searched as columns."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from bot.db.connection import Connections
from bot.db.parsed import parse
from bot.model import Model

R = TypeVar("R", bound=Model)


class Records(Generic[R]):
    def __init__(self, connections: Connections, table: sa.Table, model: type[R]) -> None:
        self._db, self._table, self._model = connections, table, model

    def _row(self, record: R) -> dict[str, Any]:
        row = {c.name: getattr(record, c.name) for c in self._table.c if c.name != "body"}
        return row | {"created_at": row["created_at"].timestamp(), "body": record.model_dump_json()}

    def _where(self, columns: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
        return [
            self._table.c[name].in_(value)
            if isinstance(value, tuple | list)
            else self._table.c[name] == value
            for name, value in columns.items()
        ]

    async def add(self, *records: R) -> list[R]:
        """Store the records that are new, all at once, and return them."""
        insert = self._db.insert(self._table).on_conflict_do_nothing().returning(self._table.c.id)
        return await self._db.write(
            lambda db: [each for each in records if db.execute(insert, self._row(each)).first()]
        )

    async def find(
        self, *, since: datetime | None = None, limit: int | None = None, **columns: Any
    ) -> Sequence[R]:
        """Newest first. A column is matched against one value, or a tuple or list of them."""
        table = self._table
        query = sa.select(table.c.body).where(*self._where(columns))
        if since is not None:
            query = query.where(table.c.created_at >= since.timestamp())
        query = query.order_by(table.c.created_at.desc(), table.c.id).limit(limit)
        return await self._db.read(
            lambda db: [parse(self._model, body) for body in db.scalars(query)]
        )

    async def first(self, **columns: Any) -> R | None:
        return next(iter(await self.find(limit=1, **columns)), None)

    async def get(self, record_id: str) -> R:
        if (record := await self.first(id=record_id)) is None:
            raise LookupError(f"{self._table.name} has no row {record_id}")
        return record

    async def count(self, **columns: Any) -> int:
        query = sa.select(sa.func.count()).select_from(self._table).where(*self._where(columns))
        return await self._db.read(lambda db: db.execute(query).scalar_one())

    async def change(self, record_id: str, how: Callable[[R], R]) -> R:
        """Replace a record by a function of its present self, with nobody writing in between."""
        is_it = self._table.c.id == record_id

        def transaction(db: sa.Connection) -> R:
            body = db.execute(sa.select(self._table.c.body).where(is_it).with_for_update())
            before = parse(self._model, body.scalar_one())
            if (after := how(before)) is not before:
                db.execute(self._table.update().where(is_it), self._row(after))
            return after

        return await self._db.write(transaction)

    async def set(self, record_id: str, **fields: Any) -> R:
        return await self.change(record_id, lambda record: record.replace(**fields))
