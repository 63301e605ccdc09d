"""Comparing some of a store's files, sidecars and links with its records, and repairing them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

from bot.errors import BadInput
from bot.index.catalog import Release, first_releases, holders_of
from bot.index.copying import write_sidecar
from bot.index.desired import Listed, Records, desired
from bot.index.diff import Change
from bot.index.following import follow, read_rivals, wheels_for_order
from bot.index.ledger import read_yanks
from bot.index.pages import Pages, invalidate
from bot.index.plan import Item, released_sha256
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, name_of


@dataclass(frozen=True)
class Examined:
    intact: list[Item]
    lost: dict[str, bool]
    """By key, the files that get no link: True if one is gone, and False if it has other bytes."""
    bad_sidecars: list[str]
    """The keys of their wheels."""
    changes: list[Change]


def examine(
    destination: Destination,
    released: Collection[Release],
    rest: Records,
    *,
    repair: bool,
    deep: bool = False,
) -> Examined:
    """Check these released files, and the pages that follow from them and from `rest`."""
    store = open_store(destination.home)
    found = zip(released, in_parallel(partial(_stored, store, deep), released), strict=True)
    intact, listed, lost = [], [], {}
    for each, item in found:
        if isinstance(item, Item):
            intact.append(item)
            listed.append(Listed(item.key, item.sha256, item.wheel, each.at))
        else:
            lost[each.key] = item
    bad = filter(None, in_parallel(partial(_with_bad_sidecar, store, repair), intact))
    records = replace(rest, listed=listed)
    if not destination.pages:
        changes = []
    elif repair:
        changes = follow(Pages(store), destination, records)
    else:
        wanted = desired(destination, records, read_yanks(store), read_rivals(store))
        changes = Pages(store).diff(wanted)
    return Examined(intact, lost, list(bad), changes)


def repair_links(
    destination: Destination, names: Mapping[str, Collection[str]], folders: Collection[str] = ()
) -> tuple[list[Change], set[str]]:
    """Repair the links of these names, by folder, and the root pages that must name `folders`.

    Returns what was wrong, and the keys of the files that were lost or removed.
    """
    store, asked = open_store(destination.home), {name for some in names.values() for name in some}
    holders = {
        key: held
        for key, held in holders_of(store, destination, asked).items()
        if name_of(key) in names.get(destination.page_of(key) or "", ())
    }
    removed = {key for key, held in holders.items() if held.removed}
    live = {key: held for key, held in holders.items() if not held.removed}
    rest = Records((), removed, live, wheels_for_order(store, removed), folders)
    done = examine(destination, first_releases(store, destination, live), rest, repair=True)
    if done.changes:
        invalidate(destination, {change.folder for change in done.changes})
    return done.changes, removed | done.lost.keys()


def _stored(store: Store, deep: bool, release: Release) -> Item | bool:
    """The stored file if it matches its receipt. Else True if it is gone, False if it differs."""
    key, file = release.key, release.file
    if (info := store.stat(key)) is None:
        return True
    with suppress(BadInput, SourceChanged):
        claimed = replace(info, checksum=None, recorded=None) if deep else info
        if info.size == file.size and released_sha256(store, key, claimed) == file.sha256:
            return Item(release.index, key, store.wheel(key, info), info, file.sha256, None)
    return False


def _with_bad_sidecar(store: Store, repair: bool, item: Item) -> str | None:
    if not item.wheel.has_sidecar:
        return None
    blob = store.read(f"{item.key}.metadata")
    if blob and sha256(blob.data).hexdigest() == item.wheel.metadata_sha256:
        return None
    if repair:
        write_sidecar(store, item)
    return item.key
