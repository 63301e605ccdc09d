"""The state of one channel, as the dashboard, /status.json and the tracking issue show it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.releases.model import OPEN, Decision, Promotion, Repair, RetentionReport
from bot.retries.report import BrokenTarget
from bot.status.gaps import Gap, find_gaps
from bot.status.summary import THE_BUILD, THE_RUN, BuildSummary, CellSummary, Obstacle

if TYPE_CHECKING:
    from bot.releases.onward.taking import ReadyRelease

DAYS = 14
"""How far a board looks back from its channel's latest build."""

_STOPPED = ("unapproved", "refused", "conflict", "expired", "discarded")
_ENDED = ("withdrawn", "shadow", "discarded")


@dataclass(frozen=True)
class Blocker:
    cause: str
    cells: int
    platforms: tuple[str, ...]
    message: str
    """The most frequent message among the blocked cells."""
    cell: str
    """The label of the latest cell with that message. The run and the evidence are that cell's."""
    run_id: int | None
    run_url: str | None
    labels: dict[str, int]
    """Cells by diagnosis."""
    evidence: str | None
    job_url: str | None
    jobs: dict[str, str]
    """By the label of each blocked cell that has one, the address of the job."""
    retryable: bool

    @property
    def is_family(self) -> bool:
        return self.cause not in (THE_BUILD, THE_RUN)


@dataclass(frozen=True)
class Board:
    repository: str
    name: str
    policy: Policy
    builds: Sequence[BuildSummary]
    """Of the last DAYS, newest first."""
    promotions: Sequence[Promotion]
    """Of those days and all that wait, newest first. Their receipts have no cells."""
    last_promotion: Promotion | None
    """The latest that is released and not yanked, however old."""
    last_promoted: BuildSummary | None
    first_built_at: datetime | None
    hold: Decision | None = None
    shadow: bool = False
    repairs: Sequence[Repair] = ()
    retention: RetentionReport | None = None
    last_shipped: Sequence[Promotion] = ()
    """The standing releases of the builds of the same night as `last_promoted`."""
    ready: Sequence["ReadyRelease"] = ()
    """The releases that an onward channel has yet to take."""

    @property
    def is_active(self) -> bool:
        return bool(self.gating or self.last_promotion or self.ready)

    @property
    def channel(self) -> Channel:
        return self.policy.channels[self.name]

    def identity(self, workflow: str, cell: Cell) -> tuple[str, ...]:
        """What makes cells of two builds the same. A workflow's only platform may be renamed."""
        known = self.policy.workflows.get(workflow)
        spans = known is None or len(known.platforms) > 1
        return workflow, cell.platform if spans else "", *cell.key

    @cached_property
    def gaps(self) -> list[Gap]:
        return [] if self.channel.takes_from else find_gaps(self.policy, self.name, self.gating)

    @cached_property
    def promotions_of(self) -> dict[str, list[Promotion]]:
        """By build."""
        found: dict[str, list[Promotion]] = {}
        for each in self.promotions:
            found.setdefault(each.build_id, []).append(each)
        return found

    @cached_property
    def gating(self) -> list[BuildSummary]:
        return [b for b in self.builds if not b.ignored_because and b.state != "dropped"]

    @cached_property
    def decided(self) -> list[tuple[BuildSummary, CellSummary]]:
        """Each cell's latest verdict. One that is pending leaves the one before it standing."""
        latest: dict[tuple[str, ...], tuple[BuildSummary, CellSummary]] = {}
        for build in self.gating:
            for each in build.cells:
                if each.state != "pending":
                    latest.setdefault(self.identity(build.workflow, each.cell), (build, each))
        return list(latest.values())

    @property
    def blocked(self) -> int:
        return sum(cell.state == "blocked" for _, cell in self.decided)

    @cached_property
    def blockers(self) -> list[Blocker]:
        """What blocks the latest verdicts, by cause. The one that blocks most cells comes first."""
        found: dict[str, list[tuple[BuildSummary, CellSummary, Obstacle]]] = defaultdict(list)
        for build, cell in self.decided:
            for obstacle in cell.obstacles:
                found[obstacle.cause].append((build, cell, obstacle))
        return sorted(map(_blocker, found.values()), key=lambda each: (-each.cells, each.cause))

    @cached_property
    def broken(self) -> list[BrokenTarget]:
        """The targets that went from passing to failing, and have not passed since."""
        latest: dict[tuple[str, ...], BrokenTarget | None] = {}
        for build in self.gating:
            for cell in build.cells:
                place = self.identity(build.workflow, cell.cell)
                for family in (name for name, got in cell.outcomes.items() if got == "passed"):
                    latest.setdefault((*place, family), None)
            for each in build.broken:
                latest.setdefault((*self.identity(build.workflow, each.cell), each.family), each)
        return [each for each in latest.values() if each]

    @cached_property
    def released(self) -> Counter[str]:
        """Cells by build, unless they are yanked."""
        standing = (p for p in self.promotions if p.state == "released" and not p.yanked)
        return Counter(each.build_id for each in standing for _ in each.cells)

    @property
    def in_flight(self) -> list[BuildSummary]:
        return [b for b in self.gating if b.state in ("queued", "sending", "running")]

    @property
    def notes(self) -> list[tuple[BuildSummary, str]]:
        """The notes of builds that are in flight, or whose verdict blocks a cell."""
        current = {build.id for build, cell in self.decided if cell.state == "blocked"}
        current |= {build.id for build in self.in_flight}
        return [(b, note) for b in self.gating if b.id in current for note in b.notes]

    @cached_property
    def follow_ups(self) -> list[BuildSummary]:
        """The latest of each rule, cell and set of families."""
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
        """Builds that got no run because of an error, and have no later build of their cells."""
        latest = {build.subject: build for build in reversed(self.gating)}
        return [b for b in self.gating if b.error and latest[b.subject] is b]

    @property
    def waiting(self) -> list[Promotion]:
        """Promotions that passed the gate and did not ship, unless a later one has."""
        places = {b.id: b.workflow for b in self.builds}
        shipped: set[tuple[str, ...]] = set()
        waiting = []
        for each in self.promotions:
            cells = {self.identity(places.get(each.build_id, ""), cell) for cell in each.cells}
            if each.state == "released":
                shipped |= cells
            elif each.state == "publishing" or (each.state not in _ENDED and not cells <= shipped):
                waiting.append(each)
        return waiting

    @property
    def latest_run(self) -> BuildSummary | None:
        return next((build for build in self.gating if build.run_id), None)

    @property
    def latest_good(self) -> BuildSummary | None:
        """The latest build with cells that have shipped or are free to, and none yanked."""
        stopped = {p.build_id for p in self.promotions if p.state in _STOPPED}
        stopped -= {p.build_id for p in self.promotions if p.state in (*OPEN, "released")}
        bad = stopped | {each.build_id for each in self.promotions if each.yanked}
        good = (b for b in self.gating if b.id not in bad and any(c.may_ship for c in b.cells))
        return next(good, self.last_promoted)

    @property
    def quiet_since(self) -> datetime | None:
        return self.last_promotion.at if self.last_promotion else self.first_built_at

    def is_stale(self, now: datetime, otherwise_since: datetime | None = None) -> bool:
        since = self.quiet_since or otherwise_since
        if not self.channel.release or self.channel.takes_from or self.shadow or since is None:
            return False
        return now - since >= timedelta(hours=self.channel.stale_hours)


def set_trials_aside(
    builds: Sequence[BuildSummary], promotions: Sequence[Promotion], default_branch: str
) -> list[BuildSummary]:
    """Mark runs on other branches as ignored, unless they shipped or the channel has no others."""
    shipped = {each.build_id for each in promotions if each.state == "released"}
    own = [build for build in builds if not build.ignored_because]
    trials = {b.id for b in own if b.observed_on not in (None, default_branch)}
    trials = trials - shipped if len(trials) < len(own) else set()
    return [
        replace(b, ignored_because=f"branch {b.observed_on}") if b.id in trials else b
        for b in builds
    ]


def _blocker(found: list[tuple[BuildSummary, CellSummary, Obstacle]]) -> Blocker:
    [(message, _)] = Counter(each.message for *_, each in found).most_common(1)
    build, example, obstacle = next(each for each in found if each[2].message == message)
    labels = Counter(each.label for *_, each in found if each.label and each.label != "unknown")
    return Blocker(
        cause=found[0][2].cause,
        cells=len(found),
        platforms=tuple(sorted({each.cell.platform for _, each, _ in found})),
        message=message,
        cell=example.cell.label,
        run_id=build.run_id,
        run_url=build.url,
        labels=dict(labels.most_common()),
        evidence=obstacle.evidence if obstacle.label in labels else None,
        job_url=obstacle.job_url,
        jobs={cell.cell.label: each.job_url for _, cell, each in found if each.job_url},
        retryable=obstacle.retryable,
    )
