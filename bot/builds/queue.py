"""The rules of the dispatch queue: its order, its limits, and which builds are superseded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from bot.builds.model import Build, FollowUpRun, RunRecord
from bot.policy.refs import matrix_order

AUTOMATIC = ("ref", "schedule", "variable")
COALESCE = timedelta(hours=2)
"""The longest that a push's build waits for a running build of the same cells.

There is a limit because a job may wait a day for a runner.
"""


def _trigger(build: RunRecord) -> str | None:
    return build.request.trigger if isinstance(build, Build) else None


def is_presubmit(build: RunRecord) -> bool:
    return isinstance(build, Build) and bool(build.commit)


def _cells_key(build: RunRecord) -> tuple[object, ...]:
    """Return a value that is equal for builds of the same cells. Multi-cell runs go by ref."""
    cells = [build.cells[0].ref] if build.cells[1:] else [cell.key for cell in build.cells]
    return build.channel, build.workflow, *cells


def superseded(queued: Sequence[RunRecord]) -> Iterator[tuple[RunRecord, RunRecord]]:
    """Yield (old, new) for each automatic build that a newer one of the same cells replaces."""
    automatic = sorted((b for b in queued if _trigger(b) in AUTOMATIC), key=lambda b: b.created_at)
    newest = {_cells_key(build): build for build in automatic}
    for build in automatic:
        if newest[_cells_key(build)] is not build:
            yield build, newest[_cells_key(build)]


def in_order(queued: Iterable[RunRecord]) -> list[RunRecord]:
    """Sort builds for dispatch: presubmits last, otherwise oldest first, and then by version."""

    def order(build: RunRecord) -> tuple[object, ...]:
        return (
            is_presubmit(build),
            build.created_at.replace(microsecond=0),
            matrix_order(build.cells[0]),
        )

    return sorted(queued, key=order)


def _lane(build: RunRecord) -> tuple[str, bool, bool]:
    return build.channel, isinstance(build, FollowUpRun), is_presubmit(build)


class InFlight:
    """Counts each channel's active runs, separately for builds, follow-ups and presubmits."""

    def __init__(self, flying: Iterable[RunRecord], now: datetime) -> None:
        self._now = now
        self._lanes = Counter[tuple[str, bool, bool]]()
        self._busy: set[tuple[object, ...]] = set()
        for build in flying:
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
