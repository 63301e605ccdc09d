"""Looking up the promotions of a release store."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.errors import BadInput, Unavailable
from bot.index.catalog import holders_of
from bot.index.ledger import (
    RECEIPTS,
    Publication,
    listed_ids,
    publication_ids,
    read_publication,
    read_yanks,
    readable_publication,
)
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.pages import Link
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog, placed_files

MAX_HOLDERS = 20


@dataclass(frozen=True)
class WheelHistory:
    publications: list[Publication]
    """Oldest first."""
    others: list[str]
    """The ids of further promotions that hold the wheel."""
    yanks: YankLog


def receipts(destination: Destination) -> list[Receipt]:
    """Every finished promotion to this destination, oldest first."""
    store = open_store(destination.home)
    return [each.receipt for each in read_all(store, destination, listed_ids(store, RECEIPTS))]


def read_all(store: Store, destination: Destination, ids: Iterable[str]) -> list[Publication]:
    """Those of these promotions that are readable and went to this destination, oldest first."""
    found = in_parallel(lambda each: readable_publication(store, each), ids)
    ours = (each for each in found if each and placed_files(each.receipt, destination))
    return sorted(ours, key=lambda each: (each.receipt.promoted_at.timestamp(), each.receipt.id))


def publication_of(destination: Destination, receipt_id: str) -> Publication | None:
    found = read_publication(open_store(destination.home), receipt_id)
    return found if found and placed_files(found.receipt, destination) else None


def find_publications(
    destinations: Sequence[Destination], names: Sequence[str]
) -> tuple[Destination, list[Publication]]:
    """The promotions of one store, each by its receipt's id or by a run that has only one."""
    outage = None
    for destination in destinations:
        try:
            if first := _named(destination, names[0]):
                found = [first, *(_named(destination, name) for name in names[1:])]
                return destination, [_only(*pair) for pair in zip(names, found, strict=True)]
        except Unavailable as error:
            outage = error
    raise outage or _no_receipt(names[0])


def _only(name: str, found: Sequence[Publication]) -> Publication:
    if not found:
        raise _no_receipt(name)
    if len(found) > 1:
        ids = ", ".join(each.receipt.id for each in found)
        raise BadInput(f"Run {name} has several receipts: {ids}.")
    return found[0]


def _no_receipt(name: str) -> BadInput:
    return BadInput(f"There is no receipt {name[:60]!r}. `wheelgate why WHEEL` names one.")


def _named(destination: Destination, name: str) -> list[Publication]:
    if not re.fullmatch("[0-9]{1,18}", name):
        return [found] if (found := publication_of(destination, name)) else []
    ids = sorted(publication_ids(open_store(destination.home), f"{name}-"))
    return [found for each in ids if (found := publication_of(destination, each))]


def wheel_history(
    destination: Destination, wheel: str, limit: int | None = MAX_HOLDERS
) -> WheelHistory:
    """The first and the latest promotions that hold a wheel, given by its name, path or URL."""
    store, name = open_store(destination.home), Link(wheel.replace("\\", "/")).name
    holders = holders_of(store, destination, [name]).values()
    ids = list(dict.fromkeys(each for found in holders for each in found.receipts))
    others = ids[1 : max(len(ids) - limit + 1, 1)] if limit else []
    return WheelHistory(read_all(store, destination, {*ids} - {*others}), others, read_yanks(store))
