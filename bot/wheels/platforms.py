"""Parsing wheel tags and platform names into Python versions, systems, CPUs and C libraries."""

import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags

_SYSTEM_NAMES = {
    "linux": r"linux|ubuntu|alpine",
    "mac": r"(?<![a-z])(mac(os)?x?|osx|darwin)(?![a-z])",
    "win": r"windows|(?<![a-z])win(?![a-z])",
}
# The first that fits decides. `x86` and `arm` are said of 64-bit CPUs too.
_CPU_NAMES = {
    r"x86[-_]64|amd64|x64": ("x86_64",),
    r"aarch64|arm64": ("arm64",),
    r"ppc64le": ("ppc64le",),
    r"s390x": ("s390x",),
    r"riscv64": ("riscv64",),
    r"i[36]86": ("i686",),
    r"armv7l?": ("armv7l",),
    r"x86|intel": ("x86_64", "i686"),
    r"arm": ("arm64", "armv7l"),
}
CPUS = {cpu for cpus in _CPU_NAMES.values() for cpu in cpus}
_TAG = re.compile(r"(linux|manylinux\d+|(?:manylinux|musllinux|macosx)_\d+_\d+|win)_?(.+)")
_LEGACY_GLIBC = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_TAG_CPUS = {
    "amd64": ("x86_64",),
    "aarch64": ("arm64",),
    "32": ("i686",),
    "universal2": ("arm64", "x86_64"),
    **dict.fromkeys(("intel", "universal", "fat3", "fat64"), ("x86_64",)),
}


class Platform(NamedTuple):
    """A system, its possible CPUs and its C library. None or empty means unknown."""

    system: str | None = None
    cpus: tuple[str, ...] = ()
    libc: str | None = None


class Python(NamedTuple):
    """A release of CPython 3."""

    minor: int
    free_threaded: bool = False
    patch: int = 99
    """The patch version. The default is high, to stand for the latest patch release."""

    def __str__(self) -> str:
        return f"3.{self.minor}{'t' * self.free_threaded}"

    def takes(self, tag: Tag) -> bool:
        """Whether this Python supports a tag's interpreter and ABI."""
        return (tag.interpreter, tag.abi) in _supported_tags(self.minor, self.free_threaded)

    def meets(self, requires_python: str | None) -> bool:
        """Whether this Python satisfies a Requires-Python. Installers ignore an invalid one."""
        try:
            return SpecifierSet(requires_python or "").contains(f"3.{self.minor}.{self.patch}")
        except InvalidSpecifier:
            return True


def pythons(minors: range = range(8, 21), patches: Collection[int] = (99,)) -> list[Python]:
    """List the CPythons of these minor versions, with the free-threaded builds since 3.13."""
    every = map(Python._make, product(minors, (False, True), patches))
    return [python for python in every if python.minor >= 13 or not python.free_threaded]


@cache
def _supported_tags(minor: int, free_threaded: bool) -> frozenset[tuple[str, str]]:
    supported = [
        *cpython_tags((3, minor), [f"cp3{minor}{'t' * free_threaded}"], ["any"]),
        *compatible_tags((3, minor), f"cp3{minor}", ["any"]),
    ]
    return frozenset((tag.interpreter, tag.abi) for tag in supported)


def named_platform(name: str) -> Platform:
    """Parse the system and CPU from a platform's name, such as `linux-aarch64` or `macos`."""
    name = name.lower()
    system = next((key for key, text in _SYSTEM_NAMES.items() if re.search(text, name)), None)
    found = (
        cpus for text, cpus in _CPU_NAMES.items() if re.search(f"(?<![a-z])({text})(?![a-z])", name)
    )
    return Platform(system, next(found, ()))


@lru_cache(maxsize=1024)
def tagged_platform(tag: str) -> Platform:
    """Parse a wheel's platform tag. The result is empty for `any` and for unknown systems."""
    if not (found := _TAG.fullmatch(tag)):
        return Platform()
    kind, cpu = found.groups()
    system = "linux" if "linux" in kind else kind[:3]
    libc = {"many": "glibc", "musl": "musl"}.get(kind[:4])
    return Platform(system, _TAG_CPUS.get(cpu, (cpu,)), libc)


def oldest_system(tag: str) -> tuple[int, ...]:
    """Return the minimum glibc, musl or macOS version of a platform tag, or () if it has none."""
    kind = found[1] if (found := _TAG.fullmatch(tag)) else ""
    return _LEGACY_GLIBC.get(kind) or tuple(map(int, kind.split("_")[1:]))


def libc_of(tags: Iterable[Tag]) -> str | None:
    """Return the C library that all of a file's tags name, or None if there is no single one."""
    libcs = {tagged_platform(tag.platform).libc for tag in tags}
    return libcs.pop() if len(libcs) == 1 else None
