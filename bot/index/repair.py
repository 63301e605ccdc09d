"""Putting back the links and yank marks that another tool has dropped from a page."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256

from bot.errors import BadInput
from bot.index.catalog import as_recorded, holders_of
from bot.index.copying import write_sidecar
from bot.index.ledger import read_yanks
from bot.index.pages import Pages, refresh_cdn
from bot.index.plan import Item, released_sha256
from bot.index.records import read_all
from bot.index.retention.removed import removed_keys
from bot.store.base import Info, SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination
from bot.wheels.pages import Link, with_links
from bot.wheels.receipt import Receipt, ReleasedFile
from bot.wheels.yanks import placed_files


@dataclass(frozen=True)
class ChangedPage:
    fingerprint: str
    """It changes with the page, with its twin, and with the yanks of its files."""
    listed: set[str]
    """The names that the page and its twin both offer."""
    unmarked: set[str]
    """The yanked files that either offers without a mark."""


@dataclass
class Repairs:
    links: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    lost: list[ReleasedFile] = field(default_factory=list)
    """Files that were deleted or changed, and so get no link."""


def changed_pages(destination: Destination, seen: Mapping[str, str]) -> dict[str, ChangedPage]:
    """By folder, the pages whose fingerprint is not the one last seen. Only those are read."""
    pages = Pages(open_store(destination.home))
    if not as_recorded(pages.store, destination).pages:
        return {}
    marks = read_yanks(pages.store).marks_by_folder(destination)

    def look(folder: str) -> ChangedPage | None:
        yanked = sorted(name for name, why in marks.get(folder, {}).items() if why is not None)
        etags = [
            info and info.etag for info in map(pages.store.stat, pages.store.page_keys(folder))
        ]
        fingerprint = sha256(repr((etags, yanked)).encode()).hexdigest()
        if fingerprint == seen.get(folder):
            return None
        copies = {id(x.page): x.page for x in pages.read(folder).copies}.values()
        listed = set.intersection(*(page.names() for page in copies))
        plain = {x.name for page in copies for x in page.named({*yanked}) if x.yanked is None}
        return ChangedPage(fingerprint, listed, plain)

    folders = sorted({*seen, *marks})
    looked = zip(folders, in_parallel(look, folders), strict=True)
    return {folder: page for folder, page in looked if page}


def repair_pages(
    destination: Destination,
    unlisted: Iterable[ReleasedFile],
    unmarked: Mapping[str, Collection[str]],
) -> Repairs:
    """Link these files again, dependencies first, and mark these names of each folder."""
    store, done = open_store(destination.home), Repairs()
    items: dict[str, list[Item]] = defaultdict(list)
    places = [(file, destination.locate(file.url) or ("", "")) for file in unlisted]
    gone = removed_keys(store, destination, [key for _, (_, key) in places if key])
    for file, (index, key) in places:
        info = store.stat(key) if key and key not in gone else None
        if info and (item := intact_item(store, index, key, file, info)):
            write_sidecar(store, item)
            items[item.folder].append(item)
            done.links.append(file.name)
        else:
            done.lost.append(file)
    names = [item.wheel.name for listed in items.values() for item in listed]
    holders = holders_of(store, destination, names).values() if names else ()
    oldest = read_all(store, destination, {each.receipts[0] for each in holders if each.receipts})
    times = first_released([each.receipt for each in oldest], destination)
    done.marks += sorted(name for names in unmarked.values() for name in names)

    def link(item: Item) -> Link:
        return item.link.dated(times[item.key]) if item.key in times else item.link

    def repair(folder: str) -> None:
        def change(page: list[Link]) -> list[Link]:
            marks = read_yanks(store).marks_by_folder(destination).get(folder, {})
            page = with_links(page, map(link, items.get(folder, ())))
            return [x if marks.get(x.name) is None else x.with_yank(marks[x.name]) for x in page]

        Pages(store).edit(folder, change)

    marked = [folder for folder, names in unmarked.items() if names]
    in_parallel(repair, [folder for folder in marked if folder not in items])
    for wave in page_order(item.wheel for listed in items.values() for item in listed):
        in_parallel(repair, [folder for folder in items if items[folder][0].wheel.project in wave])
    touched = {_split(folder) for folder in (*marked, *items)}
    for index in {_split(folder)[0] for folder in items}:
        Pages(store).list_projects(index, [project for at, project in touched if at == index])
    refresh_cdn(destination, touched)
    return done


def first_released(receipts: Iterable[Receipt], destination: Destination) -> dict[str, datetime]:
    """By key, when the earliest of these promotions released each file."""
    newest_first = sorted(receipts, key=lambda each: -each.promoted_at.timestamp())
    return {
        key: each.promoted_at for each in newest_first for key in placed_files(each, destination)
    }


def intact_item(
    store: Store, index: str, key: str, file: ReleasedFile, info: Info, *, deep: bool = False
) -> Item | None:
    """A stored file, if it is the one of its receipt. With `deep`, every byte is hashed."""
    with suppress(BadInput, SourceChanged):
        claimed = replace(info, checksum=None, recorded=None) if deep else info
        if info.size == file.size and released_sha256(store, key, claimed) == file.sha256:
            return Item(index, key, store.wheel(key, info), info, file.sha256, None)
    return None


def _split(folder: str) -> tuple[str, str]:
    """A page's index and project."""
    index, slash, project = folder.rstrip("/").rpartition("/")
    return index + slash, project
