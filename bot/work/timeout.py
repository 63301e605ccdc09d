"""An asyncio time-out that fires on time even if the work is stuck waiting for a thread."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from bot.errors import Unavailable

T = TypeVar("T")


async def within(seconds: float, subject: str, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and raise Unavailable if it takes longer than `seconds`.

    Unlike `asyncio.wait_for`, this does not wait for the cancelled work to end. A blocked thread
    may therefore still be running, and must be safe alongside whatever the caller does next.
    """
    task = asyncio.create_task(work)
    try:
        if (await asyncio.wait([task], timeout=seconds))[0]:
            return task.result()
    finally:
        task.cancel()
    raise Unavailable(f"{subject} did not answer within {seconds:g} s.")
