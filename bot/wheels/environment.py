"""The machine that a cell's wheels are for: its markers, and the files that it can install."""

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
"""`platform_machine`, where it is not our name of the CPU."""


@dataclass(frozen=True)
class Environment:
    system: str
    cpu: str
    python: Python
    libcs: frozenset[str] = frozenset()
    """The C libraries that the build has wheels for. Empty if it tells none."""

    @classmethod
    def of(cls, platform: str, python: str, wheels: Iterable[Wheel]) -> "Environment":
        """The environment of a platform and Python. The wheels' tags fill in the rest."""
        version = re.fullmatch(r"3\.(\d{1,2})(?:\.\d+)?(t?)", python)
        if not version:
            raise BadInput(f"{python[:40]!r} is not a Python version. Write it like 3.12 or 3.14t.")
        named = named_platform(platform)
        seen = [each for w in wheels for each in {tagged_platform(t.platform) for t in w.tags}]
        systems = Counter(each.system for each in seen if each.system)
        system = named.system or max(_SYSTEMS, key=lambda each: systems[each])
        cpus = Counter(cpu for each in seen if each.system == system for cpu in each.cpus)
        usual = "arm64" if system == "mac" else "x86_64"
        cpu = max(named.cpus or [usual, *sorted(cpus)], key=lambda each: cpus[each])
        libcs = frozenset(each.libc for each in seen if each.libc)
        return cls(system, cpu, Python(int(version[1]), bool(version[2])), libcs)

    def for_each_python(self, wheels: Sequence[Wheel]) -> list["Environment"]:
        """This one, then those of other Pythons that can install the wheels, as with abi3."""
        others = (replace(self, python=python) for python in pythons())
        able = (x for x in others if all(x.accepts(w.name, w.requires_python) for w in wheels))
        return list(dict.fromkeys([self, *able]))

    def requirements(self, wheel: Wheel) -> list[tuple[str, Requirement]]:
        """Each requirement that applies here, with its extra, or "" if it needs none."""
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
        """Whether an installer here would consider the file."""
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
