"""Gives commands access to the server's settings and database, and defines --actor."""

import getpass
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import typer

from bot.db.connection import parse_url
from bot.errors import BadInput
from bot.logs import configure_logs
from bot.markdown import plain
from bot.settings import Settings
from bot.work.context import Context, open_context

Actor = Annotated[str | None, typer.Option(help="Who is recorded. Default: your login here.")]


def actor_name(given: str | None) -> str:
    return plain(given or getpass.getuser(), 100)


def server_settings() -> Settings:
    """Load the server's settings, and raise BadInput if its SQLite file does not exist.

    Creating the file would give the command a database that no server reads.
    """
    settings = Settings()
    url = parse_url(settings.database_url)
    if url.get_backend_name() == "sqlite" and not (path := Path(url.database or "")).is_file():
        raise BadInput(
            f"There is no database at {path.absolute()}. Run this in the directory where "
            "`wheelgate serve` was started, or set the server's DATABASE_URL. If it is lost, "
            "why, audit, yank and unyank work without it, given --policy FILE."
        )
    return settings


@asynccontextmanager
async def server_context(repository: str | None) -> AsyncIterator[tuple[Context, str]]:
    """Connect to the server's database. Yield the `Context` and the chosen repository's name."""
    Settings().config()  # With no environment at all, report that and not the missing database.
    configure_logs(logging.ERROR)
    async with open_context(server_settings()) as context:
        yield context, context.config.choose(repository)
