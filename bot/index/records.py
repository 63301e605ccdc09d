"""Receipts and yanks of a release store."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from bot.errors import BadInput
from bot.index.ledger import (
    DRAFTS,
    YANKS,
    encode,
    read_receipt,
    read_yanks,
    receipt_key,
    receipt_keys,
)
from bot.index.pages import AfterWrite, Pages, refresh_cdn, tries
from bot.store.base import SourceChanged, Store, TargetChanged, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination
from bot.wheels.metadata import Wheel, project_of
from bot.wheels.pages import Link
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog, YankRecord, files_to_yank, placed_files


def receipts(destination: Destination) -> list[Receipt]:
    """Every promotion to this destination, oldest first."""
    store = open_store(destination.home)
    found = in_parallel(lambda key: read_receipt(store, key), receipt_keys(store))
    ours = (receipt for receipt in found if receipt and placed_files(receipt, destination))
    return sorted(ours, key=lambda receipt: (receipt.promoted_at.timestamp(), receipt.id))


def receipt_of(destination: Destination, receipt_id: str, *, draft: bool = False) -> Receipt | None:
    """A promotion's receipt or, with `draft`, its draft if publishing was interrupted."""
    store = open_store(destination.home)
    receipt = read_receipt(store, receipt_key(receipt_id))
    return (
        read_receipt(store, receipt_key(receipt_id, DRAFTS)) if draft and not receipt else receipt
    )


def find_receipts(destination: Destination, wheel_name: str) -> list[Receipt]:
    """The promotions that hold a wheel, given by its file name, path or URL. Oldest first."""
    name = Link(wheel_name.replace("\\", "/")).name.lower()
    return [
        receipt
        for receipt in receipts(destination)
        if any(file.name.lower() == name for cell in receipt.cells for file in cell.files)
    ]


def yank_history(destination: Destination, receipt_id: str) -> list[YankRecord]:
    """Each yank and unyank of a promotion, oldest first."""
    log, _ = read_yanks(open_store(destination.home))
    return [record for record in log.records if record.receipt_id == receipt_id]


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

    One that stopped among its pages is known by its draft.
    """
    store = open_store(destination.home)
    receipt = receipt_of(destination, receipt_id, draft=True)
    if receipt is None or not (placed := placed_files(receipt, destination)):
        raise BadInput(
            f"{destination.store} has no receipt {receipt_id}. Find the id with wheelgate why."
        )
    everything = [*receipts(destination), receipt] if yanked else []
    for _ in tries(store.url + YANKS):
        log, etag = read_yanks(store)
        keys = files_to_yank(receipt, everything, log, destination) if yanked else list(placed)
        record = YankRecord(
            receipt_id=receipt_id,
            yanked=yanked,
            actor=actor,
            reason=reason,
            at=at,
            files=tuple(sorted(keys)),
        )
        if earlier := log.repeated_by(record):
            record = earlier
            break
        with suppress(TargetChanged):
            store.swap(YANKS, encode(YankLog(records=(*log.records, record))), etag)
            after_write(YANKS)
            break

    indexes = {key: placed[key][0] for key in record.files}
    _mark_pages(Pages(store, after_write), indexes, hosts_first=yanked)
    refresh_cdn(destination, {(index, _project(key)) for key, index in indexes.items()})
    return record


def _project(key: str) -> str:
    return project_of(key.rpartition("/")[2])


def _mark_pages(pages: Pages, indexes: dict[str, str], hosts_first: bool) -> None:
    """Make the links to these keys agree with the log."""
    folders: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for key, index in indexes.items():
        folders[_project(key)][f"{index}{_project(key)}/"][key.rpartition("/")[2]] = key

    def mark(folder: str, keys: dict[str, str]) -> None:
        def change(page: list[Link]) -> list[Link]:
            # Read after the page, so that of two opposite commands the later one prevails.
            marks = read_yanks(pages.store)[0].marks()
            return [x.with_yank(marks[keys[x.name]]) if x.name in keys else x for x in page]

        pages.edit(folder, change)

    wheels = [w for w in in_parallel(lambda key: _wheel(pages.store, key), indexes) if w]
    waves = [*page_order(wheels), sorted(folders.keys() - {wheel.project for wheel in wheels})]
    for wave in reversed(waves) if hosts_first else waves:
        work = [pair for project in wave for pair in folders[project].items()]
        in_parallel(lambda pair: mark(*pair), work)


def _wheel(store: Store, key: str) -> Wheel | None:
    """Read a wheel's metadata. None if it is damaged or lost, which must not prevent its yank."""
    with suppress(BadInput, SourceChanged):
        if info := store.stat(key):
            return store.wheel(key, info)
    return None
