"""Whether a build is a complete set, and the order in which its pages may appear."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bot import words
from bot.wheels.environment import Environment
from bot.wheels.gpu_code import devices_without_code, in_order
from bot.wheels.install_faults import broken
from bot.wheels.manifest import without_spare_sdists
from bot.wheels.metadata import Wheel, pinned_version
from bot.wheels.pages import Link
from bot.wheels.platforms import libc_of
from bot.wheels.requirement_faults import conflicts, url_faults


@dataclass(frozen=True)
class Problem:
    code: str
    message: str


def _matches(project: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(project, canonicalize_name(pattern)) for pattern in patterns)


@dataclass(frozen=True)
class Contents:
    """What a workflow's builds must and may hold."""

    packages: Sequence[str] = ()
    """Every build holds each of these. If there is none, any project is allowed."""
    owns: Sequence[str] = ()
    device_extra: str | None = None
    devices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keep_released: Sequence[str] = ()
    external: Sequence[str] = ()
    """Projects that users get from another index, so that a pin on one is not waited for."""
    pins_from: Sequence[str] = ()
    """Further indexes that may meet a pin. They may hold placeholders."""
    test_pythons: Sequence[str] = ()
    """The Pythons of the test legs, on which users install the build as well."""
    pypi: Sequence[str] = ()
    """The projects that go on to PyPI."""
    pypi_file_limit: int = 100

    def is_own(self, project: str) -> bool:
        return _matches(project, [*self.packages, *self.owns])

    def extras_of(self, family: str) -> dict[str, str]:
        """By device, the extra that installs it."""
        if not (pattern := self.device_extra):
            return {}
        devices = self.devices.get(family, ())
        return {each: canonicalize_name(pattern.replace("{device}", each)) for each in devices}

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
    """The extras that do not count, because an onward channel left their wheels behind."""
    gpu_code: Collection[str] = ()
    """Of all its wheels together."""

    @cached_property
    def requirements(self) -> list[tuple[Wheel, str, Requirement]]:
        """Each requirement that applies to the cell, with its wheel and its extra."""
        return [
            (wheel, extra, requirement)
            for wheel in without_spare_sdists(self.wheels)
            for extra, requirement in self.environment.requirements(wheel)
            if extra not in self.without_extras
        ]

    def requires(self, wheel: Wheel) -> tuple[str, ...]:
        """The other projects of this set that a plain install of the wheel brings in."""
        return tuple(sorted(self._projects_installed(wheel.project, "") - {wheel.project}))

    def dependencies(self, wheel: Wheel) -> tuple[str, ...]:
        """What a plain install of the wheel asks for outside this set: names, and name[extra]."""
        reached, own = self.reached([(wheel.project, "")]), {x.project for x in self.wheels}
        found: set[str] = set()
        for asker, extra, requirement in self.requirements:
            name = canonicalize_name(requirement.name)
            if (asker.project, extra) in reached and name not in own:
                found |= {name, *(f"{name}[{canonicalize_name(x)}]" for x in requirement.extras)}
        return tuple(sorted(found))

    def extras(self, wheel: Wheel) -> dict[str, tuple[str, ...]]:
        """By extra, the projects of this set that it adds to a plain install of the wheel."""
        plain = self._projects_installed(wheel.project, "")
        added = {
            extra: self._projects_installed(wheel.project, extra) - plain
            for extra in sorted(wheel.extras)
        }
        return {extra: tuple(sorted(projects)) for extra, projects in added.items() if projects}

    def _projects_installed(self, project: str, extra: str) -> set[str]:
        return {name for name, _ in self.reached([(project, extra)])}

    def reached(self, roots: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """These projects with their extras, and all of this set that installing them asks for."""
        seen, queue = set(), list(roots)
        while queue:
            if (asked := queue.pop()) not in seen:
                seen.add(asked)
                queue += self._required.get(asked, ())
        return seen

    @cached_property
    def _required(self) -> dict[tuple[str, str], list[tuple[str, str]]]:
        """For a project and an extra, the projects and extras of this set that it names."""
        projects = {wheel.project for wheel in self.wheels}
        required: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        for wheel, extra, requirement in self.requirements:
            if (name := canonicalize_name(requirement.name)) in projects:
                extras = ["", *map(canonicalize_name, requirement.extras)]
                required[wheel.project, extra] += [(name, each) for each in extras]
        return required


@dataclass(frozen=True)
class Need:
    """A requirement that the batch does not meet, so that the release index has to."""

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


def set_problems(build: WheelSet, contents: Contents) -> Iterator[Problem]:
    """What is wrong with a build, whatever the release index holds."""
    yield from wheel_problems(build, contents)
    first: dict[str, Wheel] = {}
    earlier: dict[str, list[Wheel]] = defaultdict(list)
    for wheel in sorted(build.wheels, key=lambda each: not each.tags):
        first.setdefault(wheel.project, wheel)
        other = next((x for x in earlier[wheel.project] if not _go_together(x, wheel)), None)
        if contents.packages and not contents.is_own(wheel.project):
            yield Problem(
                "not_owned",
                f"{wheel.name} is of the project {wheel.project}, which this workflow does not "
                "own. Leave it out of the build, or add it to owns in the policy.",
            )
        elif not build.environment.accepts(wheel.name, wheel.requires_python):
            yield Problem(
                "wrong_cell",
                f"{wheel.name} cannot be installed on {build.title}. Stage only its wheels.",
            )
            continue
        elif other:
            yield Problem(
                "duplicate_project",
                f"{other.name} and {wheel.name} are both staged, and a test installs only one. "
                "Stage one version of each project, and one wheel of it for each C library.",
            )
        earlier[wheel.project].append(wheel)
    if not build.wheels:
        yield Problem("incomplete", f"{build.title} staged no wheel. Build it again.")
    for package in contents.packages:
        if canonicalize_name(package) not in first:
            yield Problem(
                "incomplete",
                f"{build.title} has no {package} wheel. Build it, or take it out of packages "
                "in the policy.",
            )
    if contents.packages and (host := first.get(canonicalize_name(contents.packages[0]))):
        yield from _missing_extras(build, host, contents)
        yield from _unnamed_families(build, host, contents)


def wheel_problems(build: WheelSet, contents: Contents) -> Iterator[Problem]:
    """What keeps a build's wheels from being installed, or from running on its families."""
    for wheel in (each for each in build.wheels if each.faults):
        yield Problem("broken_wheel", broken(wheel.name, wheel.faults))
    own = {wheel.project for wheel in build.wheels}
    faults = (
        *url_faults(build.requirements, lambda project: project in own or contents.is_own(project)),
        *_conflicts(build, contents),
    )
    yield from (Problem("bad_requirement", message) for message in dict.fromkeys(faults))
    for family in build.families:
        devices = devices_without_code(build.gpu_code, family, contents.devices.get(family, ()))
        if lacking := words.some(devices):
            yield Problem(
                "no_gpu_code",
                f"{build.title} is staged for {family}, but has no code that runs on {lacking}. It "
                f"has {words.some(in_order(build.gpu_code), 30)}. Compile for that GPU, as through "
                "TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH, or exclude the family.",
            )


def _conflicts(build: WheelSet, contents: Contents) -> Iterator[str]:
    """Those of each plain install and each device's extra, with the wheels that it brings in."""
    by_asker = defaultdict(list)
    for each in build.requirements:
        by_asker[each[0].project, each[1]].append(each)
    for wheel in build.wheels:
        for extra in ("", *sorted(filter(contents.is_device_extra, wheel.extras))):
            reached = sorted(build.reached([(wheel.project, ""), (wheel.project, extra)]))
            yield from conflicts(wheel.name, (x for asker in reached for x in by_asker[asker]))


def _go_together(one: Wheel, other: Wheel) -> bool:
    """True for a wheel and its sdist, and for the manylinux and musllinux wheels of a version."""
    if bool(one.tags) != bool(other.tags):
        return one.version.public == other.version.public
    libcs = {libc_of(one.tags), libc_of(other.tags)}
    return one.version == other.version and libcs == {"glibc", "musl"}


def _missing_extras(build: WheelSet, host: Wheel, contents: Contents) -> Iterator[Problem]:
    useful = {extra for wheel, extra, _ in build.requirements if wheel is host}
    for family in build.families:
        for device, extra in contents.extras_of(family).items():
            if extra not in useful:
                fault = "an empty" if extra in host.extras else "no"
                yield Problem(
                    "incomplete",
                    f"{host.name} has {fault} extra {extra}, so pip would install no code for "
                    f"{device}. Build every device of {family}, or correct its devices in the "
                    "policy.",
                )


def _unnamed_families(build: WheelSet, host: Wheel, contents: Contents) -> Iterator[Problem]:
    """Wheels of a family that the manifest does not name, and that the gate so did not judge."""
    brings: dict[str, set[str]] = defaultdict(set)
    for wheel, extra, requirement in build.requirements:
        if wheel is host:
            brings[extra].add(canonicalize_name(requirement.name))

    def projects(family: str) -> set[str]:
        return {name for extra in contents.extras_of(family).values() for name in brings[extra]}

    named = {host.project}.union(*map(projects, build.families))
    for family in contents.devices:
        others = projects(family) - named
        if stray := next((wheel for wheel in build.wheels if wheel.project in others), None):
            yield Problem(
                "unnamed_family",
                f"{stray.name} is for {family}, which the manifest does not name, so the gate did "
                "not judge it. Name every built family in --families of wheelgate stage.",
            )


def needs(build: WheelSet, batch: Sequence[Wheel], contents: Contents) -> list[Need]:
    """The requirements that hold a release, and that no wheel of the batch meets.

    They are those on own projects, and the exact pins of a plain install or of a device's extra.
    """
    able = build.environment.for_each_python(build.wheels) if contents.test_pythons else []
    tested = (other for other in able[1:] if str(other.python) in contents.test_pythons)
    others = (replace(build, environment=environment) for environment in tested)
    return [need for each in (build, *others) for need in _needs(each, batch, contents)]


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
    """Projects in waves, dependencies first. A host follows the wheels that its extras name."""
    requires: dict[str, set[str]] = defaultdict(set)
    by_extra = set()
    for wheel in wheels:
        requires[wheel.project].update(canonicalize_name(each.name) for each in wheel.requires)
        by_extra |= {
            (wheel.project, str(canonicalize_name(each.name)))
            for each in wheel.requires
            if "extra" in str(each.marker)
        }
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
