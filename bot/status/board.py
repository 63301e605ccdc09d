"""The state of one channel, as the dashboard, /status.json and the tracking issue show it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.releases.model import OPEN, Decision, Promotion, Repair, RetentionReport
from bot.retries.report import BrokenTarget
from bot.status.gaps import Gap, find_gaps
from bot.status.night import CellKey, CountedCell, cell_key, count_cells
from bot.status.summary import BuildSummary, CellSummary, Obstacle

if TYPE_CHECKING:
    from bot.releases.onward.queueing import ReadyRelease

DAYS = 14
"""How many nights a channel's status covers, counting back from its latest build."""

_STOPPED = ("unapproved", "refused", "conflict", "expired", "discarded")
_ENDED = ("withdrawn", "shadow", "discarded")


@dataclass(frozen=True)
class Blocker:
    """A family, build or run failure that now blocks some cells. /status.json has these fields."""

    cause: str
    cells: int
    nights: dict[str, int]
    """The number of blocked cells by the date of their build, latest first."""
    platforms: tuple[str, ...]
    message: str
    """The most frequent failure message in the latest of `nights`."""
    cell: str
    """The label of the latest cell with `message`. `run_id` and `evidence` are that cell's."""
    run_id: int | None
    run_url: str | None
    labels: dict[str, int]
    """The number of blocked cells for each triage label of the failure."""
    evidence: str | None
    job_url: str | None
    jobs: dict[str, str]
    """The URL of the failed job, by cell label."""
    retryable: bool
    retry_runs: tuple[int, ...]
    """The runs in which a retry may help, leaving out those whose cells were built again since."""


@dataclass(frozen=True)
class Board:
    """A channel's recent builds and promotions, and the totals that its status views show."""

    repository: str
    name: str
    policy: Policy
    builds: Sequence[BuildSummary]
    """The builds of the last DAYS nights, newest first."""
    promotions: Sequence[Promotion]
    """The promotions of the last DAYS nights, and older open ones, newest first.

    Their receipts are stripped of cells, to save memory.
    """
    last_promotion: Promotion | None
    """The latest promotion that is released and not yanked, however old."""
    last_promoted: BuildSummary | None
    first_built_at: datetime | None
    hold: Decision | None = None
    shadow: bool = False
    repairs: Sequence[Repair] = ()
    retention: RetentionReport | None = None
    last_shipped: Sequence[CountedCell] = ()
    """The cells that were released from the builds of the same night as `last_promoted`."""
    ready: Sequence["ReadyRelease"] = ()
    """For an onward channel, the releases of its source channel that it has not yet promoted."""

    @property
    def is_active(self) -> bool:
        return bool(self.gating or self.last_promotion or self.ready)

    @property
    def channel(self) -> Channel:
        return self.policy.channels[self.name]

    def key(self, build: BuildSummary, cell: Cell) -> CellKey:
        return cell_key(self.policy, build.workflow, cell)

    @cached_property
    def gaps(self) -> list[Gap]:
        return [] if self.channel.takes_from else find_gaps(self.policy, self.name, self.gating)

    @cached_property
    def promotions_of(self) -> dict[str, list[Promotion]]:
        return by_build(self.promotions)

    @cached_property
    def gating(self) -> list[BuildSummary]:
        """The builds that count towards the channel's state."""
        return [b for b in self.builds if not b.ignored_because and b.state != "dropped"]

    @cached_property
    def nights(self) -> dict[date, list[BuildSummary]]:
        """The builds that count towards the channel's state, grouped by night, latest first."""
        return {night: list(builds) for night, builds in groupby(self.gating, lambda b: b.night)}

    @property
    def dates(self) -> list[date]:
        """Every date from the first night to the last, including those without a build."""
        days = range(min(self.nights).toordinal(), max(self.nights).toordinal() + 1)
        return list(map(date.fromordinal, days))

    def cells_of(self, night: date) -> list[CountedCell]:
        return count_cells(self.policy, self.nights[night], self.promotions_of)

    @cached_property
    def decided(self) -> dict[CellKey, tuple[BuildSummary, CellSummary]]:
        """For each cell, its latest build with a final verdict and that verdict, newest first."""
        latest: dict[CellKey, tuple[BuildSummary, CellSummary]] = {}
        for build in self.gating:
            for result in build.cells:
                if result.state != "pending":
                    latest.setdefault(self.key(build, result.cell), (build, result))
        return latest

    @property
    def blocked(self) -> int:
        return sum(result.state == "blocked" for _, result in self.decided.values())

    @cached_property
    def _newest_runs(self) -> dict[CellKey, BuildSummary]:
        runs = (build for build in reversed(self.gating) if build.run_id)
        return {self.key(b, c): b for b in runs for c in b.planned or (r.cell for r in b.cells)}

    def replacement(self, build: BuildSummary, cell: Cell) -> BuildSummary | None:
        """Return the newest build that started a run for `cell` after `build`, or None."""
        newest = self._newest_runs.get(self.key(build, cell), build)
        return newest if newest.created_at > build.created_at else None

    @cached_property
    def blockers(self) -> list[Blocker]:
        """The causes that block cells now, sorted by latest night and then by cells blocked."""
        by_cause: dict[str, list[tuple[BuildSummary, Cell, Obstacle]]] = defaultdict(list)
        for build, result in self.decided.values():
            for obstacle in result.obstacles:
                by_cause[obstacle.cause].append((build, result.cell, obstacle))
        by_name = (self._blocker(by_cause[cause]) for cause in sorted(by_cause))
        return sorted(by_name, key=lambda blocker: max(blocker.nights.items()), reverse=True)

    def _blocker(self, found: list[tuple[BuildSummary, Cell, Obstacle]]) -> Blocker:
        latest = found[0][0].night
        [(message, _)] = Counter(o.message for b, _, o in found if b.night == latest).most_common(1)
        build, cell, example = next(entry for entry in found if entry[2].message == message)
        labels = Counter(o.label for *_, o in found if o.label and o.label != "unknown")
        retry = [b.run_id for b, c, o in found if o.retryable and not self.replacement(b, c)]
        return Blocker(
            cause=example.cause,
            cells=len(found),
            nights=dict(Counter(str(b.night) for b, *_ in found)),
            platforms=tuple(sorted({c.platform for _, c, _ in found})),
            message=message,
            cell=cell.label,
            run_id=build.run_id,
            run_url=build.url,
            labels=dict(labels.most_common()),
            evidence=example.evidence if example.label in labels else None,
            job_url=example.job_url,
            jobs={c.label: o.job_url for _, c, o in found if o.job_url},
            retryable=example.retryable and build.run_id in retry,
            retry_runs=tuple(dict.fromkeys(filter(None, retry))),
        )

    @cached_property
    def broken(self) -> list[BrokenTarget]:
        """The targets that went from passing to failing, and have not passed since."""
        latest: dict[tuple[CellKey, str], BrokenTarget | None] = {}
        for build in self.gating:
            for result in build.cells:
                key = self.key(build, result.cell)
                for family in (name for name, got in result.outcomes.items() if got == "passed"):
                    latest.setdefault((key, family), None)
            for target in build.broken:
                latest.setdefault((self.key(build, target.cell), target.family), target)
        return list(filter(None, latest.values()))

    @property
    def in_flight(self) -> list[BuildSummary]:
        return [build for build in self.gating if build.is_in_flight]

    @property
    def notes(self) -> list[tuple[BuildSummary, str]]:
        """The warnings and other notes of the builds that are running or now block a cell."""
        blocking = {build.id for build, cell in self.decided.values() if cell.state == "blocked"}
        current = (build for build in self.gating if build.id in blocking or build.is_in_flight)
        return [(build, note) for build in current for note in build.notes]

    @cached_property
    def follow_ups(self) -> list[BuildSummary]:
        """The latest follow-up run for each combination of rule, cell and families."""
        latest: dict[str, BuildSummary] = {}
        for build in self.builds:
            if build.follows and build.state != "dropped":
                latest.setdefault(build.subject, build)
        return list(latest.values())

    @property
    def failed_follow_ups(self) -> list[BuildSummary]:
        return [build for build in self.follow_ups if build.result == "failed"]

    @property
    def without_run(self) -> list[BuildSummary]:
        """The builds that an error kept from starting a run, unless a later one replaced them."""
        latest = {build.subject: build for build in reversed(self.gating)}
        return [b for b in self.gating if b.error and latest[b.subject] is b]

    @cached_property
    def waiting(self) -> list[Promotion]:
        """The promotions that passed the gate but are not released, such as unapproved ones.

        A promotion is left out once later promotions have released all its cells.
        """
        workflows = {build.id: build.workflow for build in self.builds}
        shipped: set[CellKey] = set()
        waiting = []
        for promotion in self.promotions:
            workflow, state = workflows.get(promotion.build_id, ""), promotion.state
            cells = {cell_key(self.policy, workflow, cell) for cell in promotion.cells}
            if state == "released":
                shipped |= cells
            elif state == "publishing" or (state not in _ENDED and not cells <= shipped):
                waiting.append(promotion)
        return waiting

    @property
    def latest_run(self) -> BuildSummary | None:
        return next((build for build in self.gating if build.run_id), None)

    @property
    def latest_good(self) -> BuildSummary | None:
        """The latest build that has a released or releasable cell, and no yanked promotion."""
        stopped = {p.build_id for p in self.promotions if p.state in _STOPPED}
        stopped -= {p.build_id for p in self.promotions if p.state in (*OPEN, "released")}
        bad = stopped | {p.build_id for p in self.promotions if p.yanked}
        good = (b for b in self.gating if b.id not in bad and any(c.may_ship for c in b.cells))
        return next(good, self.last_promoted)

    @property
    def quiet_since(self) -> datetime | None:
        return self.last_promotion.at if self.last_promotion else self.first_built_at

    def is_stale(self, now: datetime, otherwise_since: datetime | None = None) -> bool:
        """True if the channel releases its own builds, and has released none for `stale_hours`."""
        since = self.quiet_since or otherwise_since
        if not self.channel.release or self.channel.takes_from or self.shadow or since is None:
            return False
        return now - since >= timedelta(hours=self.channel.stale_hours)


def ignore_other_branches(
    builds: Sequence[BuildSummary], promotions: Sequence[Promotion], default_branch: str
) -> list[BuildSummary]:
    """Mark runs that others started on a non-default branch as not counting for the channel.

    Such a run still counts if it was released, or if the channel has only such runs.
    """
    shipped = {p.build_id for p in promotions if p.state == "released"}
    own = [build for build in builds if not build.ignored_because]
    others = {b.id for b in own if b.observed_on not in (None, default_branch)}
    others = others - shipped if len(others) < len(own) else set()
    return [
        replace(b, ignored_because=f"branch {b.observed_on}") if b.id in others else b
        for b in builds
    ]


def by_build(promotions: Sequence[Promotion]) -> dict[str, list[Promotion]]:
    """Group promotions by the id of their build, keeping their order."""
    build_id = attrgetter("build_id")
    return {key: list(own) for key, own in groupby(sorted(promotions, key=build_id), build_id)}
