"""The catalog: a look-up table from files to their promotions, which saves reading receipts.

It has one entry for each version. It can be rebuilt from the receipts and drafts alone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Literal, NamedTuple

from packaging.utils import canonicalize_version
from packaging.version import InvalidVersion, Version

from bot.errors import Refused
from bot.index.ledger import (
    encode,
    list_promotions,
    read_or_empty,
    read_record,
    readable_publication,
    update_record,
)
from bot.model import Model
from bot.store.base import Store, in_parallel
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import Receipt, ReleasedFile
from bot.wheels.yanks import Holders, expired_urls, placed_files

HEAD = "_wheelgate/catalog.json"
ENTRIES = "_wheelgate/catalog/"

Files = dict[str, Holders]
"""The promotions that include each file, by the file's URL or store key."""


class CatalogHead(Model):
    """The catalog's root record. `complete` is set once every promotion has been entered."""

    schema_version: Literal[1] = 1
    complete: bool = False
    latest: dict[str, dict[str, str]] = {}
    """The id of the promotion that began last, by repository and channel."""
    generated: tuple[str, ...] = ()
    """The path templates of the indexes whose last promotion had `pages = false`."""


class CatalogEntry(Model):
    """The released files of one version, of any project."""

    schema_version: Literal[1] = 1
    files: Files = {}


@dataclass(frozen=True)
class Release:
    """A released file, with the time of its release."""

    index: str
    key: str
    file: ReleasedFile
    at: datetime


class _Held(NamedTuple):
    at: datetime
    receipt_id: str
    url: str
    kept: bool
    expired: bool
    removed: bool


def read_head(store: Store) -> CatalogHead:
    return read_or_empty(store, HEAD, CatalogHead)


def as_recorded(store: Store, destination: Destination) -> Destination:
    """Return the destination with `pages` off if the store's last promotion had `pages = false`."""
    if destination.pages and destination.index({}) in read_head(store).generated:
        return replace(destination, pages=False)
    return destination


def holders_of(store: Store, destination: Destination, names: Collection[str]) -> Files:
    """Map the store key of each of these wheels to the promotions that include it."""
    wanted = {name.lower() for name in names}
    versions = [parsed.version for name in wanted if (parsed := parse_name(name))]
    found = holders_in(store, destination, versions)
    return {key: held for key, held in found.items() if name_of(key).lower() in wanted}


def holders_in(store: Store, destination: Destination, versions: Iterable[Version]) -> Files:
    """Map these versions' files, by key, to their promotions. With no catalog, read receipts."""
    keys, entries, found = sorted(set(map(_version_key, versions))), None, Files()
    if not keys:
        return found
    if read_head(store).complete:
        with suppress(Refused):
            entries = in_parallel(lambda key: _read(store, key), keys)
    if entries is None:
        whole = entries_from_receipts(store)
        entries = [whole.get(key, {}) for key in keys]
    for url, holders in (pair for files in entries for pair in files.items()):
        if place := destination.locate(url):
            found[place[1]] = found[place[1]] | holders if place[1] in found else holders
    return found


def local_variants(store: Store, version: Version) -> list[Version]:
    """List in order a version, its public version, and its other local variants on record."""
    return sorted({version, Version(version.public), *_versions(store, f"{version.public}+")})


def versions_like(store: Store, wanted: Version) -> list[Version]:
    """List the versions on record that pip takes for `==wanted`, such as 2.1.0+cpu for 2.1."""
    found = _versions(store, canonicalize_version(wanted.base_version))
    return [version for version in found if wanted in (version, Version(version.public))]


def _versions(store: Store, start: str) -> Iterator[Version]:
    for key in store.walk(ENTRIES + start):
        with suppress(InvalidVersion):
            yield Version(name_of(key).removesuffix(".json"))


def first_releases(store: Store, destination: Destination, holders: Files) -> list[Release]:
    """Find the first finished promotion of each file in `holders`, reading no other receipt."""

    @cache
    def releases(receipt_id: str) -> dict[str, Release]:
        found = readable_publication(store, receipt_id)
        some = releases_of(found.receipt, destination) if found and found.finished else ()
        return {release.key: release for release in some if release.key in holders}

    in_parallel(releases, {first for held in holders.values() for first in held.receipts[:1]})
    found = ((releases(holder).get(key) for holder in holders[key].receipts) for key in holders)
    return list(filter(None, (next(filter(None, some), None) for some in found)))


def releases_of(receipt: Receipt, destination: Destination) -> list[Release]:
    placed = placed_files(receipt, destination).items()
    return [Release(index, key, file, receipt.promoted_at) for key, (index, file) in placed]


def enter(store: Store, destination: Destination, receipt: Receipt) -> None:
    """Add a promotion to the catalog as its channel's latest, before its files are published."""

    def with_latest(head: CatalogHead) -> CatalogHead:
        channels = head.latest.get(receipt.repository, {}) | {receipt.channel: receipt.id}
        ours = {destination.index({})}
        generated = {*head.generated} - ours if destination.pages else {*head.generated} | ours
        latest = head.latest | {receipt.repository: channels}
        return head.replace(latest=latest, generated=tuple(sorted(generated)))

    def write_head() -> None:
        with suppress(Refused):
            if update_record(store, HEAD, CatalogHead, with_latest).complete:
                return
        complete(store)
        update_record(store, HEAD, CatalogHead, with_latest)

    def write_entries() -> None:
        add(store, entries_of([receipt]))

    in_parallel(lambda write: write(), (write_head, write_entries))


def complete(store: Store) -> None:
    """Build the catalog from all receipts and draft receipts, unless it is already complete."""
    if not read_head(store).complete:
        add(store, entries_from_receipts(store))
        store.put(HEAD, encode(read_head(store).replace(complete=True)))


def add(store: Store, entries: Mapping[str, Files]) -> None:
    """Merge `entries` into the catalog. An unreadable entry is rebuilt from the receipts."""

    def write(key: str) -> None:
        def merged(entry: CatalogEntry) -> CatalogEntry:
            return entry.replace(files=_merged(entry.files, entries[key]))

        try:
            update_record(store, key, CatalogEntry, merged)
        except Refused:
            whole = CatalogEntry(files=entries_from_receipts(store).get(key, {}))
            store.put(key, encode(merged(whole)))

    in_parallel(write, entries)


def lacking(store: Store, entries: Mapping[str, Files]) -> list[str]:
    """List the keys of stored catalog entries that are unreadable or omit part of `entries`."""

    def is_whole(key: str) -> bool:
        with suppress(Refused):
            return _merged(files := _read(store, key), entries[key]) == files
        return False

    wholeness = zip(entries, in_parallel(is_whole, entries), strict=True)
    return [key for key, whole in wholeness if not whole]


def entries_of(receipts: Iterable[Receipt]) -> dict[str, Files]:
    return _entries(held for receipt in receipts for held in _held(receipt))


def entries_from_receipts(store: Store) -> dict[str, Files]:
    def held(receipt_id: str) -> list[_Held]:
        found = readable_publication(store, receipt_id)
        return _held(found.receipt) if found else []

    return _entries(holder for some in in_parallel(held, list_promotions(store)) for holder in some)


def _held(receipt: Receipt) -> list[_Held]:
    at, expired = receipt.promoted_at, expired_urls(receipt)
    return [
        _Held(at, receipt.id, file.url, file.kept, file.url in expired, file.removed_at is not None)
        for file in receipt.files
    ]


def _entries(held: Iterable[_Held]) -> dict[str, Files]:
    by_url: dict[str, list[_Held]] = defaultdict(list)
    for holder in sorted(held):
        by_url[holder.url].append(holder)
    entries: dict[str, Files] = defaultdict(dict)
    for url, found in by_url.items():
        if key := _entry_key(url.rpartition("/")[2]):
            ids = tuple(dict.fromkeys(holder.receipt_id for holder in found))
            entries[key][url] = Holders(
                receipts=ids,
                ours=not all(holder.kept for holder in found),
                expired=tuple(dict.fromkeys(held.receipt_id for held in found if held.expired)),
                removed=any(holder.removed for holder in found),
            )
    return entries


def _merged(old: Files, new: Files) -> Files:
    return old | {url: old.get(url, Holders()) | holders for url, holders in new.items()}


def _read(store: Store, key: str) -> Files:
    return (read_record(store, key, CatalogEntry)[0] or CatalogEntry()).files


def _entry_key(name: str) -> str | None:
    parsed = parse_name(name.lower())
    return _version_key(parsed.version) if parsed else None


def _version_key(version: Version) -> str:
    return f"{ENTRIES}{str(version)[:200]}.json"
