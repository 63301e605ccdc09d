"""Files that retention has removed: keeping them off the pages, and their names out of use."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from bot import words
from bot.index.catalog import holders_of
from bot.index.pages import Pages, links_of, refresh_cdn
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Problem
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.metadata import project_of
from bot.wheels.pages import Link
from bot.wheels.receipt import Receipt


def removed_files(receipts: Iterable[Receipt], destination: Destination) -> dict[str, str]:
    """By key, the index of each file that one of these receipts marks as removed."""
    files = (file for each in receipts if each.removal for file in each.files if file.removed_at)
    places = filter(None, (destination.locate(file.url) for file in files))
    return {key: index for index, key in places}


def removed_keys(store: Store, destination: Destination, keys: Collection[str]) -> set[str]:
    """Those of these keys whose name the catalog knows as removed from their index."""

    def listing(key: str) -> tuple[str, str]:
        """The same under either layout."""
        index, _ = destination.locate(destination.home + key) or (key, key)
        return index, name_of(key)

    holders = holders_of(store, destination, [name_of(key) for key in keys]) if keys else {}
    gone = {listing(key) for key, held in holders.items() if held.removed}
    return {key for key in keys if listing(key) in gone} if gone else set()


def removed_names(
    store: Store, destination: Destination, index: str, names: Collection[str]
) -> set[str]:
    """As `removed_keys`, for the names on the pages of one index."""
    keys = [destination.key(index, name) for name in names]
    return set(map(name_of, removed_keys(store, destination, keys)))


def name_used_up(name: str) -> Problem:
    return Problem(
        "conflict",
        f"{name} was released before, and was removed under release_days. A name is never used "
        "again. Give the build a new version.",
    )


def unlist(pages: Pages, indexes: Mapping[str, str]) -> None:
    """Take the links to these keys, each given with its index, off their pages."""

    def without(names: set[str], page: list[Link]) -> list[Link]:
        return [link for link in page if link.name not in names]

    names = _names_by_folder(indexes)
    in_parallel(lambda folder: pages.edit(folder, partial(without, names[folder])), names)


def refresh_pages_of(destination: Destination, indexes: Mapping[str, str]) -> None:
    if indexes:
        refresh_cdn(destination, {(at, project_of(name_of(key))) for key, at in indexes.items()})


def removal_faults(
    destination: Destination, receipts: Collection[Receipt], *, rebuild: bool
) -> Iterator[tuple[str, str, bool]]:
    """For an audit: each fault's code and message, and whether it is now repaired."""
    begun = [each for each in receipts if each.removal and not each.removal.finished]
    for receipt in begun:
        if removed_files([receipt], destination):
            advice = "A running server finishes that, if the channel has release_days."
            yield "unfinished_removal", f"Release {receipt.id} is being removed. {advice}", False
    gone = removed_files(receipts, destination)
    for key in removed_files(begun, destination):
        del gone[key]
    pages, names = Pages(open_store(destination.home)), _names_by_folder(gone)

    def listed(folder: str) -> set[str]:
        copies = (links_of(pages.store.read(key)) for key in pages.store.page_keys(folder))
        return {link.name for page in copies for link in page} & names[folder]

    folders = sorted(names) if destination.pages else []
    stale = dict(zip(folders, in_parallel(listed, folders), strict=True))
    linked = {k: at for k, at in gone.items() if name_of(k) in stale.get(folder_of(at, k), ())}
    if rebuild:
        unlist(pages, linked)
        refresh_pages_of(destination, linked)
    advice = "It is repaired." if rebuild else "Run wheelgate audit --rebuild."
    for folder in filter(stale.get, folders):
        fault = f"links to {words.some(sorted(stale[folder]))}, which retention removed."
        yield "removed_link", f"{pages.store.url}{folder} {fault} {advice}", rebuild


def _names_by_folder(indexes: Mapping[str, str]) -> dict[str, set[str]]:
    names: dict[str, set[str]] = defaultdict(set)
    for key, index in indexes.items():
        names[folder_of(index, key)].add(name_of(key))
    return names
