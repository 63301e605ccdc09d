"""The pages of a release store, as they follow from its records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.index.diff import WantedPage
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination, folder_of, href, name_of
from bot.wheels.metadata import Wheel, project_of
from bot.wheels.pages import Link, wheel_link
from bot.wheels.superseded import RivalLog
from bot.wheels.yanks import YankLog


@dataclass(frozen=True)
class Listed:
    """A released file that is in the store."""

    key: str
    sha256: str
    wheel: Wheel
    released_at: datetime


@dataclass(frozen=True)
class Records:
    """What the ledger says of some files. An audit takes all, and other work only its own."""

    listed: Sequence[Listed] = ()
    removed: Collection[str] = ()
    """The keys of files that retention has removed."""
    others: Collection[str] = ()
    """The keys of further files, of which only the marks are wanted."""
    wheels: Sequence[Wheel] = ()
    """Metadata of the removed and the other files, which puts their pages in order."""
    folders: Collection[str] = ()
    """Further pages that their index's root page must name."""


def desired(
    destination: Destination, records: Records, yanks: YankLog, rivals: RivalLog
) -> dict[str, WantedPage]:
    """By folder, what each page must show of these files and of their rivals."""
    links: dict[str, dict[str, Link]] = defaultdict(dict)
    marks: dict[str, dict[str, str | None]] = defaultdict(dict)
    ranks: dict[str, dict[str, bool]] = defaultdict(dict)
    gone: dict[str, set[str]] = defaultdict(set)
    listed = {file.key: file for file in records.listed}
    keys = {*listed, *records.removed, *records.others}
    rivals = rivals.around(keys)
    removed, recorded = set(records.removed), yanks.marks()
    rival_keys, superseded = rivals.keys, rivals.superseded(yanks)
    for key in sorted(keys | rival_keys):
        if not (place := destination.locate(destination.home + key)):
            continue
        folder, name = folder_of(*place), name_of(key)
        if key in removed:
            gone[folder].add(name)
        elif file := listed.get(key):
            link = wheel_link(href(*place), file.sha256, file.wheel)
            links[folder][name] = link.dated(file.released_at)
        if key in recorded:
            marks[folder][name] = recorded[key]
        if key in rival_keys:
            ranks[folder][name] = key in superseded

    order = page_order([*records.wheels, *(file.wheel for file in records.listed)])
    waves = {project: wave for wave, projects in enumerate(order) for project in projects}
    roots: dict[str, dict[str, Link]] = defaultdict(dict)
    for index, project in map(_split, (*links, *records.folders)):
        roots[index][project] = Link(f"{project}/")
    pages = {}
    for at in sorted({*links, *marks, *ranks, *gone}):
        wave = waves.get(_split(at)[1], len(order))
        pages[at] = WantedPage(links[at], marks[at], ranks[at], gone[at], wave=wave)
    last = len(order) + 1
    return pages | {at: WantedPage(roots[at], optional=True, wave=last) for at in roots}


def in_waves(keys: Iterable[str], wheels: Sequence[Wheel]) -> list[list[str]]:
    """Keys in the order of their pages: dependencies first, and last what has no metadata."""
    by_project = defaultdict(list)
    for key in sorted(keys):
        by_project[project_of(name_of(key))].append(key)
    waves = [
        [key for name in wave for key in by_project.pop(name, ())] for wave in page_order(wheels)
    ]
    return list(filter(None, [*waves, [key for left in by_project.values() for key in left]]))


def _split(folder: str) -> tuple[str, str]:
    """A page's index and project."""
    index, slash, project = folder.rstrip("/").rpartition("/")
    return index + slash, project
