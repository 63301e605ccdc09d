"""The entry point to the database: the work queue, notes, runs and promotions."""

from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from bot.builds.model import Build, RunRecord
from bot.db import schema
from bot.db.connection import Connections
from bot.db.notes import Notes
from bot.db.records import R, Records
from bot.releases.model import Promotion
from bot.work.queue import WorkQueue
from bot.work.replicas import Replicas


class Database:
    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self.connections = Connections(url)
        self.work = WorkQueue(self.connections, clock)
        self.replicas = Replicas(self.connections)
        self.notes = Notes(self.work)
        self.runs = self.records(RunRecord)
        """All kinds of run record: builds, follow-ups, and refs that could not be planned."""
        self.builds = Records(self.work, Build, kind="build")
        self.promotions = self.records(Promotion)

    def records(self, model: type[R]) -> Records[R]:
        return Records(self.work, model)

    async def prune(self) -> None:
        """Delete the rows that have expired."""
        for table in (table for table in schema.metadata.sorted_tables if "expires_at" in table.c):
            expired = table.delete().where(table.c.expires_at < self.work.clock())
            await self.connections.write(partial(sa.Connection.execute, statement=expired))
