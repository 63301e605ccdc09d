"""Stores models as rows: the whole model as JSON, plus a column for each searchable field."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from bot.db import schema
from bot.model import Record, StateMachine
from bot.work.queue import Transaction, Wake, WorkQueue

R = TypeVar("R", bound=Record)


class IllegalTransition(Exception):
    """A record was given a state that its transition table forbids. Nothing was stored."""


class Records(Generic[R]):
    """Reads and writes one model's table. Methods ending in `_in` use the caller's transaction.

    A keyword filter matches a column against one value, or a tuple or list of values. `since` and
    `before` bound `created_at`, and `id_prefix` matches the start of `id`.
    """

    def __init__(self, work: WorkQueue, model: type[R], **always: Any) -> None:
        self._work, self._db, self._model, self._always = work, work.connections, model, always
        self._table = schema.metadata.tables[model.table]

    def _row(self, record: R) -> dict[str, Any]:
        """Convert a record to a table row. Raises ValidationError if its JSON would not parse."""
        body = record.model_dump_json(warnings=False)
        checked = self._model.parse(body)
        row = {name: getattr(checked, name, None) for name in self._table.c.keys()}  # noqa: SIM118
        row |= {name: at.timestamp() for name, at in row.items() if isinstance(at, datetime)}
        if "checksum" in row:
            row["checksum"] = zlib.crc32(body.encode())
        if "expires_at" in row:
            row["expires_at"] = self._work.clock() + self._table.info["keep_days"] * 86400
        return row | {"body": body}

    def _where(
        self,
        since: datetime | None = None,
        before: datetime | None = None,
        id_prefix: str = "",
        **columns: Any,
    ) -> list[sa.ColumnElement[bool]]:
        c = self._table.c
        return [
            *([c.created_at >= since.timestamp()] if since else []),
            *([c.created_at < before.timestamp()] if before else []),
            *([c.id.startswith(id_prefix, autoescape=True)] if id_prefix else []),
            *(
                c[name].in_(value) if isinstance(value, tuple | list) else c[name] == value
                for name, value in (self._always | columns).items()
            ),
        ]

    def _select(
        self, *names: str, limit: int | None = None, newest: str = "created_at", **filters: Any
    ) -> sa.Select[Any]:
        c = self._table.c
        order = [c[name].desc() for name in (newest, "created_at") if name in c]
        query = sa.select(*c[names]).where(*self._where(**filters))
        return query.order_by(*order, *self._table.primary_key).limit(limit)

    def find_in(self, db: sa.Connection, **filters: Any) -> list[R]:
        return [self._model.parse(body) for body in db.scalars(self._select("body", **filters))]

    async def find(self, **filters: Any) -> list[R]:
        """Return the records that match the filters, newest first, up to an optional `limit`.

        `newest` names the column to sort by, which is `created_at` by default.
        """
        return await self._db.read(lambda db: self.find_in(db, **filters))

    async def first(self, **filters: Any) -> R | None:
        return next(iter(await self.find(limit=1, **filters)), None)

    async def get(self, record_id: str) -> R:
        if (record := await self.first(id=record_id)) is None:
            raise LookupError(f"{self._table.name} has no row {record_id}")
        return record

    async def columns(self, *names: str, **filters: Any) -> Sequence[Any]:
        """Like `find`, but return only the named columns, so that no JSON body is parsed."""
        return await self._db.rows(self._select(*names, **filters))

    async def count(self, **filters: Any) -> int:
        query = sa.select(sa.func.count()).select_from(self._table).where(*self._where(**filters))
        return await self._db.read(lambda db: db.execute(query).scalar_one())

    async def earliest(self, **filters: Any) -> datetime | None:
        query = sa.select(sa.func.min(self._table.c.created_at)).where(*self._where(**filters))
        first = await self._db.read(lambda db: db.scalar(query))
        return None if first is None else datetime.fromtimestamp(first, UTC)

    def add_in(self, tx: Transaction, *records: R) -> list[R]:
        insert = self._db.insert(self._table).on_conflict_do_nothing().returning(sa.literal(1))
        return [record for record in records if tx.db.execute(insert, self._row(record)).first()]

    async def add(self, *records: R, wakes: Iterable[Wake] = ()) -> list[R]:
        """Insert records in one transaction, skipping existing keys. Returns the ones inserted."""
        if not records:
            return []
        return await self._work.commit(lambda tx: self.add_in(tx, *records), wakes)

    def put_in(self, tx: Transaction, record: R) -> None:
        assert not isinstance(record, StateMachine), "this would skip the transition check"
        row, insert, key = self._row(record), self._db.insert(self._table), self._table.primary_key
        tx.db.execute(insert.on_conflict_do_update(index_elements=key, set_=row), row)

    async def put(self, record: R, *wakes: Wake) -> None:
        """Insert a record, or replace the one that has the same primary key."""
        await self._work.commit(lambda tx: self.put_in(tx, record), wakes)

    async def delete(self, *wakes: Wake, **filters: Any) -> None:
        delete = self._table.delete().where(*self._where(**filters))
        await self._work.commit(lambda tx: tx.db.execute(delete), wakes)

    def lock_in(self, tx: Transaction, record_id: str) -> R:
        query = sa.select(self._table.c.body).filter_by(id=record_id).with_for_update()
        return self._model.parse(tx.db.execute(query).scalar_one())

    def update_in(self, tx: Transaction, locked: R, new: R) -> R:
        """Replace a locked record with `new`. Raises IllegalTransition for a forbidden state."""
        if new is not locked:
            row = self._row(new)
            if isinstance(locked, StateMachine) and not locked.may_become(row["state"]):
                raise IllegalTransition(f"{row['id']}: {locked.state} to {row['state']}")
            tx.db.execute(self._table.update().filter_by(id=row["id"]), row)
        return new

    def change_in(self, tx: Transaction, record_id: str, how: Callable[[R], R]) -> R:
        locked = self.lock_in(tx, record_id)
        return self.update_in(tx, locked, how(locked))

    async def change(self, record_id: str, how: Callable[[R], R], *wakes: Wake) -> R:
        """Lock a record, apply a function to it and store the result, in one transaction."""
        return await self._work.commit(lambda tx: self.change_in(tx, record_id, how), wakes)

    async def set(self, record_id: str, *wakes: Wake, **fields: Any) -> R:
        return await self.change(record_id, lambda record: record.replace(**fields), *wakes)
