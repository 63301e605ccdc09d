"""Coping with a clock that jumps."""

from collections.abc import Callable

TOLERANCE_SECONDS = 60
"""A stored moment that is further ahead than this was taken from a clock that has gone back."""


class ForwardClock:
    """A clock that leaves out another's steps back. It measures durations, and tells no date."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._last, self._skipped = clock, clock(), 0.0

    def __call__(self) -> float:
        now = self._clock()
        self._skipped += max(self._last - now, 0)
        self._last = now
        return now + self._skipped
