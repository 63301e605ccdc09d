"""One turn of one key: take its messages, call its flow, and note how that went."""

import asyncio
import time
from collections.abc import Mapping

import structlog

from bot import metrics
from bot.errors import WheelgateError
from bot.github.errors import RateLimited, Shadowed
from bot.work.context import Context, Flow
from bot.work.queue import TURN_SECONDS

PARKED_SECONDS = 3600
"""The longest pause between two tries."""
_UNSCOPED = ("sweep", "source", "release", "deliveries")

log = structlog.get_logger()


def backoff(failures: int) -> float:
    """It doubles, so work resumes within as long again as an outage lasted."""
    return float(min(2 ** min(failures - 1, 12), PARKED_SECONDS))


async def take_turn(context: Context, flows: Mapping[str, Flow], key: str) -> None:
    """Only a database that does not answer makes this raise."""
    work, began = context.db.work, time.monotonic()
    kind, _, subject = key.partition(":")
    messages = await work.begin(key)
    again_in, outcome = None, "done"
    with structlog.contextvars.bound_contextvars(work=key, deliveries=list(messages)[:5]):
        try:
            if kind not in flows:
                raise WheelgateError(f"This release of wheelgate has no flow '{kind}'.")
            if kind in _UNSCOPED or context.config.served(subject.partition(":")[0]):
                async with asyncio.timeout(TURN_SECONDS):
                    again_in = await flows[kind](context, subject, list(messages.values()))
        except Shadowed:
            log.info("write withheld in shadow mode")
        except RateLimited as limit:
            outcome, seconds = "limited", limit.seconds
            log.warning("rate limited", seconds=seconds)
            await work.postpone(key, lambda _: seconds, None)
        except Exception as error:
            outcome, expected = "failed", isinstance(error, WheelgateError)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            log.warning("work failed", error=cause, exc_info=not expected)
            await work.postpone(key, backoff, _storable(cause))
    if outcome == "done":
        await work.finish(key, list(messages), again_in)
    metrics.TURNS.labels(kind, outcome).inc()
    metrics.TURN_SECONDS.labels(kind).observe(time.monotonic() - began)


def _storable(cause: str) -> str:
    return cause[:1000].replace("\0", "").encode(errors="replace").decode() or "No reason given."
