"""Runs SQLite or PostgreSQL transactions on threads, so that they never block the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bot.errors import BadInput, Unavailable

T = TypeVar("T")

_THREADS = 6
_MIGRATION_LOCK = 0x7768_6565_6C67
_MIGRATIONS = Path(__file__).with_name("migrations")
# Without these, a query to a host that has vanished would hang for hours.
_POSTGRES_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
# PostgreSQL raises InternalError when it is read-only, as after a fail-over.
_OUTAGES = (sa.exc.OperationalError, sa.exc.InternalError)


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if "@" in (url.host or ""):
        # Every later message would show the rest of the password as the host.
        raise BadInput("The password in DATABASE_URL holds an @. Write it as %40.")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise BadInput("DATABASE_URL must be sqlite:///FILE or postgresql://USER@HOST/NAME.")


class Connections:
    """A connection pool, with the threads that run queries and migrations on it."""

    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # The connection that was used last has the warmest caches.
        create = partial(
            sa.create_engine, pool_size=_THREADS + 1, pool_use_lifo=True, hide_parameters=True
        )
        if self.is_sqlite:
            self.engine = create(self.url, connect_args={"timeout": 30})
            sa.event.listen(self.engine, "connect", _set_up_sqlite)
        else:
            self.engine = create(self.url, pool_pre_ping=True, connect_args=_POSTGRES_TIMEOUTS)
            sa.event.listen(self.engine, "connect", _end_abandoned_transactions)
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="db")
        # SQLite allows one writer. Queueing writes on one thread avoids its slow lock polling.
        self._writers = ThreadPoolExecutor(1, "db-writer") if self.is_sqlite else self._threads

    def __str__(self) -> str:
        """Return the database's URL without its password, which may also be in the query."""
        return str(self.url.set(drivername=self.url.get_backend_name(), query={}))

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    async def read(self, query: Callable[[sa.Connection], T]) -> T:
        return await self._offload(self._threads, partial(self._read, query))

    async def rows(self, query: sa.Executable) -> Sequence[Any]:
        return await self.read(lambda db: db.execute(query).all())

    async def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Run a function in one transaction."""
        return await self._offload(self._writers, partial(self._write, change))

    async def _offload(self, threads: ThreadPoolExecutor, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, call)
        except (sa.exc.DataError, OverflowError, UnicodeEncodeError) as error:
            raise BadInput("A name or number is beyond what the database can hold.") from error
        except sa.exc.DBAPIError as error:
            if not (isinstance(error, _OUTAGES) or error.connection_invalidated):
                raise
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(f"The database at {self} did not answer: {cause}") from error

    def _read(self, query: Callable[[sa.Connection], T]) -> T:
        with self.engine.connect() as connection:
            return query(connection)

    def _write(self, change: Callable[[sa.Connection], T]) -> T:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            return change(connection)

    async def migrate(self) -> None:
        """Bring the tables up to date. Several processes may do so at once."""
        with self._setting_up():
            current = await self.read(_is_current)
            if self.is_sqlite:
                # A database that was restored from a backup may be current but not in WAL mode.
                await self.read(_use_write_ahead_log)
            if not current:
                await self.write(self._upgrade)

    async def migrate_with(self, library: Callable[[], None]) -> None:
        """Run a library's schema migration, such as DBOS's, handling errors as `migrate` does."""
        with self._setting_up():
            await self._offload(self._threads, library)

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DatabaseError as error:
            cause = str(error.orig).partition("\n")[0]
            raise BadInput(f"Cannot use the database at {self}: {cause}") from error

    def _upgrade(self, connection: sa.Connection) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        if not self.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            message = f"The database at {self} is of a newer wheelgate: {error}. Upgrade."
            raise BadInput(message) from None

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._writers.shutdown(cancel_futures=True)
        self.engine.dispose()


def _is_current(connection: sa.Connection) -> bool:
    """Tell if the newest migration is applied, without the slow import of Alembic."""
    if not sa.inspect(connection).has_table("app_version"):
        return False
    newest = max(path.name[1:5] for path in (_MIGRATIONS / "versions").glob("v*.py"))
    return bool(connection.scalar(sa.text("SELECT version_num FROM app_version")) == newest)


def _use_write_ahead_log(connection: sa.Connection) -> None:
    """Switch SQLite to WAL mode, retrying while another process is making the same switch."""
    for _ in range(100):
        with suppress(sa.exc.OperationalError):
            connection.exec_driver_sql("PRAGMA journal_mode=WAL").scalar()
            return
        time.sleep(0.05)
    connection.exec_driver_sql("PRAGMA journal_mode=WAL").scalar()


def _end_abandoned_transactions(connection: Any, _record: Any) -> None:
    """Have PostgreSQL end idle transactions, so that a frozen replica loses its locks."""
    connection.execute("SET idle_in_transaction_session_timeout = '30s'")
    connection.commit()


def _set_up_sqlite(connection: Any, _record: Any) -> None:
    # We begin transactions ourselves. The driver would wait for a write, leaving out earlier reads.
    connection.isolation_level = None
    # Keep the page cache small, since a write on any other connection invalidates it.
    connection.execute("PRAGMA cache_size = -256")
