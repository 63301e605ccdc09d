"""Keeping one installation inside GitHub's rate limits."""

from collections import deque
from collections.abc import Callable, Mapping

from bot.clock import TOLERANCE_SECONDS, ForwardClock
from bot.github.errors import RateLimited

WRITES_PER_MINUTE = 80
CONTENT_PER_HOUR = 500
"""New issues, comments and reactions."""


class _Window:
    """At most so many calls in any stretch of so many seconds."""

    def __init__(self, calls: int, seconds: float) -> None:
        self._seconds = seconds
        self.times: deque[float] = deque(maxlen=calls)

    @property
    def opens_at(self) -> float:
        return self.times[0] + self._seconds if len(self.times) == self.times.maxlen else 0


class Limits:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._date, self._clock = clock, ForwardClock(clock)
        self._blocked_until = 0.0
        self._strikes = 0
        self._writes = _Window(WRITES_PER_MINUTE, 60)
        self._content = _Window(CONTENT_PER_HOUR, 3600)

    def admit(self, method: str, path: str) -> None:
        """Raises RateLimited in place of a call that must not be sent yet."""
        now = self._clock()
        windows = [] if method == "GET" else [self._writes]
        if method == "POST" and path.endswith(("/issues", "/comments", "/reactions")):
            windows.append(self._content)
        opens_at = max([self._blocked_until, *(window.opens_at for window in windows)])
        if now < opens_at:
            raise RateLimited(opens_at - now)
        for window in windows:
            window.times.append(now)

    def note(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """Raises RateLimited for an answer that says so, and holds later calls back."""
        retry_after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        exhausted = headers.get("x-ratelimit-remaining") == "0"
        hinted = status == 403 and (retry_after or exhausted or b"rate limit" in body.lower())
        limited = status == 429 or hinted or (status == 503 and retry_after.isdecimal())
        # Calls that were already on their way tell of the same limit, not of another.
        now = self._clock()
        blocked = now < self._blocked_until
        if limited and retry_after.isdecimal():
            seconds = float(retry_after)
        elif exhausted and reset.isdecimal():
            seconds = int(reset) - self._date()
            # A reset that is long past shows that this clock is ahead of GitHub's.
            seconds = 60.0 if seconds < -TOLERANCE_SECONDS else seconds
        elif limited:
            seconds = 60.0 * 2 ** min(max(self._strikes - blocked, 0), 5)
        else:
            self._strikes = self._strikes if blocked else 0
            return
        seconds = max(min(seconds, 3600), 1, self._blocked_until - now)
        self._blocked_until = now + seconds
        # After a 5xx the work may have been done, which RateLimited would deny.
        if limited and status < 500:
            self._strikes += not blocked
            raise RateLimited(seconds)
