"""Keeping one installation inside GitHub's rate limits."""

from collections import deque
from collections.abc import Callable, Mapping

from bot.github.errors import RateLimited

WRITES_PER_MINUTE = 80


class Limits:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._blocked_until = 0.0
        self._strikes = 0
        self._writes: deque[float] = deque(maxlen=WRITES_PER_MINUTE)

    def admit(self, method: str) -> None:
        """Raises RateLimited in place of a call that must not be sent yet."""
        now = self._clock()
        if now < self._blocked_until:
            raise RateLimited(self._blocked_until - now)
        if method != "GET":
            if len(self._writes) == WRITES_PER_MINUTE and now < self._writes[0] + 60:
                raise RateLimited(self._writes[0] + 60 - now)
            self._writes.append(now)

    def note(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """Raises RateLimited for an answer that says so, and holds later calls back."""
        retry_after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        exhausted = headers.get("x-ratelimit-remaining") == "0"
        hinted = status == 403 and (retry_after or exhausted or b"rate limit" in body.lower())
        if status != 429 and not hinted:
            self._strikes = 0
            return
        if retry_after.isdigit():
            seconds = float(retry_after)
        elif exhausted and reset.isdigit():
            seconds = int(reset) - self._clock()
        else:
            seconds = 60.0 * 2 ** min(self._strikes, 5)
        self._strikes += 1
        seconds = min(max(seconds, 1), 3600)
        self._blocked_until = self._clock() + seconds
        raise RateLimited(seconds)
