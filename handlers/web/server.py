"""Starts and stops the server: its database, work queue and HTTP routes."""

import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from bot.db.lock import server_lock
from bot.errors import Refused
from bot.files import read_text
from bot.notify.endpoint import endpoint_of
from bot.settings import Settings
from bot.signing.envelope import signer_of
from bot.work.context import Context, open_context
from bot.work.engine import run_engine
from bot.work.inbox import Inbox
from handlers.web import health, metrics, status, webhook
from handlers.web.dashboard import pages
from handlers.web.dashboard.errors import error_pages
from handlers.web.state import CONTEXT, ENGINE, INBOX
from handlers.work import FLOWS


@dataclass(frozen=True)
class Server:
    """A running server: the URL at which it listens, and its `Context`."""

    url: str
    context: Context


@asynccontextmanager
async def running(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Server]:
    _check(settings)
    async with AsyncExitStack() as parts:
        parts.enter_context(server_lock(settings.database_url))
        listener = parts.enter_context(_bind(settings))
        context = await parts.enter_async_context(open_context(settings, clock))
        engine = await parts.enter_async_context(run_engine(context, FLOWS))
        app = web.Application(client_max_size=webhook.MAX_BODY, middlewares=[error_pages])
        app[CONTEXT], app[ENGINE], app[INBOX] = context, engine, Inbox(context.db.work)
        for part in (webhook, health, metrics, status, pages):
            app.add_routes(part.routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        parts.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        yield Server(f"http://{settings.host}:{runner.addresses[0][1]}", context)


def _check(settings: Settings) -> None:
    """Validate the settings and local policy files, so that a mistake fails at start-up."""
    _ = settings.webhook_secrets, settings.port, settings.lease_seconds, settings.sweep_seconds
    signer_of(settings)
    config = settings.config()
    for name, receiver in config.receivers.items():
        endpoint_of(settings, name, receiver)
    for repository in config.repositories.values():
        if repository.policy:
            repository.checked_policy(read_text(Path(repository.policy)), repository.policy)


def _bind(settings: Settings) -> socket.socket:
    """Bind the port, but do not listen yet. A port in use then fails before any work starts."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except (OSError, TypeError) as error:
        listener.close()
        place = f"{settings.host}:{settings.port}"
        raise Refused(f"Cannot listen on {place}: {error}. Check HOST and PORT.") from None
    return listener
