"""Helpers that tolerate a system clock that is set back."""

from collections.abc import Callable

TOLERANCE_SECONDS = 60
"""A stored time more than this far in the future means that the clock was set back."""


class ForwardClock:
    """Wraps a clock so that its time never goes backwards. Use it only for durations."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._last, self._skipped = clock, clock(), 0.0

    def __call__(self) -> float:
        now = self._clock()
        self._skipped += max(self._last - now, 0)
        self._last = now
        return now + self._skipped
