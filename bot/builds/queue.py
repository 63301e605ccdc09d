"""The rules of the dispatch queue: its order, its limits, and which builds are superseded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from bot.builds.model import Build, FollowUpRun, RunRecord
from bot.policy.refs import matrix_order

AUTOMATIC = ("ref", "schedule", "variable")
COALESCE = timedelta(hours=2)
"""How long a running build holds back the build of a newer push to the same cells.

There is a limit because a job may wait a day for a runner.
"""


def _trigger(build: RunRecord) -> str | None:
    return build.request.trigger if isinstance(build, Build) else None


def is_presubmit(build: RunRecord) -> bool:
    return isinstance(build, Build) and bool(build.commit)


def _cells_key(build: RunRecord) -> tuple[object, ...]:
    """Return a key that is equal for builds of the same cells, or of one ref if they have many."""
    cells = [build.cells[0].ref] if build.cells[1:] else [cell.key for cell in build.cells]
    return build.channel, build.workflow, *cells


def superseded(queued: Sequence[RunRecord]) -> Iterator[tuple[RunRecord, RunRecord]]:
    """Yield (old, new) for each automatic build that a newer one of the same cells replaces."""
    automatic = [build for build in queued if _trigger(build) in AUTOMATIC]
    automatic.sort(key=lambda build: build.created_at)
    newest = {_cells_key(build): build for build in automatic}
    for build in automatic:
        if newest[_cells_key(build)] is not build:
            yield build, newest[_cells_key(build)]


def in_order(queued: Iterable[RunRecord]) -> list[RunRecord]:
    """Sort builds for dispatch: pull requests' builds last, then by age, and then by version."""

    def order(build: RunRecord) -> tuple[object, ...]:
        second = build.created_at.replace(microsecond=0)
        return is_presubmit(build), second, matrix_order(build.cells[0])

    return sorted(queued, key=order)


def _lane(build: RunRecord) -> tuple[str, bool, bool]:
    return build.channel, isinstance(build, FollowUpRun), is_presubmit(build)


class InFlight:
    """Counts each channel's active runs, separately for builds, follow-ups and pull requests."""

    def __init__(self, active: Iterable[RunRecord], now: datetime) -> None:
        self._now = now
        self._lanes = Counter[tuple[str, bool, bool]]()
        self._busy: set[tuple[object, ...]] = set()
        for build in active:
            self.add(build)

    def add(self, build: RunRecord) -> None:
        self._lanes[_lane(build)] += 1
        age = self._now - (build.dispatch.sent_at or self._now)
        if _trigger(build) in AUTOMATIC and age < COALESCE:
            self._busy.add(_cells_key(build))

    def admits(self, build: RunRecord, max_runs: int) -> bool:
        if _trigger(build) == "ref" and _cells_key(build) in self._busy:
            return False
        return self._lanes[_lane(build)] < max_runs
