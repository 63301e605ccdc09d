"""A file lock that keeps a second server off a SQLite database."""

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
    """Lock a SQLite file for this process, until it ends in any way. PostgreSQL needs no lock."""
    url = parse_url(database_url)
    if url.get_backend_name() != "sqlite":
        yield
        return
    database = Path(str(url.database)).resolve()
    try:
        # Not the database itself: closing it here would drop SQLite's own locks on it.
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
