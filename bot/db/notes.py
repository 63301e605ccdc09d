"""Small typed state that a flow keeps for itself, found by kind, scope and id."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from bot.db.connection import Connections
from bot.db.parsed import parse
from bot.db.schema import note
from bot.model import Model

N = TypeVar("N", bound=Model)


@dataclass(frozen=True)
class Kind(Generic[N]):
    name: str
    """Stored with each note, so it is permanent. A new shape needs defaults, or a new name."""
    model: type[N]
    keep_days: int | None = None
    """Notes are pruned this long after they were last written. None keeps them."""


class Notes:
    def __init__(self, connections: Connections, clock: Callable[[], float]) -> None:
        self._db, self._clock = connections, clock

    def _row(self, kind: Kind[N], scope: str, name: str, value: N) -> dict[str, Any]:
        expires_at = kind.keep_days and self._clock() + kind.keep_days * 86400
        key = {"kind": kind.name, "scope": scope, "id": name}
        return key | {"expires_at": expires_at, "body": value.model_dump_json()}

    async def get(self, kind: Kind[N], scope: str, name: str = "") -> N | None:
        query = sa.select(note.c.body).filter_by(kind=kind.name, scope=scope, id=name)
        body = await self._db.read(lambda db: db.scalar(query))
        return None if body is None else parse(kind.model, body)

    async def all(self, kind: Kind[N], scope: str) -> dict[str, N]:
        query = sa.select(note.c.id, note.c.body).filter_by(kind=kind.name, scope=scope)
        rows = await self._db.read(lambda db: db.execute(query).all())
        # Sorted here, because PostgreSQL's order depends on its locale.
        return {name: parse(kind.model, body) for name, body in sorted(rows)}

    async def put(self, kind: Kind[N], scope: str, name: str, value: N) -> None:
        row = self._row(kind, scope, name, value)
        upsert = self._db.insert(note).on_conflict_do_update(
            index_elements=note.primary_key, set_=row
        )
        await self._db.write(lambda db: db.execute(upsert, row))

    async def add(self, kind: Kind[N], scope: str, name: str, value: N) -> bool:
        """Store a note unless there is one. True if this call stored it."""
        row = self._row(kind, scope, name, value)
        insert = self._db.insert(note).on_conflict_do_nothing().returning(note.c.id)
        return await self._db.write(lambda db: db.execute(insert, row).first() is not None)

    async def delete(self, kind: Kind[N], scope: str, name: str = "") -> bool:
        delete = note.delete().filter_by(kind=kind.name, scope=scope, id=name)
        return await self._db.write(lambda db: db.execute(delete).rowcount > 0)

    async def prune(self) -> None:
        expired = note.delete().where(note.c.expires_at < self._clock())
        await self._db.write(lambda db: db.execute(expired))
