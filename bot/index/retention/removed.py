"""Files that have left a release store, and whose names stay out of use."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from bot.index.catalog import first_releases, holders_of
from bot.store.base import Store
from bot.wheels.contents import Problem
from bot.wheels.layout import Destination, name_of
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog, hidden_key


def removed_files(receipts: Iterable[Receipt], destination: Destination) -> set[str]:
    """The keys of the files that these receipts mark as removed."""
    files = (file for each in receipts if each.removal for file in each.files if file.removed_at)
    return {place[1] for file in files if (place := destination.locate(file.url))}


def removed_keys(store: Store, destination: Destination, keys: Collection[str]) -> set[str]:
    """Those of these keys whose name the catalog knows as removed from their index."""

    def listing(key: str) -> tuple[str, str]:
        """The same under either layout."""
        index, _ = destination.locate(destination.home + key) or (key, key)
        return index, name_of(key)

    holders = holders_of(store, destination, [name_of(key) for key in keys])
    gone = {listing(key) for key, held in holders.items() if held.removed}
    return {key for key in keys if listing(key) in gone} if gone else set()


def removed_names(
    store: Store, destination: Destination, index: str, names: Collection[str]
) -> set[str]:
    """As `removed_keys`, for the names on the pages of one index."""
    keys = [destination.key(index, name) for name in names]
    return set(map(name_of, removed_keys(store, destination, keys)))


def name_problems(
    store: Store, destination: Destination, new: Mapping[str, str], yanks: YankLog
) -> Iterator[Problem]:
    """Refuse the names that were removed, or that a yank took out of the store with other bytes.

    `new` has the hash of each file of a promotion, by key.
    """
    advice = "Give the build a new version."
    gone = removed_keys(store, destination, new)
    for name in map(name_of, sorted(gone)):
        fault = f"{name} was released before, and was removed under release_days."
        yield Problem("conflict", f"{fault} A name is never used again. {advice}")
    absent = [
        key for key in sorted(yanks.marks().keys() & new.keys() - gone) if not store.stat(key)
    ]
    holders = holders_of(store, destination, [name_of(key) for key in absent])
    released = {x.key: x.file.sha256 for x in first_releases(store, destination, holders)}
    for key in absent:
        hidden = store.stat(hidden_key(key))
        sha256 = released.get(key) or (hidden and (hidden.checksum or hidden.recorded))
        if sha256 and sha256 != new[key]:
            fault = f"{name_of(key)} was released with other bytes, and is yanked."
            yield Problem(
                "conflict", f"{fault} {advice} Under keep_released, an unyank also helps."
            )
