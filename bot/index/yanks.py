"""Yanking a promotion in its release store: first the log, then the marks on the pages."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from bot.errors import BadInput
from bot.index import catalog
from bot.index.ledger import YANKS, Publication, read_yanks, update_record
from bot.index.pages import AfterWrite, Pages, refresh_cdn
from bot.index.records import publication_of
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.metadata import Wheel, project_of
from bot.wheels.pages import Link
from bot.wheels.yanks import YankLog, YankRecord, placed_files, refuse_if_all_spared, spared_files

_PAGES_AT_ONCE = 2
"""A long page takes about 10 MB while it is changed."""
STILL_OFFERED = (
    "Another tool writes this index's pages, so wheelgate cannot mark the files as yanked there, "
    "and pip still installs them."
)


def check_yank(destination: Destination, together: Sequence[Publication]) -> dict[str, list[str]]:
    """By name, the files that a yank would spare, with the live promotions that hold each.

    Raises Refused if it would spare all.
    """
    store = open_store(destination.home)
    catalog.complete(store)
    ids, yanked = [each.receipt.id for each in together], read_yanks(store).yanked_receipts()
    keys = {key for each in together for key in placed_files(each.receipt, destination)}
    holders = catalog.holders_of(store, destination, [name_of(key) for key in keys])
    spared = spared_files(keys, holders, {*yanked, *ids})
    if all(each.finished for each in together) and not yanked.issuperset(ids):
        refuse_if_all_spared(ids, keys, spared)
    return {name_of(key): spared[key] for key in sorted(spared)}


def set_yanked(
    destination: Destination,
    receipt_id: str,
    yanked: bool,
    *,
    actor: str,
    reason: str,
    at: datetime,
    after_write: AfterWrite = lambda key: None,
) -> YankRecord:
    """Yank a whole promotion, or offer it again. It is safe to repeat from any point.

    Of an unfinished one only the listed files get a mark, so another build can release the rest.
    """
    store = open_store(destination.home)
    if (found := publication_of(destination, receipt_id)) is None:
        raise BadInput(
            f"{destination.store} has no receipt {receipt_id}. Find the id with wheelgate why."
        )
    destination, pages = catalog.as_recorded(store, destination), Pages(store, after_write)
    indexes = {key: index for key, (index, _) in placed_files(found.receipt, destination).items()}
    # The catalog may lack this promotion, if its publishing stopped right after the draft.
    catalog.add(store, catalog.entries_of([found.receipt]), after_write)
    holders = catalog.holders_of(store, destination, [name_of(key) for key in indexes])

    def with_record(keys: set[str], log: YankLog) -> YankLog:
        gone = {*log.yanked_receipts(), receipt_id}
        files = keys - spared_files(keys, holders, gone).keys() if yanked else keys
        record = YankRecord(
            receipt_id=receipt_id,
            yanked=yanked,
            actor=actor,
            reason=reason,
            at=at,
            files=tuple(sorted(files)),
        )
        return log if log.repeated_by(record) else log.replace(records=(*log.records, record))

    def write(keys: set[str]) -> YankLog:
        return update_record(store, YANKS, YankLog, partial(with_record, keys), after_write)

    if yanked and not found.finished:
        visible = _listed if destination.pages else _stored
        write(visible(pages, indexes))
        # Publishing writes pages and then reads the log, so one of us sees the other's write.
        log = write(visible(pages, indexes))
    else:
        log = write(set(indexes))
    marks = log.marks() if destination.pages else {}
    marked = {key: at for key, at in indexes.items() if key in marks}
    _mark_pages(pages, marked, hosts_first=yanked)
    refresh_cdn(destination, {(index, project_of(name_of(key))) for key, index in marked.items()})
    return log.of(receipt_id)[-1]


def unmarked_note(destination: Destination, record: YankRecord) -> str | None:
    """What a yank could not do because another tool writes the pages, and what a person can."""
    store = open_store(destination.home)
    if catalog.as_recorded(store, destination).pages or not record.files:
        return None
    if not record.yanked:
        return (
            "Another tool writes this index's pages, so wheelgate changed none. "
            "If the files were deleted or hidden, put them back."
        )
    return (
        f"{STILL_OFFERED} To withdraw them, have that tool drop or mark the files that "
        f"{store.url}{YANKS} lists for {record.receipt_id}, host wheels first."
    )


def _stored(pages: Pages, indexes: dict[str, str]) -> set[str]:
    infos = zip(indexes, in_parallel(pages.store.stat, indexes), strict=True)
    return {key for key, info in infos if info}


def _listed(pages: Pages, indexes: dict[str, str]) -> set[str]:
    keys: dict[str, dict[str, str]] = defaultdict(dict)
    for key, index in indexes.items():
        keys[folder_of(index, key)][name_of(key)] = key

    def listed(folder: str) -> list[str]:
        return [keys[folder][link.name] for link in pages.page(folder).named(keys[folder])]

    return {key for found in in_parallel(listed, keys, _PAGES_AT_ONCE) for key in found}


def _mark_pages(pages: Pages, indexes: dict[str, str], hosts_first: bool) -> None:
    """Make the links to these keys agree with the log."""
    folders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, index in indexes.items():
        folders[project_of(name_of(key))][folder_of(index, key)].append(key)

    def mark(folder: str, keys: Collection[str]) -> None:
        def change(page: list[Link]) -> list[Link]:
            # Read after the page, so that of two opposite commands the later one prevails.
            marks = read_yanks(pages.store).marks()
            named = {name_of(key): marks[key] for key in keys}
            return [x.with_yank(named[x.name]) if x.name in named else x for x in page]

        pages.edit(folder, change, {name_of(key) for key in keys})

    wheels = list(filter(None, in_parallel(partial(_wheel, pages.store), indexes, workers=4)))
    waves = [*page_order(wheels), sorted(folders.keys() - {wheel.project for wheel in wheels})]
    for wave in reversed(waves) if hosts_first else waves:
        work = [pair for project in wave for pair in folders[project].items()]
        in_parallel(lambda pair: mark(*pair), work, _PAGES_AT_ONCE)


def _wheel(store: Store, key: str) -> Wheel | None:
    """Read a wheel's metadata. None if it is damaged or lost, which must not prevent its yank."""
    with suppress(BadInput, SourceChanged):
        if info := store.stat(key):
            return store.wheel(key, info)
    return None
