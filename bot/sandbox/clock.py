"""A clock for tests and the demo, which runs in real time and can also be advanced."""

import time


class Clock:
    def __init__(self, start: float | None = None) -> None:
        self._offset = 0.0 if start is None else start - time.time()

    def __call__(self) -> float:
        return time.time() + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += max(seconds, 0)
