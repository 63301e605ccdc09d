"""Yanking by moving files away, in stores whose pages another tool generates.

A hidden file is kept in `_wheelgate/`, under a name that the tool does not take for a wheel. An
unyank keeps the hidden copy, so a concurrent yank and unyank cannot delete both copies.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from bot.errors import Unavailable
from bot.index.catalog import holders_of
from bot.index.desired import in_waves
from bot.index.ledger import read_yanks
from bot.index.pages import tries
from bot.index.plan import with_sha256
from bot.index.records import read_publications
from bot.index.updating import wheels_for_order
from bot.store.base import Info, SourceChanged, Store, TargetChanged, in_parallel
from bot.wheels.layout import Destination, name_of
from bot.wheels.yanks import Holders, hidden_key, placed_files


def misplaced(store: Store, destination: Destination, keys: Collection[str]) -> dict[str, bool]:
    """Find the files to move, by key: True to hide a yanked file, False to restore a hidden one.

    A yanked file is not hidden if a later promotion has released it again.
    """
    log = read_yanks(store)
    marks, yanked = log.marks(), log.yanked_receipts()
    keys = sorted(filter(destination.page_of, marks.keys() & keys))  # Stores may share a log.
    holders = holders_of(store, destination, [name_of(key) for key in keys])

    def fault(key: str) -> bool | None:
        held = holders.get(key, Holders())
        if held.removed:
            return None
        if marks[key] is not None and not destination.pages and yanked >= set(held.unexpired):
            return True if store.stat(key) else None
        return False if store.stat(hidden_key(key)) and not store.stat(key) else None

    faults = zip(keys, in_parallel(fault, keys), strict=True)
    return {key: hide for key, hide in faults if hide is not None}


def place_files(store: Store, destination: Destination, keys: Collection[str]) -> None:
    """Hide yanked files and restore unyanked ones.

    It is safe to repeat. A wheel is hidden before its dependencies, and restored after them. Only
    the released bytes are moved, and nothing is overwritten.
    """
    stuck: set[str] = set()

    def has_copy(key: str) -> Info | None:
        return with_sha256(store, hidden_key(key), hashes.get(key))

    def move(key: str, hide: bool) -> None:
        source, target = (key, hidden_key(key)) if hide else (hidden_key(key), key)
        if (info := with_sha256(store, source, hashes.get(key))) and not store.stat(target):
            store.copy(store, source, info, target, hashes[key])
            with suppress(Unavailable):  # An earlier try may have been killed amid its copy.
                store.abort_uploads({target: info.size}, interrupted=[target])
        if not (info and with_sha256(store, target, hashes[key])):
            stuck.add(key)
        elif hide:
            store.delete([key])

    # The log is read again after the moves, since the opposite command may have come meanwhile.
    for _ in tries(store.url):
        if not (faults := misplaced(store, destination, {*keys} - stuck)):
            return
        wheels, hashes = wheels_for_order(store, keys), _hashes(store, destination, faults)
        with suppress(SourceChanged, TargetChanged):
            for wave in reversed(in_waves(filter(faults.get, faults), wheels)):
                in_parallel(partial(move, hide=True), wave)
            returning = [key for key in faults if not faults[key]]
            if all(in_parallel(has_copy, returning)):
                for wave in in_waves(returning, wheels):
                    in_parallel(partial(move, hide=False), wave)
            else:
                stuck.update(returning)  # The others may need the file whose copy is damaged.


def _hashes(store: Store, destination: Destination, keys: Collection[str]) -> dict[str, str]:
    """Look up each file's SHA-256 in the receipt of the release that it was last yanked with."""
    last = {key: record.receipt_id for record in read_yanks(store).records for key in record.files}
    found = read_publications(store, destination, {last[key] for key in keys})
    placed = (pair for begun in found for pair in placed_files(begun.receipt, destination).items())
    return {key: file.sha256 for key, (_, file) in placed}
