"""Repositories that have stopped answering, for work that other repositories wait behind."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cachetools import TTLCache

from bot.clock import ForwardClock
from bot.errors import Unavailable

SHARED_READ_SECONDS = 12
"""The deadline of a read in shared work. GitHub itself ends a call after ten seconds."""
SILENT_SECONDS = 120
"""How long shared work passes over a repository whose read timed out, unless it answers."""
_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)")

_shared = ContextVar("shared", default=False)


@contextmanager
def as_shared_work(is_shared: bool) -> Iterator[None]:
    """Within it, a read has a short deadline, and is not sent to a repository that is silent."""
    token = _shared.set(is_shared)
    try:
        yield
    finally:
        _shared.reset(token)


class Silences:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._silent = TTLCache[str, bool](10_000, SILENT_SECONDS, timer=ForwardClock(clock))

    def read_deadline(self, path: str) -> float | None:
        """None for the usual one. Raises Unavailable in place of a read that is not to be sent."""
        found = _REPOSITORY.search(path)
        if not (found and _shared.get()):
            return None
        if found[1] in self._silent:
            raise Unavailable(f"GitHub does not answer for {found[1]}, so others go first.")
        return SHARED_READ_SECONDS

    def note(self, path: str, *, answered: bool) -> None:
        if (found := _REPOSITORY.search(path)) and answered:
            self._silent.pop(found[1], None)
        elif found:
            self._silent[found[1]] = True
