"""Working out from a release store's records what its index pages should show."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.index.diff import WantedPage
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import Wheel, project_of
from bot.wheels.pages import Link
from bot.wheels.superseded import RivalLog
from bot.wheels.yanks import YankLog


@dataclass(frozen=True)
class Records:
    """What a store's records say of some released files, from which their links are derived.

    An audit passes all of a store's files, and other callers only the files that they change.
    """

    links: Mapping[str, Link] = field(default_factory=dict)
    """By key, the link of each released file that is in the store."""
    removed: Collection[str] = ()
    """The keys of files that retention has removed."""
    others: Collection[str] = ()
    """The keys of further files whose links only need their yank or superseded marks updated."""
    wheels: Sequence[Wheel] = ()
    """The files' metadata, used to write their pages in dependency order."""
    folders: Collection[str] = ()
    """The folders of further project pages that the root page must link to."""


def desired(
    destination: Destination, records: Records, yanks: YankLog, rivals: RivalLog
) -> dict[str, WantedPage]:
    """Work out, by folder, what each index page must show for the files in `records`.

    The pages also cover competing builds in `rivals`, which may need a superseded mark.
    """
    links: dict[str, dict[str, Link]] = defaultdict(dict)
    marks: dict[str, dict[str, str | None]] = defaultdict(dict)
    ranks: dict[str, dict[str, bool]] = defaultdict(dict)
    gone: dict[str, set[str]] = defaultdict(set)
    keys = {*records.links, *records.removed, *records.others}
    rivals = rivals.competing_with(keys)
    removed, recorded = set(records.removed), yanks.marks()
    rival_keys, superseded = rivals.keys, rivals.superseded(yanks)
    for key in sorted(keys | rival_keys):
        folder, name = destination.page_of(key), name_of(key)
        if folder is None:
            continue
        if key in removed:
            gone[folder].add(name)
        elif key in records.links:
            links[folder][name] = records.links[key]
        if key in recorded:
            marks[folder][name] = recorded[key]
        if key in rival_keys:
            ranks[folder][name] = key in superseded

    order = page_order(records.wheels)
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
    """Group file keys into batches, dependencies first. Projects not in `wheels` come last."""
    by_project = defaultdict(list)
    for key in sorted(keys):
        by_project[project_of(name_of(key))].append(key)
    order = page_order(wheels)
    waves = [[key for name in wave for key in by_project.pop(name, ())] for wave in order]
    return list(filter(None, [*waves, [key for left in by_project.values() for key in left]]))


def _split(folder: str) -> tuple[str, str]:
    """Split a page's folder into its index prefix and its project name."""
    index, slash, project = folder.rstrip("/").rpartition("/")
    return index + slash, project
