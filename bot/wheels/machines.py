"""Computing which Pythons and hosts can install a file, to compare two files' coverage."""

from functools import lru_cache
from typing import NamedTuple

from packaging.tags import Tag

from bot.wheels.platforms import Python, oldest_system, pythons, tagged_platform


class Host(NamedTuple):
    """A system and CPU, with the version of its C library or of macOS."""

    system: str | None = None
    cpu: str | None = None
    libc: str | None = None
    version: tuple[int, ...] = ()


Machines = frozenset[tuple[Python, Host]]

_PYTHONS = pythons(range(6, 30), patches=(0, 99))
"""The Python versions to compare files on: an early and a late patch release of each minor."""


@lru_cache(maxsize=1024)
def machines(tags: frozenset[Tag], requires_python: str, among: frozenset[str]) -> Machines:
    """Return the (Python, host) pairs on which an installer accepts a file.

    `among` has the platform tags of all the files to be compared. Only the oldest host for each
    of those tags is considered, and a host that accepts only the tag `any`.
    """
    hosts = {Host()}.union(*map(_oldest_hosts, among))
    allowed = [python for python in _PYTHONS if python.meets(requires_python)]
    return frozenset(
        (python, host)
        for tag in tags or [Tag("py3", "none", "any")]
        for python in allowed
        if python.takes(tag)
        for host in hosts
        if _takes(host, tag.platform)
    )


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
