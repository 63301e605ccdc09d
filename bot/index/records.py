"""Looking up the promotions of a release store."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.version import Version

from bot.errors import BadInput, Unavailable
from bot.index.catalog import holders_in, holders_of, read_head, versions_like
from bot.index.ledger import (
    Publication,
    list_promotions,
    read_publication,
    read_yanks,
    readable_publication,
)
from bot.policy.refs import version_order
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import Receipt
from bot.wheels.search import key_of, keys_of, matching
from bot.wheels.yanks import YankLog, placed_files

MAX_HOLDERS = 20

Renames = Callable[[str, str], Collection[str]]
"""Gives the names that a channel may have today, from its name in a receipt and its store."""


@dataclass(frozen=True)
class WheelHistory:
    publications: list[Publication]
    """The first and the latest promotions that include the wheel, oldest first."""
    others: list[str]
    """The ids of the other promotions that include the wheel, whose receipts were not read."""
    yanks: YankLog


def receipts(destination: Destination) -> list[Receipt]:
    """Read the receipts of all finished promotions to this destination, oldest first."""
    store = open_store(destination.home)
    found = read_publications(store, destination, list_promotions(store))
    return [begun.receipt for begun in found if begun.finished]


def read_publications(
    store: Store, destination: Destination, ids: Iterable[str]
) -> list[Publication]:
    """Read these promotions, oldest first. Unreadable ones and other stores' are left out."""
    found = in_parallel(lambda receipt_id: readable_publication(store, receipt_id), ids)
    ours = (begun for begun in found if begun and placed_files(begun.receipt, destination))
    return sorted(ours, key=lambda begun: (begun.receipt.promoted_at.timestamp(), begun.receipt.id))


def publication_of(destination: Destination, receipt_id: str) -> Publication | None:
    found = read_publication(open_store(destination.home), receipt_id)
    return found if found and placed_files(found.receipt, destination) else None


def find_publications(
    destinations: Sequence[Destination], names: Sequence[str], renames: Renames | None = None
) -> tuple[Destination, list[Publication]]:
    """Find promotions in one store, each named by a receipt id, a run id, or RUN-CHANNEL.

    A run id selects all of that run's releases in the most upstream store that has any. CHANNEL is
    the name in the receipts or, given `renames`, also the channel's name today.
    """
    outage, candidates = None, []
    for destination in destinations:
        try:
            if first := _named(destination, names[0], renames):
                candidates.append((destination, first))
                if not names[0].isdigit() or not first[0].receipt.origins:
                    outage = None
                    break
        except Unavailable as error:
            outage = error
    if outage or not candidates:
        raise outage or _no_receipt(names[0])
    destination, found = min(candidates, key=lambda pair: len(pair[1][0].receipt.origins))
    for name in names[1:]:
        if not (more := _named(destination, name, renames)):
            raise _no_receipt(name)
        found += more
    return destination, list({begun.receipt.id: begun for begun in found}.values())


def _no_receipt(name: str) -> BadInput:
    return BadInput(f"There is no receipt {name[:60]!r}. `wheelgate why WHEEL` names one.")


def run_named(name: str) -> tuple[int, str | None] | None:
    """Split `4711`, `4711-stable` or a receipt's id into the run id and the rest, if any."""
    found = re.fullmatch("([0-9]{1,18})(?:-(.+))?", name)
    return (int(found[1]), found[2]) if found else None


def _named(destination: Destination, name: str, renames: Renames | None) -> list[Publication]:
    run_id, channel = run_named(name) or (None, name)
    if channel and (exact := publication_of(destination, name)):
        return [exact]
    ids = sorted(list_promotions(open_store(destination.home), f"{run_id}-")) if run_id else ()
    found = filter(None, in_parallel(partial(publication_of, destination), ids))

    def is_meant(name: str) -> bool:
        return channel in (None, name, *(renames(name, destination.store) if renames else ()))

    return [begun for begun in found if is_meant(begun.receipt.channel)]


def wheel_history(
    destination: Destination, query: str, limit: int | None = MAX_HOLDERS
) -> WheelHistory:
    """Find the first and the latest promotions that include a wheel.

    `query` is a file name, `project==version` or a hash. The first two are looked up in the
    catalog, while a hash needs a read of every receipt.
    """
    store, key = open_store(destination.home), key_of(query)
    if parse_name(key):
        holders = holders_of(store, destination, [key]).values()
        ids = list(dict.fromkeys(holder for found in holders for holder in found.receipts))
    elif "==" in key and read_head(store).complete:
        versions = versions_like(store, Version(key.partition("==")[2]))
        files = holders_in(store, destination, versions).items()
        holding = (found.receipts for path, found in files if key in keys_of(name_of(path), ""))
        ids = sorted(set().union(*holding), key=version_order)
    else:
        every = read_publications(store, destination, list_promotions(store))
        ids = [found.receipt.id for found in every if matching(key, found.receipt.files)]
    others = ids[1 : max(len(ids) - limit + 1, 1)] if limit else []
    publications = read_publications(store, destination, {*ids} - {*others})
    return WheelHistory(publications, others, read_yanks(store))
