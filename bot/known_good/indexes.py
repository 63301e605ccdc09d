"""The known-good store: a record for each index, and the pages that follow from it.

A record changes before its pages, so whoever writes pages next completes what was cut short.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import groupby

from packaging.utils import is_normalized_name

from bot.index.ledger import read_record, update_record
from bot.index.pages import Pages, refresh_cdn, tries
from bot.known_good import listing
from bot.known_good.model import Entry, IndexRecord, Offer
from bot.known_good.released import ReleaseView
from bot.known_good.site import Site
from bot.store.base import in_parallel
from bot.wheels.pages import Link, with_links

RECORDS, RECORD = "_wheelgate/known-good/", "builds.json"

Entries = Sequence[Entry]


def index_names(site: Site) -> list[str]:
    keys = (key for key in site.store.walk(RECORDS) if key.endswith(f"/{RECORD}"))
    return sorted(filter(site.is_index, (k[len(RECORDS) : -len(RECORD)] for k in keys)))


def read_entries(site: Site, index: str) -> Entries:
    record, _ = read_record(site.store, RECORDS + index + RECORD, IndexRecord)
    return record.entries if record else ()


def read_all(site: Site) -> dict[str, Entries]:
    names = index_names(site)
    return dict(zip(names, in_parallel(lambda i: read_entries(site, i), names), strict=True))


def change(site: Site, index: str, how: Callable[[Entries], Iterable[Entry]]) -> Entries:
    """Change an index's record. Its pages stay as they are."""

    def changed(record: IndexRecord) -> IndexRecord:
        return record.replace(entries=tuple(how(record.entries)))

    return update_record(site.store, RECORDS + index + RECORD, IndexRecord, changed).entries


def add(site: Site, entries: Entries) -> None:
    """Record entries, each in place of any of the same target."""

    def add_to(index: str) -> None:
        new = {each.target: each for each in entries if site.index(each) == index}
        change(site, index, lambda old: ({each.target: each for each in old} | new).values())

    in_parallel(add_to, sorted(set(map(site.index, entries))))


def remove(site: Site, entries: Entries) -> None:
    """Forget entries, and drop their links. It needs nothing of the release store."""
    for index in sorted(set(map(site.index, entries))):
        left = change(site, index, lambda old: (each for each in old if each not in entries))
        _drop_links(site, index, left, _pages(site))


def refresh(site: Site, released: ReleaseView | None = None) -> list[Offer]:
    """Bar what is yanked or discarded, and bring every page up to date. Returns the newest."""
    released, offers = released or ReleaseView(site), list[Offer]()
    for index in index_names(site):
        entries = listing.listed(refresh_index(site, index, released))
        offers += map(site.offer, reversed(listing.by_age(listing.newest(entries).values())))
    return offers


def refresh_index(site: Site, index: str, released: ReleaseView) -> Entries:
    def barred(old: Entries) -> Iterable[Entry]:
        return (each.replace(barred=True) if released.bars(each) else each for each in old)

    for _ in tries(site.store.url + index):
        _write_pages(site, index, entries := change(site, index, barred), released)
        # Another writer may have changed the record, and had its pages overwritten by these.
        if read_entries(site, index) == entries:
            break
    return entries


def expire(site: Site, older_than: datetime) -> set[str]:
    """Drop old builds but each cell's newest. Returns the locations that staging must keep."""

    def recent(old: Entries) -> Iterable[Entry]:
        spared = {each.target for each in listing.newest(listing.listed(old)).values()}
        return (each for each in old if each.built_at >= older_than or each.target in spared)

    released, needed = ReleaseView(site), set[str]()
    for index in index_names(site):
        change(site, index, recent)
        needed |= {each.location for each in refresh_index(site, index, released)}
    return needed


def wanted_pages(
    site: Site, index: str, entries: Entries, released: ReleaseView
) -> dict[str, list[Link]]:
    """By project, the links that an index should have. A page that should be empty has none."""
    entries = listing.listed(entries)
    staged, copied = listing.links_by_project(entries), released.dependencies(entries)
    return {
        project: with_links([], [*copied.get(project, ()), *staged.get(project, ())])
        for project in sorted({*staged, *copied, *_projects(site, index)})
    }


def _projects(site: Site, index: str) -> list[str]:
    return [name for name in site.store.folders(index) if is_normalized_name(name)]


def _pages(site: Site) -> Pages:
    return Pages(site.store)


def _waves(projects: Iterable[str], entries: Entries) -> list[list[str]]:
    """Projects in the order in which their pages may appear. Other pipelines' come first."""
    waves = {f.project: f.wave for each in reversed(listing.listed(entries)) for f in each.files}
    ordered = sorted(projects, key=lambda name: waves.get(name, -1))
    return [list(wave) for _, wave in groupby(ordered, lambda name: waves.get(name, -1))]


def _drop_links(site: Site, index: str, entries: Entries, pages: Pages) -> None:
    """Take away the staged files that are no longer offered, a host before what it needs."""
    files = [file for each in listing.listed(entries) for file in each.files]
    offered = {(file.name, file.sha256) for file in files}
    replaceable = {file.name for file in files if file.replaceable}

    def stays(link: Link) -> bool:
        staged = listing.RUN in dict(link.attributes)
        return not staged or (link.name, link.sha256) in offered or link.name in replaceable

    def drop(project: str) -> None:
        pages.edit(f"{index}{project}/", lambda page: list(filter(stays, page)))

    for wave in reversed(_waves(_projects(site, index), entries)):
        in_parallel(drop, wave)


def _write_pages(site: Site, index: str, entries: Entries, released: ReleaseView) -> None:
    written: list[str] = []
    pages = Pages(site.store, written.append)
    _drop_links(site, index, entries, pages)
    wanted = wanted_pages(site, index, entries, released)

    def write(project: str) -> None:
        pages.edit(f"{index}{project}/", lambda _: wanted[project])

    for wave in _waves(wanted, entries):
        in_parallel(write, wave)
    pages.edit(index, lambda _: [Link(f"{name}/") for name, links in wanted.items() if links])
    if written:
        refresh_cdn(site.destination, {(index, project) for project in wanted})
