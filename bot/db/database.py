"""The `Database` object, which gives access to the work queue, notes, runs and promotions."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import sqlalchemy as sa

from bot.builds.model import Build, RunRecord
from bot.db import schema
from bot.db.connection import Connections
from bot.db.notes import Notes
from bot.db.records import R, Records
from bot.releases.model import Promotion
from bot.wheels.search import keys_of
from bot.work.queue import Transaction, WorkQueue
from bot.work.replicas import Replicas


def _hash(key: str) -> int:
    """Hash a search key to a 64-bit integer, which keeps the search index small."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big", signed=True)


class Promotions(Records[Promotion]):
    """The promotions table. Storing a receipt also adds its files to the search index."""

    def add_in(self, tx: Transaction, *records: Promotion) -> list[Promotion]:
        added = super().add_in(tx, *records)
        for promotion in added:
            self._index(tx, promotion)
        return added

    def update_in(self, tx: Transaction, locked: Promotion, new: Promotion) -> Promotion:
        if locked.receipt is None:
            self._index(tx, new)
        return super().update_in(tx, locked, new)

    def _index(self, tx: Transaction, promotion: Promotion) -> None:
        files = promotion.receipt.files if promotion.receipt else ()
        if hashes := {_hash(key) for file in files for key in keys_of(file.name, file.sha256)}:
            row = {"released_at": promotion.at.timestamp(), "promotion_id": promotion.id}
            insert = self._db.insert(schema.search).on_conflict_do_nothing()
            tx.db.execute(insert, [row | {"key_hash": key_hash} for key_hash in hashes])

    async def search(
        self, keys: Iterable[str], limit: int | None = None, **filters: Any
    ) -> list[Promotion]:
        """Return the newest releases that match the filters and have a file under any of `keys`."""
        index, ids = schema.search.c, self._table.c.id
        # A subquery makes the planner start from the key. A join may not.
        fitting = sa.select(ids).where(ids == index.promotion_id, *self._where(**filters))
        query = sa.select(index.promotion_id).where(
            index.key_hash.in_(list(map(_hash, keys))), fitting.scalar_subquery().is_not(None)
        )
        latest = query.order_by(index.released_at.desc()).limit(limit)
        found = await self._db.read(lambda db: set(db.scalars(latest)))
        return await self.find(id=list(found), newest="released_at")

    async def of_run(self, repository: str, run_id: int, **filters: Any) -> list[Promotion]:
        """Find the promotions of one workflow run, in every channel."""
        return await self.find(repository=repository, id_prefix=f"{run_id}-", **filters)


class Database:
    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self.connections = Connections(url)
        self.work = WorkQueue(self.connections, clock)
        self.replicas = Replicas(self.connections)
        self.notes = Notes(self.work)
        self.runs = self.records(RunRecord)
        """The stored builds, follow-up runs, and refs for which no build could be planned."""
        self.builds = Records(self.work, Build, kind="build")
        self.promotions = Promotions(self.work, Promotion)

    def records(self, model: type[R]) -> Records[R]:
        return Records(self.work, model)

    async def prune(self) -> None:
        """Delete the rows that have expired."""
        for table in schema.metadata.sorted_tables:
            if "expires_at" in table.c:
                expired = table.delete().where(table.c.expires_at < self.work.clock())
                await self.connections.write(partial(sa.Connection.execute, statement=expired))
