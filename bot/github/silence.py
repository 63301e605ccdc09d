"""A circuit breaker that keeps one unresponsive repository from delaying a shared store."""

import re
from collections.abc import Callable
from contextvars import ContextVar

from cachetools import TTLCache

from bot.clock import ForwardClock
from bot.errors import Unavailable

SHARED_READ_SECONDS = 12
"""The time-out of a read in a shared store's turn. GitHub itself ends a call after 10 s."""
SILENT_SECONDS = 120
"""How long a shared store's turns skip a repository after a time-out, unless it answers."""
_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)")

shared_work = ContextVar("shared_work", default=False)
"""True in the turn of a store that several repositories share. Its reads give up early."""


class Silences:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._silent = TTLCache[str, bool](10_000, SILENT_SECONDS, timer=ForwardClock(clock))

    def read_deadline(self, path: str) -> float | None:
        """Return a read's time-out, or None for the default. Raises Unavailable to skip it."""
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
