"""Fault injection: failures that a test schedules for the sandbox's REST API."""

import random
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

How = int | Literal["primary", "secondary", "hang", "drop"]
"""How a call fails: with an HTTP status, a rate limit, or a hung or dropped connection."""


@dataclass
class ApiFault:
    how: How
    method: str = "*"
    path: str = "*"
    query: dict[str, object] = field(default_factory=dict)
    times: float = 1
    after: bool = False
    """If true, the request takes effect, and only its response fails."""
    retry_after: float | None = 1
    """For an injected rate limit, the seconds that the response tells the caller to wait."""
    limit_status: int = 403
    seconds: float = 3600
    """For an injected hang, how long the call hangs."""
    hits: int = 0

    def matches(self, method: str, path: str, query: dict[str, str]) -> bool:
        return (
            self.hits < self.times
            and fnmatchcase(method, self.method)
            and fnmatchcase(path, self.path)
            and all(query.get(name) == str(value) for name, value in self.query.items())
        )


class Faults:
    def __init__(self) -> None:
        self.max_page_size: int | None = None
        """If set, a request whose `per_page` is larger than this gets a 502."""
        self._scheduled: list[ApiFault] = []
        self._rate = 0.0
        self._random = random.Random(0)

    def fail(self, method: str, path: str, how: How = 500, **options: Any) -> ApiFault:
        """Fail the next calls that match the method and path globs. `options` go to ApiFault."""
        self._scheduled.append(fault := ApiFault(how, method, path, **options))
        return fault

    def fail_randomly(self, rate: float, *, seed: int = 0) -> None:
        """Fail a fraction `rate` of calls, at random, with a 5xx or a dropped connection.

        Half of the failed calls still take effect, and lose only their response.
        """
        self._rate, self._random = rate, random.Random(seed)

    def clear(self) -> None:
        self._scheduled, self._rate, self.max_page_size = [], 0.0, None

    def take(self, method: str, path: str, query: dict[str, str]) -> ApiFault | None:
        for fault in self._scheduled:
            if fault.matches(method, path, query):
                fault.hits += 1
                return fault
        if self._random.random() < self._rate:
            ways: list[How] = [500, 502, 503, "drop"]
            return ApiFault(self._random.choice(ways), after=self._random.random() < 0.5)
        return None
