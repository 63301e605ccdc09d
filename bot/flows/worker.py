"""One turn of one key: take its messages, call its flow, and note how that went."""

import asyncio
from collections.abc import Mapping

import structlog

from bot.db.work import PARKED_AFTER, TURN_SECONDS
from bot.errors import WheelgateError
from bot.flows.context import Context, Flow
from bot.github.errors import RateLimited, Shadowed

PARKED_SECONDS = 3600
_UNSCOPED = ("sweep", "source", "release", "deliveries")

log = structlog.get_logger()


def backoff(failures: int) -> float:
    return PARKED_SECONDS if failures >= PARKED_AFTER else float(2 ** (failures - 1))


async def take_turn(context: Context, flows: Mapping[str, Flow], key: str) -> None:
    """Only a database that does not answer makes this raise."""
    work = context.db.work
    kind, _, subject = key.partition(":")
    messages = await work.begin(key)
    again_in = None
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
            seconds = limit.seconds
            log.warning("rate limited", seconds=seconds)
            await work.postpone(key, lambda _: seconds, None)
            return
        except Exception as error:
            expected = isinstance(error, WheelgateError)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            log.warning("work failed", error=cause, exc_info=not expected)
            await work.postpone(key, backoff, cause[:1000].replace("\0", ""))
            return
    await work.finish(key, list(messages), again_in)
