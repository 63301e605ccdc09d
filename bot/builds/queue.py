"""Which queued builds to send, and which a newer one has made pointless."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from bot.builds.model import Build
from bot.policy.refs import version_order

AUTOMATIC = ("ref", "schedule", "variable")
COALESCE = timedelta(hours=2)
"""How long a run keeps back the next build of its cell. A job may wait a day for a runner."""


def _place(build: Build) -> tuple[object, ...]:
    return build.channel, build.workflow, build.cells


def superseded(queued: Sequence[Build]) -> Iterator[tuple[Build, Build]]:
    """Each build that nobody asked for and that has a newer one behind it, with that one."""
    automatic = sorted((b for b in queued if b.trigger in AUTOMATIC), key=lambda b: b.created_at)
    newest = {_place(build): build for build in automatic}
    for build in automatic:
        if newest[_place(build)] is not build:
            yield build, newest[_place(build)]


def in_order(queued: Iterable[Build]) -> list[Build]:
    """Oldest first, and what was queued together by version."""

    def order(build: Build) -> tuple[object, ...]:
        python, ref = build.cells[0]
        return build.created_at.replace(microsecond=0), version_order(ref), version_order(python)

    return sorted(queued, key=order)


class InFlight:
    """The runs in flight. A channel's follow-ups are counted apart, so they hold up no build."""

    def __init__(self, flying: Iterable[Build], now: datetime) -> None:
        self._now = now
        self._lanes = Counter[tuple[str, bool]]()
        self._busy: set[tuple[object, ...]] = set()
        for build in flying:
            self.add(build)

    def add(self, build: Build) -> None:
        self._lanes[build.channel, bool(build.follows)] += 1
        if build.trigger in AUTOMATIC and self._now - (build.sent_at or self._now) < COALESCE:
            self._busy.add(_place(build))

    def admits(self, build: Build, max_runs: int) -> bool:
        if build.trigger == "ref" and _place(build) in self._busy:
            return False
        return self._lanes[build.channel, bool(build.follows)] < max_runs
