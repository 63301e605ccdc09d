"""Checks that a build's wheels are a complete set, which users can install and run."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bot import words
from bot.wheels.contents import Contents, Problem, WheelSet
from bot.wheels.gpu_code import devices_without_code, in_order
from bot.wheels.install_faults import broken
from bot.wheels.metadata import Wheel
from bot.wheels.platforms import libc_of


def set_problems(build: WheelSet, contents: Contents) -> Iterator[Problem]:
    """Find a build's problems that do not depend on the release index."""
    yield from wheel_problems(build, contents)
    first: dict[str, Wheel] = {}
    earlier: dict[str, list[Wheel]] = defaultdict(list)
    for wheel in sorted(build.wheels, key=lambda wheel: not wheel.tags):
        first.setdefault(wheel.project, wheel)
        rivals = (seen for seen in earlier[wheel.project] if not _can_coexist(seen, wheel))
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
        elif other := next(rivals, None):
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
    """Find defects that stop a build's wheels from installing, or from running on its GPUs."""
    for wheel in (wheel for wheel in build.wheels if wheel.faults):
        yield Problem("broken_wheel", broken(wheel.name, wheel.faults))
    faults = (*_url_faults(build, contents), *_conflicts(build, contents))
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


def _url_faults(build: WheelSet, contents: Contents) -> Iterator[str]:
    """Report URL requirements that are local, that uv refuses, or that name an owned project."""
    built = {wheel.project for wheel in build.wheels}
    for wheel, extra, requirement in build.requirements:
        project = canonicalize_name(requirement.name)
        if requirement.url and _is_local(requirement.url):
            yield (
                f"{wheel.name} requires {project} from a path or host that only the build machine "
                "has. Require it by name and version."
            )
        elif requirement.url and (project in built or contents.is_own(project) or not extra):
            harm = "users would not get the released wheel" if extra else "uv refuses to install it"
            yield f"{wheel.name} requires {project} by URL, so {harm}. Require it by version."


def _is_local(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return True
    host = parts.hostname or "localhost"
    return parts.scheme.endswith("file") or host in ("localhost", "::1") or host.startswith("127.")


def _conflicts(build: WheelSet, contents: Contents) -> Iterator[str]:
    """Report unsatisfiable version requirements of each wheel, alone or with a device's extra."""
    by_asker = defaultdict(list)
    for wheel, extra, requirement in build.requirements:
        by_asker[wheel.project, extra].append(requirement)
    for wheel in build.wheels:
        for extra in ("", *sorted(filter(contents.is_device_extra, wheel.extras))):
            wanted: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
            for asker in sorted(build.reached([(wheel.project, ""), (wheel.project, extra)])):
                for requirement in by_asker[asker]:
                    wanted[canonicalize_name(requirement.name)] &= requirement.specifier
            for name, versions in wanted.items():
                if versions.is_unsatisfiable():
                    asked = f"{wheel.name} requires {name}{versions}"
                    yield f"{asked}, which no version meets. Correct it."


def _can_coexist(one: Wheel, other: Wheel) -> bool:
    """Whether one build may hold both files: a wheel and its sdist, or manylinux and musllinux."""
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
    """Report wheels of families that the manifest does not list, and so the gate never judged."""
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
