"""A cell's install environment, for evaluating markers and deciding which files it accepts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging import tags
from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement

from bot.errors import BadInput
from bot.wheels.metadata import Wheel, parse_name, pinned_version
from bot.wheels.pages import SUPERSEDED, Link
from bot.wheels.platforms import Python, named_platform, pythons, tagged_platform

# system: (os_name, sys_platform, platform_system)
_SYSTEMS = {
    "linux": ("posix", "linux", "Linux"),
    "win": ("nt", "win32", "Windows"),
    "mac": ("posix", "darwin", "Darwin"),
}
_MACHINES = {
    ("linux", "arm64"): "aarch64",
    ("win", "x86_64"): "AMD64",
    ("win", "arm64"): "ARM64",
    ("win", "i686"): "x86",
}
"""The value of the marker `platform_machine`, where it differs from our name of the CPU."""


@dataclass(frozen=True)
class Environment:
    system: str
    cpu: str
    python: Python
    libcs: frozenset[str] = frozenset()
    """The C libraries that the build has wheels for. Empty if no tag names one."""

    @classmethod
    def of(cls, platform: str, python: str, wheels: Iterable[Wheel]) -> "Environment":
        """Build a cell's environment. Wheel tags supply any system or CPU that `platform` omits."""
        version = re.fullmatch(r"3\.(\d{1,2})(?:\.\d+)?(t?)", python)
        if not version:
            raise BadInput(f"{python[:40]!r} is not a Python version. Write it like 3.12 or 3.14t.")
        named = named_platform(platform)
        seen = [tagged for w in wheels for tagged in {tagged_platform(t.platform) for t in w.tags}]
        systems = Counter(tagged.system for tagged in seen if tagged.system)
        system = named.system or max(_SYSTEMS, key=lambda name: systems[name])
        cpus = Counter(cpu for tagged in seen if tagged.system == system for cpu in tagged.cpus)
        usual = "arm64" if system == "mac" else "x86_64"
        cpu = max(named.cpus or [usual, *sorted(cpus)], key=lambda name: cpus[name])
        libcs = frozenset(tagged.libc for tagged in seen if tagged.libc)
        return cls(system, cpu, Python(int(version[1]), bool(version[2])), libcs)

    def for_each_python(self, wheels: Sequence[Wheel]) -> list["Environment"]:
        """List this environment, and a copy for each other Python that accepts all the wheels."""
        others = (replace(self, python=python) for python in pythons() if python != self.python)
        usable = (
            other
            for other in others
            if all(other.accepts(wheel.name, wheel.requires_python) for wheel in wheels)
        )
        return [self, *usable]

    def requirements(self, wheel: Wheel) -> list[tuple[str, Requirement]]:
        """List a wheel's applicable requirements as (extra, requirement), with "" for no extra."""
        found = []
        for requirement in wheel.requires:
            if self.applies(requirement, ""):
                found.append(("", requirement))
                continue
            # A host wheel has dozens of extras, so try only those that the marker can mean.
            marker = re.sub(r"[-_.]+", "-", str(requirement.marker).lower())
            for extra in sorted(wheel.extras):
                if extra in marker and self.applies(requirement, extra):
                    found.append((extra, requirement))
        return found

    def accepts(self, name: str, requires_python: str | None) -> bool:
        """Whether a file's tags and Requires-Python allow installing it in this environment."""
        parsed = parse_name(name)
        if parsed is None or (parsed.tags and not any(map(self._fits, parsed.tags))):
            return False
        return self.python.meets(requires_python)

    def satisfies(self, link: Link, requirement: Requirement) -> bool:
        """Whether an installer here could meet the requirement with this link."""
        is_pinned = link.yanked == SUPERSEDED and pinned_version(requirement) == link.version
        return (
            (link.yanked is None or is_pinned)
            and link.version is not None
            and requirement.specifier.contains(link.version, prereleases=True)
            and self.accepts(link.name, link.requires_python)
        )

    def _fits(self, tag: tags.Tag) -> bool:
        system, cpus, libc = tagged_platform(tag.platform)
        known_libc = not (libc and self.libcs) or libc in self.libcs
        return self.python.takes(tag) and (
            tag.platform == "any" or (system == self.system and self.cpu in cpus and known_libc)
        )

    def applies(self, requirement: Requirement, extra: str) -> bool:
        try:
            marker = requirement.marker
            return marker is None or marker.evaluate({**self._markers, "extra": extra})
        except (UndefinedComparison, UndefinedEnvironmentName, KeyError):
            raise BadInput(
                f"The marker of the requirement '{requirement}' has no meaning. "
                "Correct it and build again."
            ) from None

    @cached_property
    def _markers(self) -> dict[str, str]:
        os_name, sys_platform, platform_system = _SYSTEMS[self.system]
        short = f"3.{self.python.minor}"
        return {
            "implementation_name": "cpython",
            "implementation_version": f"{short}.0",
            "os_name": os_name,
            "platform_machine": _MACHINES.get((self.system, self.cpu), self.cpu),
            "platform_python_implementation": "CPython",
            "platform_release": "0",
            "platform_system": platform_system,
            "platform_version": "0",
            "python_full_version": f"{short}.0",
            "python_version": short,
            "sys_platform": sys_platform,
        }
