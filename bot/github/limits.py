"""Tracks an App installation's use of GitHub's rate limits, and refuses calls over them."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from bot.clock import TOLERANCE_SECONDS, ForwardClock
from bot.github.errors import RateLimited

WRITES_PER_MINUTE = 80
CONTENT_PER_HOUR = 500
"""GitHub's hourly limit on new issues, comments and reactions."""
PRESUBMIT_WRITES = 60
"""Work on pull requests pauses at this many writes a minute, to leave room for releases."""
PRESUBMIT_QUOTA = 0.9
"""Work on pull requests pauses once this fraction of GitHub's hourly API quota is used."""
TURN_WRITES = 8
"""Pull request work starts only if the rate limit has room for this many writes."""
TURN_SPACING = 4
"""Seconds between the retries of rate-limited pull requests, so that they do not retry together."""

_presubmit = ContextVar("presubmit", default=False)


@contextmanager
def as_presubmit(is_presubmit: bool = True) -> Iterator[None]:
    """Mark the block's API calls as pull request work, which may use only part of a rate limit."""
    token = _presubmit.set(is_presubmit)
    try:
        yield
    finally:
        _presubmit.reset(token)


class _Window:
    """The times of the latest API calls, for a limit of so many `calls` in so many `seconds`."""

    def __init__(self, calls: int, seconds: float) -> None:
        self._seconds = seconds
        self.times: deque[float] = deque(maxlen=calls)

    def below_at(self, calls: int) -> float:
        """Return the time at which the number of calls in the window drops below `calls`."""
        return self.times[-calls] + self._seconds if len(self.times) >= calls else 0


class Limits:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._date, self._clock = clock, ForwardClock(clock)
        self._blocked_until = 0.0
        self._reserved_until = 0.0
        """Until this time, pull request work may not use what is left of the hourly quota."""
        self._next_tries: dict[str, float] = {}
        self._strikes = 0
        self._writes = _Window(WRITES_PER_MINUTE, 60)
        self._content = _Window(CONTENT_PER_HOUR, 3600)

    def admit(self, method: str, path: str) -> None:
        """Count a call that is about to be sent, or raise RateLimited if it must wait."""
        windows = {}
        if method != "GET":
            windows[self._writes] = PRESUBMIT_WRITES if _presubmit.get() else WRITES_PER_MINUTE
        if method == "POST" and path.endswith(("/issues", "/comments", "/reactions")):
            windows[self._content] = CONTENT_PER_HOUR
        self._wait_until(*(window.below_at(calls) for window, calls in windows.items()))
        for window in windows:
            window.times.append(self._clock())

    def require_room(self, waiter: str | None = None) -> None:
        """Raise RateLimited unless the rate limit has room for a pull request's next few writes.

        Callers that give their name as `waiter` get staggered retry times, and keep their place.
        """
        try:
            self._wait_until(self._writes.below_at(PRESUBMIT_WRITES - TURN_WRITES + 1))
        except RateLimited as limit:
            if waiter is None:
                raise
            now = self._clock()
            self._next_tries = tries = {k: at for k, at in self._next_tries.items() if at > now}
            last = max(tries.values(), default=-math.inf)
            at = tries.setdefault(waiter, max(now + limit.seconds, last + TURN_SPACING))
            raise RateLimited(at - now) from None

    @property
    def has_backlog(self) -> bool:
        """True while pull request work is waiting for the rate limit on writes to lift."""
        return max(self._next_tries.values(), default=0) > self._clock()

    def _wait_until(self, *times: float) -> None:
        reserved = self._reserved_until if _presubmit.get() else 0
        if (seconds := max(self._blocked_until, reserved, *times) - self._clock()) > 0:
            raise RateLimited(seconds)

    def _note_quota(self, headers: Mapping[str, str]) -> None:
        quota = [headers.get(f"x-ratelimit-{name}", "") for name in ("limit", "remaining", "reset")]
        if all(map(str.isdecimal, quota)):
            limit, remaining, reset = map(int, quota)
            is_low = limit - remaining > limit * PRESUBMIT_QUOTA
            self._reserved_until = self._clock() + min(reset - self._date(), 3600) if is_low else 0

    def note(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """Update the limits from a response, and raise RateLimited if it reports one.

        Once the hourly quota is used up, calls wait for its reset. After a secondary rate limit
        they wait for Retry-After, or else for 60 s, doubling up to 32 minutes.
        """
        self._note_quota(headers)
        retry_after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        exhausted = headers.get("x-ratelimit-remaining") == "0"
        hinted = status == 403 and (retry_after or exhausted or b"rate limit" in body.lower())
        limited = status == 429 or hinted or (status == 503 and retry_after.isdecimal())
        # Calls that were already in flight report the same limit, and must not raise the backoff.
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
        # RateLimited means that GitHub did nothing, which is not certain after a 5xx.
        if limited and status < 500:
            self._strikes += not blocked
            raise RateLimited(seconds)
