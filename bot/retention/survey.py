"""Reading what retention must know of a store's promotions. Nothing here writes."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from bot.errors import BadInput, Refused
from bot.index.ledger import DRAFTS, RECEIPTS, Publication, listed_ids, read_receipt, receipt_key
from bot.retention import rules
from bot.retention.rules import ReleaseSummary
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, name_of
from bot.wheels.yanks import placed_files


def listed_promotions(destination: Destination) -> dict[str, bool]:
    """By id, whether each promotion of the store is finished."""
    store = open_store(destination.home)
    drafts = dict.fromkeys(listed_ids(store, DRAFTS), False)
    return drafts | dict.fromkeys(listed_ids(store, RECEIPTS), True)


def _read(store: Store, receipt_id: str) -> Publication:
    """Raises Refused for an unreadable receipt: its draft does not tell what was removed."""
    for folder in (RECEIPTS, DRAFTS):
        if receipt := read_receipt(store, receipt_key(receipt_id, folder)):
            return Publication(receipt, finished=folder == RECEIPTS)
    raise Refused(f"{store.url}{receipt_key(receipt_id)} is gone. Restore it.")


def read_all(destination: Destination, ids: Iterable[str]) -> list[Publication]:
    store = open_store(destination.home)
    return in_parallel(lambda each: _read(store, each), ids)


def summaries(destination: Destination, found: Iterable[Publication]) -> list[ReleaseSummary]:
    store = open_store(destination.home)
    return [_summarise(store, destination, each) for each in found]


def _summarise(store: Store, destination: Destination, found: Publication) -> ReleaseSummary:
    """A whole release pins what its own cells lack. One that is partly removed pins all."""
    receipt = found.receipt
    placed = placed_files(receipt, destination)
    if receipt.removal:
        spared = [key for key in placed if name_of(key) in receipt.removal.spared]
        return rules.summary_of(receipt, pins_of(store, spared), finished=found.finished)
    of_file = dict(zip(placed, in_parallel(lambda key: _pins(store, key), placed), strict=True))
    pins: set[str] = set()
    for cell in receipt.cells:
        keys = rules.keys_of(cell, destination)
        met = rules.meeting({pin for key in keys for pin in of_file[key]}, keys)
        pins.update(pin for pin, files in met.items() if not files)
    summary = rules.summary_of(receipt, pins, finished=found.finished)
    # Another store may keep its records in the same folder.
    return summary if placed else summary.replace(targets=())


def pins_of(store: Store, keys: Collection[str]) -> set[str]:
    return set[str]().union(*in_parallel(lambda key: _pins(store, key), keys))


def _pins(store: Store, key: str) -> set[str]:
    """A file that is lost or damaged cannot be installed, so it pins nothing."""
    if sidecar := store.read(f"{key}.metadata"):
        fields, _ = parse_email(sidecar.data)
        with suppress(InvalidRequirement):
            if "name" in fields:
                return rules.capped(map(Requirement, fields.get("requires_dist", ())))
    with suppress(BadInput):
        if info := store.stat(key):
            return rules.capped(store.wheel(key, info).requires)
    return set()
