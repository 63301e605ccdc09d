"""A file lock that stops two servers from using the same SQLite database."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.db.connection import parse_url
from bot.errors import BadInput, Refused


class DatabaseInUse(Refused):
    """Another server is already using this SQLite file."""


@contextmanager
def server_lock(database_url: str) -> Iterator[None]:
    """Hold an exclusive lock on a SQLite database, or raise DatabaseInUse. No-op for PostgreSQL."""
    url = parse_url(database_url)
    if url.get_backend_name() != "sqlite":
        yield
        return
    database = Path(str(url.database)).resolve()
    try:
        # Lock a separate file: closing the database file would drop SQLite's own locks on it.
        file = Path(f"{database}.lock").open("a")  # noqa: SIM115
    except OSError as error:
        message = f"Cannot use the database at {database}: {error.strerror}. Check DATABASE_URL."
        raise BadInput(message) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DatabaseInUse(
                f"Another server is using {database}. "
                "Stop it first, or set DATABASE_URL to PostgreSQL to run several."
            ) from None
        yield
