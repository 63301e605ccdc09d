"""The plan of a promotion: the files to write, and the problems that its checks found."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

from bot.errors import Unavailable
from bot.index.needs import UnmetNeeds
from bot.index.pages import SeenPage
from bot.store.base import Info, SourceChanged, Store
from bot.wheels.contents import Problem
from bot.wheels.layout import Destination, href
from bot.wheels.metadata import Wheel, project_of
from bot.wheels.pages import Link, wheel_link
from bot.wheels.receipt import ReleasedFile


@dataclass(frozen=True)
class Item:
    """A file of a planned release, with its key in the release store and where to copy it from."""

    index: str
    key: str
    wheel: Wheel
    info: Info
    sha256: str
    source: Store | None
    """The staging prefix to copy from, or None if the release store has the file."""
    spare: bool = False
    """True for an sdist whose project also has a wheel in the build, so no test installed it."""

    @property
    def folder(self) -> str:
        return f"{self.index}{self.wheel.project}/"

    @property
    def link(self) -> Link:
        return wheel_link(href(self.index, self.key), self.sha256, self.wheel)

    @contextmanager
    def open(self, release: Store) -> Iterator[IO[bytes]]:
        """Open the file in staging or, if it is released already, in the release store."""
        store, key = (self.source, self.wheel.name) if self.source else (release, self.key)
        with unchanging(store, key), store.open(key, self.info) as file:
            yield file


@dataclass(frozen=True)
class Plan:
    destination: Destination
    problems: tuple[Problem, ...] = ()
    waiting: tuple[str, ...] = ()
    outage: bool = False
    """True if an index that might meet a missing requirement could not be read."""
    awaited: UnmetNeeds | None = field(default=None, repr=False)
    """The unmet requirements, if they are the only reason for the promotion to wait."""
    warnings: tuple[str, ...] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)
    """Warnings that a maintainer must accept. Keys omit versions, so one approval lasts."""
    files: tuple[tuple[ReleasedFile, ...], ...] = ()
    """The files to release for each cell, in order. Empty if a staged file could not be read."""
    items: tuple[Item, ...] = field(default=(), repr=False)
    pages: dict[str, SeenPage] = field(default_factory=dict, repr=False)
    """The index pages as they were read during the checks, by folder."""
    for_pypi: frozenset[str] = frozenset()
    """The names of the files that go on to PyPI."""


def released_sha256(store: Store, key: str, info: Info) -> str:
    """Return a released file's SHA-256, computing it only if the store has none on record."""
    return info.checksum or info.recorded or store.sha256(key, info)


@contextmanager
def unchanging(store: Store, key: str) -> Iterator[None]:
    """Raise Unavailable if an object is replaced while it is read."""
    try:
        yield
    except SourceChanged:
        raise Unavailable(f"{store.url}{key} is changing. Try again.") from None


def with_sha256(store: Store, key: str, sha256: str | None) -> Info | None:
    """Return the size and ETag of the object at a key if it has this SHA-256, or else None."""
    with suppress(SourceChanged):
        if (info := store.stat(key)) and released_sha256(store, key, info) == sha256:
            return info
    return None


def staged_changed(name: str) -> Problem:
    return Problem(
        "staged_changed",
        f"The staged {name} is no longer the file that its manifest describes, so it was not "
        "what the tests saw. Run the build and its tests again.",
    )


def conflict(name: str, holder: str) -> Problem:
    return Problem(
        "conflict",
        f"{holder} already has {name} with other bytes, and a released file never changes. Give "
        f"the build a new version, or add {project_of(name)} to keep_released in the policy.",
    )
