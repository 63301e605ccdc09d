"""The `Context` that is passed to all background work, and the functions that open it."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, ParamSpec, TypeVar

from bot.config import ServerConfig
from bot.db.database import Database
from bot.github.app import App
from bot.github.repository import Repository
from bot.sessions import open_session
from bot.settings import Settings
from bot.work.keys import Key
from bot.work.names import Names
from bot.work.queue import Messages, Wake

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """What background work needs: settings, database, GitHub App, clock and threads."""

    settings: Settings
    config: ServerConfig
    db: Database
    app: App
    names: Names
    clock: Callable[[], float]
    threads: ThreadPoolExecutor

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.clock(), UTC)

    def today(self) -> date:
        return self.now().date()

    def in_shadow(self, repository: str) -> bool:
        return self.config.repositories[repository].shadow

    def may_write(self, repository: str, store: str) -> bool:
        return not self.in_shadow(repository) and self.config.repositories[repository].allows(store)

    async def github(self, repository: str) -> Repository:
        """Return a GitHub client for a repository in the server's config.

        In shadow mode, the client's writes raise Shadowed. If the repository was renamed and the
        config still has the old name, this method and the client's calls raise Renamed.
        """
        await self.names.require(repository)
        return await self.app.repository(repository, shadow=self.in_shadow(repository))

    async def wake(self, *wakes: Wake) -> None:
        await self.db.work.wake(*wakes)

    async def blocking(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a blocking function, such as an S3 request, on a thread."""
        call = self.threads.submit(function, *args, **kwargs)
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            # A thread cannot be stopped. Wait for it, so that it cannot overlap with a retry.
            if not call.cancel():
                await asyncio.gather(asyncio.wrap_future(call), return_exceptions=True)
            raise


Flow = Callable[[Context, Any, Messages], Awaitable[float | None]]
"""The handler for one kind of work-queue key, called with the key and its unread messages.

A handler returns the seconds until it should be called again, or None. Each call cancels the timer
of the previous call. A handler may be interrupted anywhere, and then gets the same messages again.
"""
Flows = Mapping[type[Key], Flow]


@asynccontextmanager
async def open_context(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Context]:
    config = settings.config()
    async with open_session() as http:
        app = App(http, settings.github_url, settings.app_id, settings.private_key, clock)
        async with open_database(settings, clock) as db:
            names = Names(config, db, app)
            app.check_rename = names.recheck
            # Unbounded, since hung calls would fill any pool. The scheduler limits concurrency.
            threads = ThreadPoolExecutor(sys.maxsize, thread_name_prefix="store")
            try:
                yield Context(settings, config, db, app, names, clock, threads)
            finally:
                threads.shutdown(wait=False, cancel_futures=True)


@asynccontextmanager
async def open_database(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Database]:
    db = Database(settings.database_url, clock)
    try:
        await db.connections.migrate()
        yield db
    finally:
        db.connections.close()
