"""A build's wheels as a set: what they require of each other and of the release index."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bot.wheels.environment import Environment
from bot.wheels.manifest import without_spare_sdists
from bot.wheels.metadata import Wheel, pinned_version
from bot.wheels.pages import Link


@dataclass(frozen=True)
class Problem:
    """A reason to refuse a build, with a code and a message for the user."""

    code: str
    message: str


def _matches(project: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(project, canonicalize_name(pattern)) for pattern in patterns)


@dataclass(frozen=True)
class Contents:
    """The policy's rules for the projects in a workflow's builds, and for their requirements."""

    packages: Sequence[str] = ()
    """The projects that every build must contain. If empty, any project is allowed."""
    owns: Sequence[str] = ()
    device_extra: str | None = None
    devices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keep_released: Sequence[str] = ()
    external: Sequence[str] = ()
    """Projects that users get from another index. A release does not wait for pins on them."""
    pins_from: Sequence[str] = ()
    """URLs of other package indexes that may satisfy an exact pin. They may hold placeholders."""
    test_pythons: Sequence[str] = ()
    """The Python versions of the test legs. Requirements must be satisfiable on these too."""
    pypi: Sequence[str] = ()
    """The projects that are also published to PyPI."""
    pypi_file_limit: int = 100

    def is_own(self, project: str) -> bool:
        return _matches(project, [*self.packages, *self.owns])

    def extras_of(self, family: str) -> dict[str, str]:
        """Map each of a family's devices to the extra that installs its code."""
        if not (pattern := self.device_extra):
            return {}
        devices = self.devices.get(family, ())
        return {name: canonicalize_name(pattern.replace("{device}", name)) for name in devices}

    def is_device_extra(self, extra: str) -> bool:
        pattern = (self.device_extra or "").replace("{device}", "*")
        return bool(pattern) and _matches(extra, [pattern])

    def is_external(self, project: str) -> bool:
        return _matches(project, self.external)

    def goes_to_pypi(self, project: str) -> bool:
        return _matches(project, self.pypi)

    def keeps(self, project: str) -> bool:
        return _matches(project, self.keep_released)


@dataclass(frozen=True)
class WheelSet:
    """The wheels of one manifest."""

    title: str
    families: Sequence[str]
    environment: Environment
    wheels: Sequence[Wheel]
    without_extras: Sequence[str] = ()
    """Extras whose requirements are ignored, since an onward channel did not take their wheels."""
    gpu_code: Collection[str] = ()
    """The GPU architectures that any of the wheels has code for."""

    @cached_property
    def requirements(self) -> list[tuple[Wheel, str, Requirement]]:
        """List (wheel, extra, requirement) for each requirement that applies to the cell."""
        return [
            (wheel, extra, requirement)
            for wheel in without_spare_sdists(self.wheels)
            for extra, requirement in self.environment.requirements(wheel)
            if extra not in self.without_extras
        ]

    def requires(self, wheel: Wheel) -> tuple[str, ...]:
        """List the other projects in this set that installing the wheel without extras pulls in."""
        return tuple(sorted(self._projects_installed(wheel.project, "") - {wheel.project}))

    def dependencies(self, wheel: Wheel) -> tuple[str, ...]:
        """List the wheel's transitive requirements outside this set, as `name` or `name[extra]`."""
        reached = self.reached([(wheel.project, "")])
        found: set[str] = set()
        for asker, extra, requirement in self.requirements:
            name = canonicalize_name(requirement.name)
            if (asker.project, extra) in reached and name not in self._projects:
                extras = map(canonicalize_name, requirement.extras)
                found |= {name, *(f"{name}[{wanted}]" for wanted in extras)}
        return tuple(sorted(found))

    def extras(self, wheel: Wheel) -> dict[str, tuple[str, ...]]:
        """Map each of the wheel's extras to the additional projects it installs from this set."""
        plain = self._projects_installed(wheel.project, "")
        added = {
            extra: self._projects_installed(wheel.project, extra) - plain
            for extra in sorted(wheel.extras)
        }
        return {extra: tuple(sorted(projects)) for extra, projects in added.items() if projects}

    def _projects_installed(self, project: str, extra: str) -> set[str]:
        return {name for name, _ in self.reached([(project, extra)])}

    def reached(self, roots: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """Return every (project, extra) pair in this set that installing `roots` pulls in."""
        seen, queue = set(), list(roots)
        while queue:
            if (asked := queue.pop()) not in seen:
                seen.add(asked)
                queue += self._required.get(asked, ())
        return seen

    @cached_property
    def _projects(self) -> set[str]:
        return {wheel.project for wheel in self.wheels}

    @cached_property
    def _required(self) -> dict[tuple[str, str], list[tuple[str, str]]]:
        """The dependency graph within this set. Each node is a (project, extra) pair."""
        required: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        for wheel, extra, requirement in self.requirements:
            if (name := canonicalize_name(requirement.name)) in self._projects:
                extras = ["", *map(canonicalize_name, requirement.extras)]
                required[wheel.project, extra] += [(name, wanted) for wanted in extras]
        return required


@dataclass(frozen=True)
class Need:
    """A requirement that no wheel being released satisfies, so an index must offer a match."""

    wheel: Wheel
    extra: str
    requirement: Requirement
    own: bool
    environment: Environment

    @property
    def project(self) -> str:
        return canonicalize_name(self.requirement.name)

    def is_met_by(self, links: Iterable[Link]) -> bool:
        return any(self.environment.satisfies(link, self.requirement) for link in links)

    def __str__(self) -> str:
        asker = f"{self.wheel.project}[{self.extra}]" if self.extra else self.wheel.project
        return f"{asker} {self.wheel.version} needs {self.project}{self.requirement.specifier}"


def needs(build: WheelSet, batch: Sequence[Wheel], contents: Contents) -> list[Need]:
    """List a build's requirements that the wheels released with it (`batch`) leave unsatisfied.

    Only two kinds count: requirements on the workflow's own projects, and exact pins that apply
    with no extra or with a device's extra.
    """
    usable = build.environment.for_each_python(build.wheels) if contents.test_pythons else []
    tested = (other for other in usable[1:] if str(other.python) in contents.test_pythons)
    others = (replace(build, environment=environment) for environment in tested)
    return [need for variant in (build, *others) for need in _needs(variant, batch, contents)]


def _needs(build: WheelSet, batch: Sequence[Wheel], contents: Contents) -> list[Need]:
    installed = build.reached(
        (wheel.project, extra)
        for wheel in build.wheels
        for extra in ("", *filter(contents.is_device_extra, wheel.extras))
    )
    offered = defaultdict(list)
    for wheel in batch:
        if build.environment.accepts(wheel.name, wheel.requires_python):
            offered[wheel.project].append(wheel.version)
    found: dict[tuple[str, str], Need] = {}
    for wheel, extra, requirement in build.requirements:
        project, wanted = canonicalize_name(requirement.name), requirement.specifier
        if requirement.url or any(wanted.contains(v, prereleases=True) for v in offered[project]):
            continue
        own = bool(offered[project]) or contents.is_own(project)
        pinned = (wheel.project, extra) in installed and pinned_version(requirement)
        if own or (pinned and not contents.is_external(project)):
            need = Need(wheel, extra, requirement, own, build.environment)
            known = found.setdefault((project, str(wanted)), need)
            if len(extra) > len(known.extra) > 0:  # device-gfx1100 says more than device-all.
                found[project, str(wanted)] = need
    return list(found.values())


def missing_wheel(need: Need) -> Problem:
    version = pinned_version(need.requirement) or "*"
    return Problem(
        "incomplete",
        f"{need}, but {need.project.replace('-', '_')}-{version}-*.whl is neither staged nor "
        "released. Build and stage it with the other wheels.",
    )


def awaited_pin(need: Need, others: Sequence[str] = ()) -> str:
    nor = f", nor does {' or '.join(others)}" if others else ""
    return (
        f"{need}, which the release index does not offer yet{nor}. The build ships once it does. "
        f"If users get {need.project} from another index, add it to external in the policy."
    )


def page_order(wheels: Iterable[Wheel]) -> list[list[str]]:
    """Group projects into batches in the order to publish their pages, dependencies first.

    If A requires B through an extra and B requires A, then B comes first.
    """
    requires: dict[str, set[str]] = {}
    by_extra = set()
    for wheel in wheels:
        requires.setdefault(wheel.project, set())
        for requirement in wheel.requires:
            requires[wheel.project].add(required := str(canonicalize_name(requirement.name)))
            if "extra" in str(requirement.marker):
                by_extra.add((wheel.project, required))
    for host, device in by_extra:
        if device in requires and (device, host) not in by_extra:
            requires[device].discard(host)
    waves = []
    while requires:
        blockers = {name: len(requires.keys() & (of - {name})) for name, of in requires.items()}
        # In a cycle no project is free, and the one that needs the least goes first.
        wave = sorted(name for name, count in blockers.items() if count == 0)
        waves.append(wave or [min(sorted(blockers), key=blockers.__getitem__)])
        for name in waves[-1]:
            del requires[name]
    return waves
