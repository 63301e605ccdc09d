"""Handles a work-queue key once: reads its messages, calls its handler, records the outcome."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from structlog.contextvars import bound_contextvars

from bot import metrics
from bot.errors import Unavailable, WheelgateError
from bot.github.errors import RateLimited, Shadowed
from bot.github.limits import as_presubmit
from bot.github.silence import shared_work
from bot.logs import log
from bot.work import keys
from bot.work.context import Context, Flows
from bot.work.keys import Key, Priority, parse_key
from bot.work.names import Renamed
from bot.work.queue import TURN_SECONDS

PARKED_SECONDS = 3600
"""The longest pause before failed work is retried."""
GITHUB_TURN_SECONDS = 10 * 60
"""The time limit for handling one run, check, pull request or commit, where no file is copied."""


def backoff(failures: int) -> float:
    """Return the seconds to wait before retrying failed work, doubling with each failure."""
    return float(min(2 ** min(failures - 1, 12), PARKED_SECONDS))


async def take_turn(
    context: Context, flows: Flows, name: str, priority: Priority
) -> Exception | None:
    """Call the handler of the work-queue key `name`, and return the handler's error or None.

    Failed work is scheduled for a retry. This raises only if the database is down.
    """
    work, began = context.db.work, time.monotonic()
    messages = await work.begin(name)
    again_in, outcome, kind = None, "done", "unknown"
    failure: Exception | None = None
    with (
        bound_contextvars(work=name, deliveries=list(messages)[:5]),
        as_presubmit(priority == Priority.PRESUBMIT),
    ):
        try:
            if (key := parse_key(name, flows)) is None:
                raise WheelgateError(f"This release of wheelgate has no flow for '{name}'.")
            kind = key.kind
            async with _deadline(key):
                if not isinstance(key, keys.ServedKey) or context.config.served(key.repository):
                    await _check_name(context, key)
                    shared_work.set(_is_shared(context, key))  # Each turn has a task of its own.
                    again_in = await flows[type(key)](context, key, list(messages.values()))
                elif await context.names.forward(key.repository):
                    # The messages moved to the new name's key, and must stay unread.
                    messages = {}
        except Shadowed:
            log.info("write withheld in shadow mode")
        except RateLimited as limit:
            outcome, failure, seconds = "limited", limit, limit.seconds
            log.warning("rate limited", seconds=seconds)
            await work.postpone(name, lambda _: seconds, None)
        except Renamed as renamed:
            outcome, failure = "renamed", renamed
            await work.postpone(name, lambda _: context.settings.sweep_seconds, None)
        except Exception as error:
            outcome, failure, expected = "failed", error, isinstance(error, WheelgateError)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            log.warning("work failed", error=cause, exc_info=not expected)
            await work.postpone(name, backoff, _storable(cause))
    if failure is None:
        await work.finish(name, list(messages), again_in)
    metrics.TURNS.labels(kind, outcome).inc()
    metrics.TURN_SECONDS.labels(kind).observe(time.monotonic() - began)
    return failure


@asynccontextmanager
async def _deadline(key: Key) -> AsyncIterator[None]:
    is_short = isinstance(key, keys.RunKey | keys.CheckKey | keys.PullKey | keys.CommitKey)
    seconds = GITHUB_TURN_SECONDS if is_short else TURN_SECONDS
    try:
        async with asyncio.timeout(seconds) as timeout:
            yield
    except TimeoutError:
        if not timeout.expired():
            raise
        raise Unavailable(
            f"Stopped after {seconds / 60:.0f} minutes. Check that GitHub and the stores answer."
        ) from None


def _is_shared(context: Context, key: Key) -> bool:
    """Tell if a work-queue key is for a release store that several repositories promote to."""
    served = context.config.repositories.values()
    return isinstance(key, keys.ReleaseKey) and sum(c.allows(key.store) for c in served) > 1


async def _check_name(context: Context, key: Key) -> None:
    """Handle a rename of the key's repository before its work starts.

    Data under former names is moved. Raises Renamed if the server's config has an outdated name.
    """
    # The handler of RepositoryKey asks GitHub itself, and so notices a rename that was undone.
    asks_itself = isinstance(key, keys.RepositoryKey) and await context.names.known(key.repository)
    if isinstance(key, keys.ServedKey) and not asks_itself:
        await context.names.require(key.repository)


def _storable(cause: str) -> str:
    return cause[:1000].replace("\0", "").encode(errors="replace").decode() or "No reason given."
