"""The machine that a cell's wheels are for: its markers, and the files that it can install."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from packaging import tags
from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bot.errors import BadInput
from bot.wheels.metadata import Wheel, parse_name
from bot.wheels.pages import Link

# system: (os_name, sys_platform, platform_system)
_SYSTEMS = {
    "linux": ("posix", "linux", "Linux"),
    "win": ("nt", "win32", "Windows"),
    "mac": ("posix", "darwin", "Darwin"),
}
_MACHINE = re.compile(r"(x86_64|amd64|aarch64|arm64|ppc64le|s390x|riscv64|i686|win32)$")


def _system(text: str) -> str | None:
    text = text.lower().replace("darwin", "mac")
    return next((system for system in _SYSTEMS if system in text), None)


def _machine(platform_tag: str) -> str | None:
    found = _MACHINE.search(platform_tag)
    return found[0] if found else None


@dataclass(frozen=True)
class Environment:
    system: str
    machine: str
    python: tuple[int, int]
    free_threaded: bool

    @classmethod
    def of(cls, platform: str, python: str, wheels: Iterable[Wheel]) -> "Environment":
        """The environment of a platform and Python. The wheels' tags fill in the rest."""
        version = re.fullmatch(r"(\d)\.(\d{1,2})(?:\.\d+)?(t?)", python)
        if not version:
            raise BadInput(f"{python[:40]!r} is not a Python version. Write it like 3.12 or 3.14t.")
        seen = sorted({tag.platform for wheel in wheels for tag in wheel.tags})
        system = next(filter(None, map(_system, [platform, *seen])), "linux")
        machines = (_machine(tag) for tag in seen if _system(tag) == system)
        machine = next(filter(None, machines), "amd64" if system == "win" else "x86_64")
        return cls(system, machine, (int(version[1]), int(version[2])), bool(version[3]))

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
        try:
            # Any patch release may be in use, so a late one stands for them all.
            return SpecifierSet(requires_python or "").contains(f"{self._short}.99")
        except InvalidSpecifier:
            return True

    def satisfies(self, link: Link, requirement: Requirement) -> bool:
        return (
            link.yanked is None
            and link.version is not None
            and requirement.specifier.contains(link.version, prereleases=True)
            and self.accepts(link.name, link.requires_python)
        )

    def _fits(self, tag: tags.Tag) -> bool:
        return (tag.interpreter, tag.abi) in self._interpreters and (
            tag.platform == "any"
            or (
                _system(tag.platform) == self.system
                and _machine(tag.platform) in (self.machine, None)
            )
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

    @property
    def _short(self) -> str:
        return "{}.{}".format(*self.python)

    @cached_property
    def _interpreters(self) -> set[tuple[str, str]]:
        name = "cp{}{}".format(*self.python)
        abi = name + "t" * self.free_threaded
        supported = [
            *tags.cpython_tags(self.python, [abi], ["any"]),
            *tags.compatible_tags(self.python, name, ["any"]),
        ]
        return {(tag.interpreter, tag.abi) for tag in supported}

    @cached_property
    def _markers(self) -> dict[str, str]:
        os_name, sys_platform, platform_system = _SYSTEMS[self.system]
        return {
            "implementation_name": "cpython",
            "implementation_version": f"{self._short}.0",
            "os_name": os_name,
            "platform_machine": self.machine.upper() if self.system == "win" else self.machine,
            "platform_python_implementation": "CPython",
            "platform_release": "0",
            "platform_system": platform_system,
            "platform_version": "0",
            "python_full_version": f"{self._short}.0",
            "python_version": self._short,
            "sys_platform": sys_platform,
        }
