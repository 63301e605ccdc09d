"""What can be installed: for each cell and family, the newest release and known-good build."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.policy.refs import matrix_order, version_order
from bot.releases.model import Promotion


@dataclass(frozen=True, slots=True)
class Offer:
    """A build that an index offers."""

    id: str
    """Of its promotion, or of its known-good record."""
    run_id: int
    at: datetime
    families: tuple[tuple[Cell, tuple[str, ...]], ...]
    """By cell."""


Newest = dict[Cell, dict[str, Offer]]
"""By cell and family."""


@dataclass(frozen=True)
class Choice:
    """What a user has chosen. What they left open fits everything."""

    gpu: str = ""
    """A family or a device."""
    values: Mapping[str, str] = field(default_factory=dict)
    """By axis. A cell without such an axis fits."""

    def fits(self, cell: Cell) -> bool:
        return all(self.values.get(axis, own) == own for axis, own in cell.values.items())

    def families(self, policy: Policy) -> set[str]:
        return {self.gpu} | {n for n, each in policy.families.items() if self.gpu in each.devices}


@dataclass(frozen=True)
class Offers:
    """Those of one channel."""

    repository: str
    name: str
    policy: Policy
    released: Newest
    known_good: Newest

    @property
    def is_empty(self) -> bool:
        return not (self.released or self.known_good)

    def cells(self, choice: Choice) -> list[Cell]:
        """The cells that offer anything and fit, whatever the GPU. The newest ref comes first."""
        cells = sorted(filter(choice.fits, {*self.released, *self.known_good}), key=matrix_order)
        return sorted(cells, key=lambda cell: version_order(cell.ref), reverse=True)

    def families(self, cell: Cell) -> list[str]:
        both = {*self.released.get(cell, ()), *self.known_good.get(cell, ())}
        return sorted(both, key=version_order)


@dataclass(frozen=True)
class Options:
    """What can be chosen: all that the policies name, and all that is offered."""

    devices: list[str]
    families: list[str]
    axes: dict[str, list[str]]


def offer_of(promotion: Promotion) -> Offer:
    cells = promotion.receipt.cells if promotion.receipt else ()
    held = (_shared((Cell.of(c), tuple(target.family for target in c.targets))) for c in cells)
    return Offer(promotion.id, promotion.run_id, promotion.at, tuple(held))


@lru_cache(maxsize=4096)
def _shared(held: tuple[Cell, tuple[str, ...]]) -> tuple[Cell, tuple[str, ...]]:
    """One copy of what the releases of most nights have in common."""
    return held


def newest(offers: Iterable[Offer]) -> Newest:
    """The later run wins, even if the earlier one was released after it."""
    found: Newest = {}
    for offer in sorted(offers, key=lambda each: (each.run_id, each.at)):
        for cell, families in offer.families:
            found.setdefault(cell, {}).update(dict.fromkeys(families, offer))
    return found


def options_of(channels: Collection[Offers]) -> Options:
    devices: set[str] = set()
    families: set[str] = set()
    axes: dict[str, set[str]] = {"platform": set(), "python": set(), "ref": set()}
    for each in channels:
        policy, channel = each.policy, each.policy.channels[each.name]
        families.update(channel.families or policy.families)
        axes["python"].update(channel.python)
        axes["platform"].update(*(policy.workflows[w].all_platforms for w in channel.workflows))
        for axis, values in channel.matrix.items():
            axes.setdefault(axis, set()).update(values)
        for cell in each.cells(Choice()):
            families.update(each.families(cell))
            for axis, value in cell.values.items():
                axes.setdefault(axis, set()).add(value)
        devices.update(*(f.devices for name, f in policy.families.items() if name in families))
    return Options(
        sorted(devices, key=version_order),
        sorted(families - devices, key=version_order),
        {axis: sorted(values, key=version_order) for axis, values in axes.items()},
    )
