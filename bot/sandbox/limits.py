"""GitHub's primary and secondary rate limits, on the sandbox's clock."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from bot.sandbox.access import Caller
from bot.sandbox.refusal import Refusal

HOUR = 3600
ANONYMOUS_HOURLY = 60


def primary_refusal(reset: float, status: int = 403) -> Refusal:
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(math.ceil(reset))}
    return Refusal(status, "API rate limit exceeded.", headers)


def secondary_refusal(retry_after: float | None, status: int = 403) -> Refusal:
    headers = {} if retry_after is None else {"Retry-After": str(math.ceil(retry_after))}
    return Refusal(status, "You have exceeded a secondary rate limit.", headers)


@dataclass
class _Quota:
    limit: int
    reset: int
    used: int = 0


class FakeLimits:
    """Enforces GitHub's rate limits for each caller.

    Secondary limits are off by default, since tests make hours' worth of calls in seconds.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self.hourly = 5000
        self.secondary = False
        self._clock = clock
        self._quotas: dict[object, _Quota] = {}
        self._spent: defaultdict[object, deque[float]] = defaultdict(deque)

    def admit(self, caller: Caller, *, writes: bool, creates_content: bool) -> None:
        quota = self._quota(caller)
        if quota.used >= quota.limit:
            raise primary_refusal(quota.reset)
        if self.secondary:
            self._spend(caller, cost=5 if writes else 1, allowed=900, seconds=60)
            if creates_content:
                self._spend(caller, cost=1, allowed=80, seconds=60)
                self._spend(caller, cost=1, allowed=500, seconds=HOUR)

    def count(self, caller: Caller) -> None:
        self._quota(caller).used += 1

    def headers(self, caller: Caller) -> dict[str, str]:
        quota = self._quota(caller)
        return {
            "X-RateLimit-Limit": str(quota.limit),
            "X-RateLimit-Remaining": str(max(0, quota.limit - quota.used)),
            "X-RateLimit-Used": str(quota.used),
            "X-RateLimit-Reset": str(quota.reset),
            "X-RateLimit-Resource": "core",
        }

    def _quota(self, caller: Caller) -> _Quota:
        key, now = (caller.kind, caller.login, caller.installation_id), int(self._clock())
        quota = self._quotas.get(key)
        if quota is None or now >= quota.reset:
            quota = self._quotas[key] = _Quota(0, now + HOUR)
        quota.limit = ANONYMOUS_HOURLY if caller.kind == "anonymous" else self.hourly
        return quota

    def _spend(self, caller: Caller, *, cost: int, allowed: int, seconds: int) -> None:
        spent, now = self._spent[caller.login, caller.installation_id, allowed], self._clock()
        while spent and spent[0] <= now - seconds:
            spent.popleft()
        if len(spent) + cost > allowed:
            raise secondary_refusal(spent[0] + seconds - now)
        spent.extend([now] * cost)
