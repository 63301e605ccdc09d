"""A time-out that does not wait for a blocked thread."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from bot.errors import Unavailable

T = TypeVar("T")


async def within(seconds: float, subject: str, work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.wait_for`, but it does not wait for a store's thread to end.

    So the work must be safe beside whatever comes next. Raises Unavailable at the deadline.
    """
    task = asyncio.create_task(work)
    try:
        if (await asyncio.wait([task], timeout=seconds))[0]:
            return task.result()
    finally:
        task.cancel()
    raise Unavailable(f"{subject} did not answer within {seconds:g} s.")
