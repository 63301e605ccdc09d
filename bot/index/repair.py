"""Comparing some of a store's files, sidecars and links with its records, and repairing them."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from bot.errors import BadInput
from bot.index.catalog import Release, first_releases, holders_of
from bot.index.copying import write_sidecar
from bot.index.desired import Records, desired
from bot.index.diff import Change
from bot.index.ledger import read_rivals, read_yanks
from bot.index.pages import Pages, invalidate
from bot.index.plan import Item, released_sha256
from bot.index.updating import update_pages, wheels_for_order
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, name_of

FileFault = Literal["missing_file", "changed_file", "bad_sidecar"]


@dataclass(frozen=True)
class FileReport:
    intact: list[Item]
    """The files that match their receipts. Only these get a link."""
    faults: list[tuple[str, FileFault]]
    """The store key and the fault of each file that is missing, changed or has a bad sidecar."""
    changes: list[Change]


def examine(
    destination: Destination,
    released: Collection[Release],
    rest: Records,
    *,
    repair: bool,
    deep: bool = False,
) -> FileReport:
    """Check released files, their sidecars and their index pages, and optionally repair them.

    `rest` describes further files that the pages must account for, such as removed ones.
    """
    store, intact, links = open_store(destination.home), [], {}
    faults: list[tuple[str, FileFault]] = []

    def check(release: Release) -> None:
        key = release.key
        if not isinstance(item := _stored(store, release, deep), Item):
            faults.append((key, item))
            return
        intact.append(item)
        links[key] = item.link.dated(release.at)
        if item.wheel.has_sidecar and sidecar_sha256(store, key) != item.wheel.metadata_sha256:
            faults.append((key, "bad_sidecar"))
            if repair:
                write_sidecar(store, item)

    in_parallel(check, released)
    intact.sort(key=lambda item: item.key)
    records = replace(rest, links=links, wheels=[*rest.wheels, *(item.wheel for item in intact)])
    if not destination.pages:
        changes = []
    elif repair:
        changes = update_pages(Pages(store), destination, records)
    else:
        wanted = desired(destination, records, read_yanks(store), read_rivals(store))
        changes = Pages(store).diff(wanted)
    return FileReport(intact, sorted(faults), changes)


def repair_links(
    destination: Destination, names: Mapping[str, Collection[str]], folders: Collection[str] = ()
) -> tuple[list[Change], set[str]]:
    """Repair the links to the given file names, and the root pages' links to `folders`.

    `names` maps each page's folder to file names. Returns the corrections, and the keys of the
    files that are lost, changed or removed.
    """
    store, asked = open_store(destination.home), {name for some in names.values() for name in some}
    holders = {
        key: held
        for key, held in holders_of(store, destination, asked).items()
        if name_of(key) in names.get(destination.page_of(key) or "", ())
    }
    removed = {key for key, held in holders.items() if held.removed}
    live = {key: held for key, held in holders.items() if not held.removed}
    rest = Records({}, removed, live, wheels_for_order(store, removed), folders)
    done = examine(destination, first_releases(store, destination, live), rest, repair=True)
    if done.changes:
        invalidate(destination, {change.folder for change in done.changes})
    return done.changes, removed | {key for key, code in done.faults if code != "bad_sidecar"}


def sidecar_sha256(store: Store, key: str) -> str | None:
    """Return the SHA-256 of a file's `.metadata` sidecar, or None if it has none."""
    blob = store.read(f"{key}.metadata")
    return hashlib.sha256(blob.data).hexdigest() if blob else None


def _stored(store: Store, release: Release, deep: bool) -> Item | FileFault:
    """Return the stored file if it matches its receipt, or else the fault. `deep` rehashes it."""
    key, file = release.key, release.file
    if (info := store.stat(key)) is None:
        return "missing_file"
    with suppress(BadInput, SourceChanged):
        claimed = replace(info, checksum=None, recorded=None) if deep else info
        if info.size == file.size and released_sha256(store, key, claimed) == file.sha256:
            return Item(release.index, key, store.wheel(key, info), info, file.sha256, None)
    return "changed_file"
