"""The `wheelgate serve` command, which runs the GitHub App's server until it is stopped."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from bot.logs import configure_logs, log
from bot.settings import Settings
from handlers.web.server import running

EXIT_SECONDS = 23
"""Seconds from SIGTERM to a forced exit, in case work hangs. Hosts send SIGKILL after 30."""


def serve() -> None:
    """Run the GitHub App, as the environment sets it up, until SIGTERM or Ctrl-C."""
    serve_until_stopped(Settings(), time.time)


def serve_until_stopped(settings: Settings, clock: Callable[[], float]) -> None:
    configure_logs()
    asyncio.run(_serve(settings, clock))


async def _serve(settings: Settings, clock: Callable[[], float]) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal(*_: object) -> None:
        _exit_within(EXIT_SECONDS)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop.set)

    # Unlike `loop.add_signal_handler`, this works even while a call blocks the event loop.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    async with running(settings, clock) as server:
        # A garbage collection of all imported objects would stall webhooks for a tenth of a second.
        gc.freeze()
        gc.set_threshold(20_000)
        # A webhook takes the GIL dozens of times, and waits this long behind each busy thread.
        sys.setswitchinterval(0.001)
        log.info("listening", url=server.url)
        await stop.wait()
        log.info("draining")
    log.info("stopped")
    # Another replica may take over the work now, so a thread stuck in a store must not resume.
    _exit_within(0.5)


def _exit_within(seconds: float) -> None:
    """Force the process to exit after a delay, without waiting for threads.

    Work that this interrupts stays in the queue and is run again.
    """
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()
