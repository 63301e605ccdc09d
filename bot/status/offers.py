"""What can be installed: for each cell and family, the newest release and known-good build."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache

from bot.gate.terms import Terms
from bot.known_good.model import Entry
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.policy.refs import matrix_order, named_refs, version_order
from bot.releases.model import Promotion
from bot.wheels.upload import ONLY_FAMILY


@dataclass(frozen=True, slots=True)
class Release:
    """A released promotion, cut down so that years of them can be kept in memory."""

    id: str
    run_id: int
    at: datetime
    families: tuple[tuple[Cell, tuple[str, ...]], ...]
    """Each cell of the release, with the families that it was released for."""
    is_yanked: bool = False


@dataclass(frozen=True)
class Choice:
    """The values of the install form. A field that was left empty matches everything."""

    gpu: str = ""
    """The GPU that the user selected: the name of a family or of a device."""
    values: Mapping[str, str] = field(default_factory=dict)
    """The value that the user selected for each axis. A cell that lacks the axis still matches."""

    def fits(self, cell: Cell) -> bool:
        return all(self.values.get(axis, own) == own for axis, own in cell.values.items())

    def families(self, policy: Policy) -> set[str]:
        """Return the family names that the user's GPU may mean.

        They are `gpu` itself, and every family that lists it as a device.
        """
        if not policy.has_families:
            return {self.gpu, *policy.families}
        return {self.gpu} | {n for n, known in policy.families.items() if self.gpu in known.devices}


@dataclass(frozen=True)
class Offers:
    """What one channel has released or offers as known good."""

    repository: str
    name: str
    policy: Policy
    released: dict[Cell, dict[str, Release]]
    """The newest release that is not yanked, by cell and family."""
    known_good: dict[Cell, dict[str, Entry]]
    yanked: dict[Cell, dict[str, Release]] = field(default_factory=dict)
    """The newest yanked release, by cell and family."""

    @property
    def is_empty(self) -> bool:
        return not (self.released or self.known_good)

    def cells(self, choice: Choice) -> list[Cell]:
        """List the cells that match the install form and have a build to install, for any GPU."""
        return newest_ref_first(filter(choice.fits, {*self.released, *self.known_good}))

    def families(self, cell: Cell) -> list[str]:
        both = {*self.released.get(cell, ()), *self.known_good.get(cell, ())}
        return sorted(both, key=version_order)


@dataclass(frozen=True)
class Options:
    """The values that the install form lists."""

    devices: list[str]
    families: list[str]
    axes: dict[str, list[str]]


def newest_ref_first(cells: Iterable[Cell]) -> list[Cell]:
    return sorted(sorted(cells, key=matrix_order), key=lambda c: version_order(c.ref), reverse=True)


def release_of(promotion: Promotion) -> Release:
    cells = promotion.receipt.cells if promotion.receipt else ()
    live = (cell for cell in cells if not cell.removed_at)
    held = (_shared((Cell.of(c), tuple(target.family for target in c.targets))) for c in live)
    return Release(promotion.id, promotion.run_id, promotion.at, tuple(held), promotion.is_yanked)


@lru_cache(maxsize=4096)
def _shared(held: tuple[Cell, tuple[str, ...]]) -> tuple[Cell, tuple[str, ...]]:
    """Intern a (cell, families) pair to save memory, since most releases repeat the same pairs."""
    return held


def newest(releases: Iterable[Release]) -> dict[Cell, dict[str, Release]]:
    """For each cell and family, pick the release from the newest run, even if released earlier."""
    found: dict[Cell, dict[str, Release]] = {}
    for release in sorted(releases, key=lambda release: (release.run_id, release.at)):
        for cell, families in release.families:
            found.setdefault(cell, {}).update(dict.fromkeys(families, release))
    return found


def for_device(terms: Terms | None, family: str, gpu: str) -> Terms | None:
    """Return a build's policy settings with `family` reduced to the one device `gpu`.

    Install commands then name that device. Return None if the build did not have it.
    """
    if terms is None or family in (gpu, ONLY_FAMILY) or not terms.workflow.device_extra:
        return terms
    families = terms.policy.families
    if family not in families or gpu not in families[family].devices:
        return None
    narrowed = {**families, family: families[family].replace(devices=(gpu,))}
    return replace(terms, policy=terms.policy.replace(families=narrowed))


def options_of(channels: Collection[Offers], built: Iterable[Cell] = ()) -> Options:
    """Collect the GPUs and axis values that the install form offers.

    They come from the policies, from releases and known-good builds, and from the cells in `built`.
    """
    devices: set[str] = set()
    families: set[str] = set()
    axes: dict[str, set[str]] = {"platform": set(), "python": set(), "ref": set()}
    cells = set(built)
    for offers in channels:
        policy, channel = offers.policy, offers.policy.channels[offers.name]
        families.update(channel.families or policy.families)
        axes["python"].update(channel.python)
        axes["ref"].update(named_refs(policy, channel))
        axes["platform"].update(*(policy.workflows[w].platforms for w in channel.workflows))
        for axis, values in channel.matrix.items():
            axes.setdefault(axis, set()).update(values)
        for held in (offers.released, offers.known_good, offers.yanked):
            cells.update(held)
            families.update(*held.values())
        devices.update(*(f.devices for name, f in policy.families.items() if name in families))
    for cell in cells:
        for axis, value in cell.values.items():
            axes.setdefault(axis, set()).add(value)
    return Options(
        sorted(devices, key=version_order),
        sorted(families - devices - {ONLY_FAMILY}, key=version_order),
        {axis: sorted(values, key=version_order) for axis, values in axes.items()},
    )
