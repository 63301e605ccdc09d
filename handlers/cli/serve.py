"""wheelgate serve"""

import asyncio
import signal

import structlog

from bot.logs import configure_logs
from bot.settings import Settings
from handlers.web.server import running


def serve() -> None:
    """Run the GitHub App, as the environment sets it up, until SIGTERM or Ctrl-C."""
    configure_logs()
    asyncio.run(_serve(Settings()))


async def _serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with running(settings) as server:
        structlog.get_logger().info("listening", url=server.url)
        await stop.wait()
