"""The known-good store: a JSON record for each index, and the pages generated from it.

A record is written before its pages, so the next update of the pages completes an interrupted one.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from packaging.utils import is_normalized_name

from bot.index.ledger import read_record, update_record
from bot.index.pages import Pages, Wanted, invalidate, tries
from bot.known_good import listing
from bot.known_good.model import Entry, IndexRecord
from bot.known_good.released import ReleaseView
from bot.known_good.selection import without_other_families
from bot.known_good.site import Site
from bot.store.base import in_parallel
from bot.wheels.pages import Link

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
    return dict(zip(names, in_parallel(partial(read_entries, site), names), strict=True))


def change(site: Site, index: str, how: Callable[[Entry], Entry | None], new: Entries = ()) -> None:
    """Replace each entry of an index's record by `how(entry)`, and add the `new` entries.

    An entry is dropped if `how` returns None. No page is written.
    """

    def changed(record: IndexRecord) -> IndexRecord:
        entries = (*filter(None, map(how, record.entries)), *new)
        return record.replace(entries=tuple({entry.target: entry for entry in entries}.values()))

    update_record(site.store, RECORDS + index + RECORD, IndexRecord, changed)


def add(site: Site, entries: Entries) -> None:
    def add_to(index: str) -> None:
        ours = (entry for entry in entries if site.index(entry) == index)
        change(site, index, lambda e: e, [without_other_families(e, site.devices) for e in ours])

    in_parallel(add_to, sorted(set(map(site.index, entries))))


def bar(site: Site, entries: Entries) -> None:
    """Withdraw entries from their indexes' pages, without reading the release store."""
    seen = {entry.target: entry for entry in entries}
    for index in sorted(set(map(site.index, entries))):
        change(site, index, lambda e: e.replace(barred=True) if seen.get(e.target) == e else e)
        refresh_index(site, index, None)


def forget(site: Site, barred: Entries) -> None:
    seen = {entry.target: entry for entry in barred}
    for index in sorted(set(map(site.index, barred))):
        change(site, index, lambda e: None if seen.get(e.target) == e else e)


def refresh(site: Site, released: ReleaseView | None = None) -> dict[str, Entries]:
    """Withdraw yanked and discarded builds, update all pages, and return the entries by index."""
    released = released or ReleaseView(site)
    return {index: refresh_index(site, index, released) for index in index_names(site)}


def refresh_index(site: Site, index: str, released: ReleaseView | None) -> Entries:
    """Make an index's pages agree with its record, and return its entries."""
    key = RECORDS + index + RECORD
    for _ in tries(site.store.url + index):
        record, etag = read_record(site.store, key, IndexRecord)
        entries = record.entries if record else ()
        if released and any(released.bars(entry) for entry in entries if not entry.barred):
            change(site, index, released.judged)
            continue
        if changes := Pages(site.store).apply(wanted_pages(site, index, entries, released)):
            invalidate(site.destination, {change.folder for change in changes})
        # Another writer may have changed the record, and had its pages overwritten by these.
        if (info := site.store.stat(key)) is None or info.etag == etag:
            break
    return entries


def expire(site: Site, older_than: datetime) -> set[str]:
    """Drop old builds, except each cell's newest. Returns the staging folders still in use."""
    released, needed = ReleaseView(site), set[str]()
    for index, entries in read_all(site).items():
        spared = {entry.target for entry in listing.newest(listing.listed(entries)).values()}
        forget(site, [e for e in entries if e.built_at < older_than and e.target not in spared])
        needed |= {e.folder_of(f) for e in refresh_index(site, index, released) for f in e.files}
    return needed


def wanted_pages(site: Site, index: str, entries: Entries, released: ReleaseView | None) -> Wanted:
    """Work out what a known-good index's pages should show.

    Without `released`, no build is added, and links copied from the release index stay as they are.
    """
    projects = filter(is_normalized_name, site.store.folders(index))
    copied: dict[str, list[Link]] = {project: [] for project in projects}
    if released:
        copied |= released.dependencies(listing.listed(entries))
    else:
        pages = {name: Pages(site.store).links(f"{index}{name}/") for name in copied}
        shown = {link.sha256 for page in pages.values() for link in page}
        entries = [entry for entry in entries if entry.barred or entry.files[0].sha256 in shown]
        for project, page in pages.items():
            copied[project] = [link for link in page if listing.RUN not in dict(link.attributes)]
    return listing.wanted_pages(index, list(map(site.served, entries)), copied)
