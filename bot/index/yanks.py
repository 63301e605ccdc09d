"""Yanking a promotion in its release store: first the log, then the pages or the files."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import datetime
from functools import partial
from typing import Any

from bot import words
from bot.errors import BadInput, Unavailable
from bot.index import catalog, hiding
from bot.index.desired import Records
from bot.index.ledger import YANKS, Publication, read_yanks, update_record
from bot.index.pages import Pages, invalidate
from bot.index.plan import with_sha256
from bot.index.records import publication_of
from bot.index.updating import update_pages, wheels_for_order
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.yanks import YankLog, YankRecord, placed_files, refuse_if_all_spared, spared_files

_PAGES_AT_ONCE = 2
"""How many pages a yank edits in parallel. A long page takes about 10 MB of memory meanwhile."""


def check_yank(destination: Destination, together: Sequence[Publication]) -> dict[str, list[str]]:
    """Find the files that a yank would leave installable, since other promotions include them.

    Maps each file name to those promotions' ids. Raises Refused if no file would be yanked.
    """
    store = open_store(destination.home)
    catalog.complete(store)
    ids, yanked = [begun.receipt.id for begun in together], read_yanks(store).yanked_receipts()
    keys = {key for begun in together for key in placed_files(begun.receipt, destination)}
    holders = catalog.holders_of(store, destination, [name_of(key) for key in keys])
    spared = spared_files(keys, holders, {*yanked, *ids})
    if all(begun.finished for begun in together) and not yanked.issuperset(ids):
        refuse_if_all_spared(ids, keys, spared)
    return {name_of(key): spared[key] for key in sorted(spared)}


def set_yanked(destination: Destination, receipt_id: str, yanked: bool, **how: Any) -> YankRecord:
    """Yank or unyank one promotion, with the options of `set_all_yanked`."""
    return set_all_yanked(destination, [receipt_id], yanked, **how)[0]


def set_all_yanked(
    destination: Destination,
    receipt_ids: Sequence[str],
    yanked: bool,
    *,
    actor: str,
    reason: str,
    at: datetime,
) -> list[YankRecord]:
    """Yank or unyank whole promotions.

    It is safe to repeat from any point. For an unfinished promotion only the files that pip can
    already find are yanked, so another build can still release the rest.
    """
    store = open_store(destination.home)
    found = in_parallel(partial(_publication, destination), receipt_ids)
    destination = catalog.as_recorded(store, destination)
    pages = Pages(store, _PAGES_AT_ONCE)
    placed = {begun.receipt.id: placed_files(begun.receipt, destination) for begun in found}
    folders = {k: folder_of(at, k) for files in placed.values() for k, (at, _) in files.items()}
    partly = {begun.receipt.id for begun in found if yanked and not begun.finished}
    # The catalog may lack a promotion, if its publishing stopped right after the draft.
    catalog.add(store, catalog.entries_of(begun.receipt for begun in found))
    holders = catalog.holders_of(store, destination, [name_of(key) for key in folders])

    def with_records(invisible: set[str], log: YankLog) -> YankLog:
        spared = spared_files(folders, holders, {*log.yanked_receipts(), *placed}) if yanked else {}
        for receipt_id, keys in placed.items():
            files = sorted(keys.keys() - spared - (invisible if receipt_id in partly else set()))
            record = YankRecord(
                receipt_id=receipt_id,
                yanked=yanked,
                actor=actor,
                reason=reason,
                at=at,
                files=tuple(files),
            )
            log = log.plus(record)
        return log

    # A publisher writes links and then reads the log, so a second pass finds any left unmarked.
    for _ in range(2 if partly else 1):
        doubtful = {key: file.sha256 for id_ in partly for key, (_, file) in placed[id_].items()}
        invisible = doubtful.keys() - _visible(pages, destination, doubtful)
        log = update_record(store, YANKS, YankLog, partial(with_records, invisible))

    if destination.pages:
        records = Records(others=folders, wheels=wheels_for_order(store, folders))
        update_pages(pages, destination, records)
        invalidate(destination, folders.values())
    else:
        # The yank stands without the right to delete: `unmarked_note` says what is left to do.
        with suppress(Unavailable) if yanked else nullcontext():
            hiding.place_files(store, destination, folders)
    return [log.of(receipt_id)[-1] for receipt_id in receipt_ids]


def unmarked_note(destination: Destination, record: YankRecord) -> str | None:
    """Return a warning about files that a yank or unyank could not move, with `pages = false`."""
    store = open_store(destination.home)
    if (destination := catalog.as_recorded(store, destination)).pages:
        return None
    if record.yanked and (left := hiding.misplaced(store, destination, record.files)):
        return (
            f"wheelgate could not move {words.some(map(name_of, left))} out of {store.url}, so "
            "pip still installs that. Allow s3:DeleteObject, and run wheelgate audit --rebuild. "
            "That moves no file with other bytes than were released."
        )
    if not record.yanked and (lost := [key for key in record.files if not store.stat(key)]):
        return f"{store.url} no longer has {words.some(map(name_of, lost))}."
    return None


def _publication(destination: Destination, receipt_id: str) -> Publication:
    if found := publication_of(destination, receipt_id):
        return found
    raise BadInput(
        f"{destination.store} has no receipt {receipt_id}. Find the id with wheelgate why."
    )


def _visible(pages: Pages, destination: Destination, hashes: dict[str, str]) -> set[str]:
    """Return the keys of the files that pip can already find. `hashes` maps keys to SHA-256s."""
    found = in_parallel(lambda key: with_sha256(pages.store, key, hashes[key]), hashes)
    stored = {key for key, info in zip(hashes, found, strict=True) if info}
    if not destination.pages:
        return stored

    def on_page(folder: str) -> list[str]:
        keys = {name_of(key): key for key in stored if destination.page_of(key) == folder}
        return [keys[link.name] for link in pages.page(folder).named(keys)]

    folders = set(filter(None, map(destination.page_of, stored)))
    return {key for keys in in_parallel(on_page, folders, pages.workers) for key in keys}
