"""A circuit breaker for repositories whose GitHub API calls time out.

It keeps one such repository from delaying the others that promote to the same release store.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar

from cachetools import TTLCache

from bot.clock import ForwardClock
from bot.errors import Unavailable

SHARED_READ_SECONDS = 12
"""The time-out of GitHub reads during work on a shared release store. GitHub's own is 10 s."""
SILENT_SECONDS = 120
"""How long work on a shared release store skips a repository after a GitHub call timed out.

Any answer from GitHub for that repository ends the skipping early.
"""
_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)")

shared_work = ContextVar("shared_work", default=False)
"""True during work on a release store that several repositories share. GitHub reads fail fast."""


class Silences:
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
