"""The whole server: the database, the engine and the routes."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from bot.db.inbox import Inbox
from bot.errors import Refused
from bot.files import read_text
from bot.flows.context import Context, open_context
from bot.flows.engine import run_engine
from bot.settings import Settings
from handlers.web import dashboard, health, status, webhook
from handlers.web.state import CONTEXT, ENGINE, INBOX
from handlers.work import FLOWS


@dataclass(frozen=True)
class Server:
    url: str
    context: Context


@asynccontextmanager
async def running(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Server]:
    _check(settings)
    async with open_context(settings, clock) as context, run_engine(context, FLOWS) as engine:
        app = web.Application(client_max_size=webhook.MAX_BODY + 1)
        app[CONTEXT], app[ENGINE], app[INBOX] = context, engine, Inbox(context.db.work)
        app.add_routes([*webhook.routes, *health.routes, *status.routes, *dashboard.routes])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
        await runner.setup()
        try:
            await _listen(runner, settings)
            yield Server(f"http://{settings.host}:{runner.addresses[0][1]}", context)
        finally:
            await runner.cleanup()


def _check(settings: Settings) -> None:
    """Refuse to start on what could only fail later."""
    _ = settings.webhook_secrets, settings.port, settings.lease_seconds, settings.sweep_seconds
    for repository in settings.config().repositories.values():
        if repository.policy:
            repository.checked_policy(read_text(Path(repository.policy)), repository.policy)


async def _listen(runner: web.AppRunner, settings: Settings) -> None:
    try:
        await web.TCPSite(runner, settings.host, settings.port).start()
    except OSError as error:
        place = f"{settings.host}:{settings.port}"
        raise Refused(f"Cannot listen on {place}: {error.strerror}. Check HOST and PORT.") from None
