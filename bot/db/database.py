"""Everything that wheelgate stores in its database."""

from collections.abc import Callable

from bot.builds.model import Build
from bot.db import schema
from bot.db.connection import Connections
from bot.db.notes import Notes
from bot.db.records import Records
from bot.releases.model import Promotion
from bot.work.queue import WorkQueue
from bot.work.replicas import Replicas


class Database:
    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self.connections = Connections(url)
        self.builds = Records(self.connections, schema.build, Build)
        self.promotions = Records(self.connections, schema.promotion, Promotion)
        self.notes = Notes(self.connections, clock)
        self.work = WorkQueue(self.connections, clock)
        self.replicas = Replicas(self.connections)
