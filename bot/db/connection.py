"""Transactions on SQLite or PostgreSQL, off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bot.errors import BadInput, Unavailable

T = TypeVar("T")

_THREADS = 6
_MIGRATION_LOCK = 0x7768_6565_6C67


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise BadInput("DATABASE_URL must be sqlite:///FILE or postgresql://USER@HOST/NAME.")


class Connections:
    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = sa.create_engine(self.url, connect_args={"timeout": 30})
            sa.event.listen(self.engine, "connect", _leave_transactions_to_us)
        else:
            self.engine = sa.create_engine(
                self.url,
                pool_size=_THREADS,
                pool_pre_ping=True,
                connect_args={"connect_timeout": 5},
            )
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="db")
        # SQLite's own wait for its one writer polls with growing sleeps; a lock hands over at once.
        self._sqlite_writer = Lock()

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    async def read(self, query: Callable[[sa.Connection], T]) -> T:
        return await self._offload(self._read, query)

    async def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Run a function in one transaction."""
        return await self._offload(self._write, change)

    async def _offload(self, how: Callable[[Any], Any], what: Callable[[sa.Connection], T]) -> T:
        try:
            result: T = await asyncio.get_running_loop().run_in_executor(self._threads, how, what)
        except sa.exc.OperationalError as error:
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(f"The database at {self.url} did not answer: {cause}") from error
        return result

    def _read(self, query: Callable[[sa.Connection], T]) -> T:
        with self.engine.connect() as connection:
            return query(connection)

    def _write(self, change: Callable[[sa.Connection], T]) -> T:
        if not self.is_sqlite:
            with self.engine.begin() as connection:
                return change(connection)
        with self._sqlite_writer, self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return change(connection)

    async def migrate(self) -> None:
        """Bring the tables up to date. Several processes may do so at once."""
        try:
            if self.is_sqlite:
                await self.read(lambda c: c.exec_driver_sql("PRAGMA journal_mode=WAL").scalar())
            await self.write(self._upgrade)
        except sa.exc.DatabaseError as error:
            raise BadInput(f"Cannot use the database at {self.url}: {error.orig}") from error

    def _upgrade(self, connection: sa.Connection) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        if not self.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = Config(attributes={"connection": connection})
        scripts = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            message = f"The database at {self.url} is of a newer wheelgate: {error}. Upgrade."
            raise BadInput(message) from None

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()


def _leave_transactions_to_us(connection: Any, _record: Any) -> None:
    """The driver would begin only at the first write, after the read that it depends on."""
    connection.isolation_level = None
