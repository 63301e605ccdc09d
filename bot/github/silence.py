"""A circuit breaker for repositories whose GitHub API calls time out.

Promotions to one release store run in turn, so a hanging repository would delay all the others.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar

from cachetools import TTLCache

from bot.clock import ForwardClock
from bot.errors import Unavailable

SHARED_READ_SECONDS = 12  # GitHub itself gives up after 10.
"""The time-out for GitHub reads while working on a release store that several repositories use."""
SILENT_SECONDS = 120
"""How long the circuit breaker stays open after a time-out, unless GitHub answers another call."""
_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)")

shared_work = ContextVar("shared_work", default=False)
"""True during work on a release store that several repositories share. GitHub reads fail fast."""


class CircuitBreaker:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._silent = TTLCache[str, bool](10_000, SILENT_SECONDS, timer=ForwardClock(clock))

    def read_deadline(self, path: str) -> float | None:
        """Return the time-out for a GET of `path`, or None for the default.

        During work on a shared release store, raises Unavailable if the repository just timed out.
        """
        found = _REPOSITORY.search(path)
        if not (found and shared_work.get()):
            return None
        if found[1] in self._silent:
            raise Unavailable(f"GitHub does not answer for {found[1]}, so others go first.")
        return SHARED_READ_SECONDS

    def note(self, path: str, *, answered: bool) -> None:
        if (found := _REPOSITORY.search(path)) and answered:
            self._silent.pop(found[1], None)
        elif found:
            self._silent[found[1]] = True
