"""Notes: a typed key-value store for small state, addressed by kind, scope and id.

A scope is usually a repository's name. Data that must be searched or sorted gets its own table.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from bot.db.schema import note
from bot.model import Model
from bot.work.queue import Transaction, WorkQueue

N = TypeVar("N", bound=Model)


@dataclass(frozen=True)
class Kind(Generic[N]):
    """A kind of note: its stored name, the model of its values, and how long they are kept."""

    name: str
    """The kind's name, which is stored with each note and so must never change.

    To add a field to the kind's model, give the field a default or define a new kind.
    """
    model: type[N]
    keep_days: int | None = None
    """Notes are pruned this long after they were last written. None keeps them."""


class Notes:
    def __init__(self, work: WorkQueue) -> None:
        self._work, self._db = work, work.connections

    def _row(self, kind: Kind[N], scope: str, name: str, value: N) -> dict[str, Any]:
        expires_at = kind.keep_days and self._work.clock() + kind.keep_days * 86400
        key = {"kind": kind.name, "scope": scope, "id": name}
        return key | {"expires_at": expires_at, "body": value.model_dump_json()}

    async def get(self, kind: Kind[N], scope: str, name: str = "") -> N | None:
        query = sa.select(note.c.body).filter_by(kind=kind.name, scope=scope, id=name)
        body = await self._db.read(lambda db: db.scalar(query))
        return None if body is None else kind.model.model_validate_json(body)

    async def all(self, kind: Kind[N], scope: str) -> list[N]:
        rows = await self._db.rows(sa.select(note.c.body).filter_by(kind=kind.name, scope=scope))
        return [kind.model.model_validate_json(row.body) for row in rows]

    def get_locked_in(self, tx: Transaction, kind: Kind[N], scope: str, name: str) -> N | None:
        query = sa.select(note.c.body).filter_by(kind=kind.name, scope=scope, id=name)
        body = tx.db.scalar(query.with_for_update())
        return None if body is None else kind.model.model_validate_json(body)

    def by_scope_in(self, db: sa.Connection, kind: Kind[N]) -> dict[str, N]:
        """Read all stored values of one kind, by scope, which is usually a repository's name.

        The kind must store at most one value for each scope.
        """
        rows = db.execute(sa.select(note.c.scope, note.c.body).filter_by(kind=kind.name))
        return {scope: kind.model.model_validate_json(body) for scope, body in rows}

    async def by_scope(self, kind: Kind[N]) -> dict[str, N]:
        return await self._db.read(lambda db: self.by_scope_in(db, kind))

    def put_in(self, tx: Transaction, kind: Kind[N], scope: str, name: str, value: N) -> None:
        row, insert = self._row(kind, scope, name, value), self._db.insert(note)
        tx.db.execute(insert.on_conflict_do_update(index_elements=note.primary_key, set_=row), row)

    async def put(self, kind: Kind[N], scope: str, name: str, value: N) -> None:
        await self._work.commit(lambda tx: self.put_in(tx, kind, scope, name, value))

    def add_in(self, tx: Transaction, kind: Kind[N], scope: str, name: str, value: N) -> bool:
        """Store a note unless it already exists. Returns True if this call stored it."""
        insert = self._db.insert(note).on_conflict_do_nothing().returning(note.c.id)
        return tx.db.execute(insert, self._row(kind, scope, name, value)).first() is not None

    def delete_in(self, tx: Transaction, kind: Kind[N], scope: str, name: str) -> bool:
        delete = note.delete().filter_by(kind=kind.name, scope=scope, id=name)
        return tx.db.execute(delete).rowcount > 0

    async def delete(self, kind: Kind[N], scope: str, name: str = "") -> bool:
        return await self._work.commit(lambda tx: self.delete_in(tx, kind, scope, name))
