"""Families by nights: how many of each night's cells passed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from bot.policy.refs import version_order
from bot.status.summary import BuildSummary


@dataclass(slots=True)
class Square:
    passed: int = 0
    pending: int = 0
    total: int = 0

    def add(self, outcome: str) -> None:
        self.total += 1
        self.passed += outcome == "passed"
        self.pending += outcome == "pending"

    @property
    def level(self) -> str:
        if self.passed == self.total:
            return "all"
        if self.passed + self.pending == self.total:
            return "open"
        return "most" if 2 * self.passed >= self.total else "few" if self.passed else "none"


NightRow = dict[date, Square]


@dataclass
class PlatformRows:
    cells: NightRow = field(default_factory=dict)
    families: dict[str, NightRow] = field(default_factory=dict)
    bypassed: list[str] = field(default_factory=list)
    """Families that were only ever bypassed. They have no row."""


@dataclass(frozen=True)
class HeatMap:
    nights: list[date]
    """Every date from the first build to the last, so that a night without one shows."""
    platforms: dict[str, PlatformRows]


def heat_map(builds: Sequence[BuildSummary]) -> HeatMap:
    platforms: dict[str, PlatformRows] = defaultdict(PlatformRows)
    bypassed: dict[str, set[str]] = defaultdict(set)
    for build in builds:
        night = build.night
        for each in build.cells:
            platform = platforms[each.cell.platform]
            platform.cells.setdefault(night, Square()).add(each.state)
            for family, outcome in each.outcomes.items():
                if outcome == "bypassed":
                    bypassed[each.cell.platform].add(family)
                else:
                    row = platform.families.setdefault(family, {})
                    row.setdefault(night, Square()).add(outcome)
    for name, platform in platforms.items():
        platform.bypassed = sorted(bypassed[name] - set(platform.families), key=version_order)
        order = sorted(platform.families, key=version_order)
        platform.families = {family: platform.families[family] for family in order}
    seen = {night for platform in platforms.values() for night in platform.cells}
    span = (max(seen) - min(seen)).days + 1 if seen else 0
    nights = [min(seen) + timedelta(days=day) for day in range(span)]
    return HeatMap(nights, dict(sorted(platforms.items())))
