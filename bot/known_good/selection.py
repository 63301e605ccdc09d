"""Which wheels of a build, and which other projects, belong in one family's index."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import filterfalse

from packaging.utils import canonicalize_name

from bot.known_good.model import Entry, OfferedFile
from bot.wheels.contents import Contents, WheelSet, needs
from bot.wheels.metadata import Wheel, pinned_version


@dataclass(frozen=True)
class FamilyWheels:
    wheels: list[Wheel]
    """The family's wheels, with the main project (such as torch) first."""
    pinned: set[str]
    withheld: tuple[str, ...]
    released_needs: tuple[str, ...]


def is_named_for_another(name: str, family: str, devices: Mapping[str, Sequence[str]]) -> bool:
    """Whether a project or extra is named after another GPU family or device, and not this one."""
    named = _families_in(name, devices)
    return bool(named) and family not in named


def _families_in(name: str, devices: Mapping[str, Sequence[str]]) -> set[str]:
    return {
        family
        for family, own in devices.items()
        if any(f"-{canonicalize_name(word)}-" in f"-{name}-" for word in (family, *own))
    }


def select(build: WheelSet, family: str, contents: Contents) -> FamilyWheels:
    """Choose a family's wheels: those common to all families, and those its device extras need."""
    devices, staged = contents.devices, {wheel.project for wheel in build.wheels}
    packages: list[str] = [canonicalize_name(name) for name in contents.packages]
    edges = [(w.project, x, str(canonicalize_name(r.name))) for w, x, r in build.requirements]
    pattern = canonicalize_name((contents.device_extra or "").replace("{device}", "*"))
    extras = {extra for _, extra, _ in edges if extra}
    of_devices = {
        extra for extra in extras if fnmatchcase(extra, pattern) or _families_in(extra, devices)
    }
    own = {extra for extra in extras if family in _families_in(extra, devices)}
    own.update(contents.extras_of(family).values())

    # These are not for every family. A package is, even if another package's extra names it.
    special = {to for of, extra, to in edges if extra in of_devices and to not in (of, *packages)}
    named = staged | {to for _, _, to in edges}
    of_others = {name for name in named if is_named_for_another(name, family, devices)}
    special |= of_others
    # An extra such as `all` is of no device, and brings in the wheels of each.
    ours = [(of, to) for of, extra, to in edges if extra in ("", *own) or to not in special]
    needed = _reached(staged - special, ours)

    wheels = [wheel for wheel in build.wheels if wheel.project in needed]
    wheels.sort(key=lambda wheel: [wheel.project] != packages[:1])
    pinned: set[str] = {
        canonicalize_name(requirement.name)
        for wheel, extra, requirement in build.requirements
        if pinned_version(requirement) and (extra or [wheel.project] == packages[:1])
    }
    unmet = (
        f"{need.project}{need.requirement.specifier}"
        for need in needs(build, build.wheels, contents)
        if need.own and need.project in needed
    )
    return FamilyWheels(
        wheels,
        pinned=pinned.difference(packages[:1]),
        withheld=tuple(sorted(filterfalse(contents.is_own, named - needed - of_others))),
        released_needs=tuple(sorted(unmet)),
    )


def without_other_families(entry: Entry, devices: Mapping[str, Sequence[str]]) -> Entry:
    """Drop other families' extras from an entry, so its size is independent of the family count."""
    projects = {file.project for file in entry.files}

    def narrowed(file: OfferedFile) -> OfferedFile:
        extras = {
            extra: tuple(name for name in names if name in projects)
            for extra, names in (file.extras or {}).items()
            if projects.intersection(names)
            and not is_named_for_another(extra, entry.family, devices)
        }
        return file.replace(extras=extras) if file.extras else file

    return entry.replace(files=tuple(map(narrowed, entry.files)))


def _reached(projects: Iterable[str], edges: Sequence[tuple[str, str]]) -> set[str]:
    """Return these projects and their transitive dependencies."""
    found = set(projects)
    while more := {to for of, to in edges if of in found} - found:
        found |= more
    return found
