"""Repositories that have stopped answering, for work that other repositories wait behind."""

import re
from collections.abc import Callable
from contextvars import ContextVar

from cachetools import TTLCache

from bot.clock import ForwardClock
from bot.errors import Unavailable

SHARED_READ_SECONDS = 12
"""The deadline of a read in shared work. GitHub itself ends a call after ten seconds."""
SILENT_SECONDS = 120
"""How long shared work passes over a repository whose read timed out, unless it answers."""
_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)")

shared_work = ContextVar("shared_work", default=False)
"""True in a turn that other repositories wait behind. Its reads then give up early."""


class Silences:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._silent = TTLCache[str, bool](10_000, SILENT_SECONDS, timer=ForwardClock(clock))

    def read_deadline(self, path: str) -> float | None:
        """None for the usual one. Raises Unavailable in place of a read that is not to be sent."""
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
