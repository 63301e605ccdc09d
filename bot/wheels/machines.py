"""The set of machines on which an installer takes a file, so that two files can be compared."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from bot.wheels.platforms import interpreter_tags, oldest_system, tagged_platform


class Python(NamedTuple):
    minor: int
    patch: int
    free_threaded: bool


class Host(NamedTuple):
    """A system and CPU, with the version of its C library or of macOS."""

    system: str | None = None
    cpu: str | None = None
    libc: str | None = None
    version: tuple[int, ...] = ()


Machines = frozenset[tuple[Python, Host]]

_PYTHONS = [
    Python(minor, patch, free_threaded)
    for minor, patch, free_threaded in product(range(6, 30), (0, 99), (False, True))
    if minor >= 13 or not free_threaded
]
"""The first patch release and a late one stand for those between."""


@lru_cache(maxsize=1024)
def machines(tags: frozenset[Tag], requires_python: str, among: frozenset[str]) -> Machines:
    """The machines that take a file. A source distribution has no tags.

    `among` has the platform tags of all the files to be compared. The oldest host of each tag,
    and one that takes only `any`, stand for every host on which those files differ.
    """
    hosts = {Host()}.union(*map(_oldest_hosts, among))
    pythons = [each for each in _PYTHONS if _admits(requires_python, each)]
    return frozenset(
        (python, host)
        for tag in tags or [Tag("py3", "none", "any")]
        for python in pythons
        if (tag.interpreter, tag.abi) in interpreter_tags((3, python.minor), python.free_threaded)
        for host in hosts
        if _takes(host, tag.platform)
    )


def _admits(requires_python: str, python: Python) -> bool:
    try:
        return SpecifierSet(requires_python).contains(f"3.{python.minor}.{python.patch}")
    except InvalidSpecifier:
        return True


def _oldest_hosts(platform: str) -> list[Host]:
    system, cpus, libc = tagged_platform(platform)
    return [Host(system, cpu, libc, oldest_system(platform)) for cpu in cpus]


def _takes(host: Host, platform: str) -> bool:
    return platform == "any" or any(
        (oldest.system, oldest.cpu) == (host.system, host.cpu)
        and oldest.libc in (None, host.libc)
        and oldest.version <= host.version
        for oldest in _oldest_hosts(platform)
    )
