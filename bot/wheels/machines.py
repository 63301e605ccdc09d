"""The set of machines on which an installer takes a file, so that two files can be compared."""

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
"""The Pythons to compare on. The first patch release and a late one stand for those between."""


@lru_cache(maxsize=1024)
def machines(tags: frozenset[Tag], requires_python: str, among: frozenset[str]) -> Machines:
    """Return the pairs of Python and host on which an installer accepts a file.

    `among` has the platform tags of all the files to be compared. The oldest host of each tag,
    and one that takes only `any`, stand for every host on which those files differ.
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
