"""Heartbeats that show which servers are alive, by the database's clock."""

from typing import Any

import sqlalchemy as sa

from bot.clock import TOLERANCE_SECONDS
from bot.db.connection import Connections
from bot.db.schema import replica


class Replicas:
    def __init__(self, connections: Connections) -> None:
        self._db = connections
        self._now: sa.ColumnElement[Any] = (
            (sa.func.julianday("now") - 2440587.5) * 86400
            if connections.is_sqlite
            else sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
        )

    async def beat(self, name: str) -> None:
        insert = self._db.insert(replica).values(id=name, seen_at=self._now)
        upsert = insert.on_conflict_do_update(index_elements=["id"], set_={"seen_at": self._now})
        await self._db.write(lambda db: db.execute(upsert))

    async def alive(self, lease: float) -> set[str]:
        """Return the replicas with a heartbeat in the last `lease` seconds.

        A heartbeat dated in the future, as after the clock went back, is reset to now.
        """
        query = sa.select(replica.c.id, replica.c.seen_at > self._now + TOLERANCE_SECONDS)
        heard = await self._db.rows(query.where(replica.c.seen_at > self._now - lease))
        for name, ahead in heard:
            if ahead:
                await self.beat(name)
        return {name for name, _ in heard}

    async def leave(self, name: str) -> None:
        """Delete this replica's heartbeat, and any other heartbeat that is over a day old."""
        gone = (replica.c.id == name) | (replica.c.seen_at < self._now - 86400)
        await self._db.write(lambda db: db.execute(replica.delete().where(gone)))
