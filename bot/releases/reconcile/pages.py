"""The sweep that repairs the links and yank marks on a release store's index pages.

The database only says which pages to check. A page is read only after a change to it, to the yank
log or to the log of superseded files. Only the links that changed since the page was last verified
are then compared with the store's receipts.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import choice

from bot import metrics
from bot.builds import policies
from bot.db.database import Database
from bot.db.notes import Kind
from bot.index import catalog, hiding
from bot.index.diff import Change
from bot.index.ledger import RIVALS, YANKS, read_rivals, read_yanks
from bot.index.pages import Pages
from bot.index.repair import repair_links
from bot.logs import log
from bot.model import Model, Record
from bot.releases.model import ChannelStore, Released, Repair, channels_of
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.pages import SUPERSEDED
from bot.wheels.yanks import placed_files
from bot.work.context import Context
from bot.work.keys import TrackingIssueKey
from bot.work.queue import Transaction, Wake

SHOWN = timedelta(days=7)
MAX_REPAIRS = 10
MAX_NAMES = 5
UNSEEN = "unseen"
NEWEST_LINKS = 20
"""How many of its newest links are checked in full when a page is swept for the first time.

Older links are checked only for their hashes and yank marks.
"""
LINKS_AT_ONCE = 100
"""The most changed links per page that one sweep checks, since promotions wait for the sweep."""


class KnownPage(Record):
    """An index page that links to released files, with its ETags from when it was last verified."""

    table = "app_page"
    store: str
    folder: str
    fingerprint: str = UNSEEN


class KnownLink(Record):
    """A released file that must be linked from its project's index page."""

    table = "app_link"
    store: str
    folder: str
    name: str
    sha256: str


class RepairLog(Model):
    repairs: tuple[Repair, ...] = ()
    """A channel's recent repairs of index pages, newest first."""


class SoundAnchors(Model):
    """The checksums of a page's links that a sweep found to be correct."""

    checksums: set[int]


class FollowedLogs(Model):
    """How far the logs of yanked and superseded files have been applied to a store."""

    etags: str = ""
    pages: bool = True
    yanks: int = 0
    """How many yank log records have been applied, by hiding or restoring their files."""


@dataclass(frozen=True)
class _Scan:
    suspects: set[str]
    """The file names whose links may be wrong, and must be compared with the ledger."""
    anchors: SoundAnchors
    """The checksums of the page's links, to store as verified if the page needs no repair."""
    is_whole: bool


SOUND = Kind("sound-anchors", SoundAnchors)
FOLLOWED = Kind("followed-logs", FollowedLogs)
REPAIRS = Kind("repairs", RepairLog, keep_days=SHOWN.days)


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    store = event.destination.store
    links = [
        KnownLink(store=store, folder=folder_of(index, key), name=file.name, sha256=file.sha256)
        for key, (index, file) in placed_files(event.receipt, event.destination).items()
        if not file.removed_at
    ]
    context.db.records(KnownLink).add_in(tx, *links)
    for folder in sorted({link.folder for link in links}):
        context.db.records(KnownPage).put_in(tx, KnownPage(store=store, folder=folder))


async def recent_repairs(
    db: Database, repository: str, channel: str, now: datetime
) -> list[Repair]:
    found = await db.notes.get(REPAIRS, repository, channel) or RepairLog()
    return [repair for repair in found.repairs if now - repair.at < SHOWN]


async def reconcile_pages(context: Context, place: ChannelStore) -> None:
    """Check the index pages that have changed, and repair any wrong links or yank marks.

    If nothing has changed, this costs one or two store requests for each page.
    """
    db, store = context.db, open_store(place.destination.home)
    destination = await context.blocking(catalog.as_recorded, store, place.destination)
    known = await db.records(KnownPage).find(store=place.store) if destination.pages else []
    seen = {page.folder: page.fingerprint for page in known}
    logs, etags = await context.blocking(_etags, store, seen)
    followed = await db.notes.get(FOLLOWED, place.store) or FollowedLogs()
    is_followed = (followed.etags, followed.pages) == (logs, destination.pages)
    changed = {folder for folder in seen if not is_followed or seen[folder] != etags[folder]}
    marks: Mapping[str, Mapping[str, str | None]] = {}
    if changed or not is_followed or not destination.pages:
        followed, marks = await context.blocking(_follow_logs, destination, followed)
    if destination.pages:
        if unknown := marks.keys() - seen:
            etags |= (await context.blocking(_etags, store, unknown))[1]
        scans = {at: await _scan(context, place, at, marks.get(at, {})) for at in changed | unknown}
        await _repair(context, place, scans, logs, etags)
    if not is_followed:
        await db.notes.put(FOLLOWED, place.store, "", followed.replace(etags=logs))


def _etags(store: Store, folders: Iterable[str]) -> tuple[str, dict[str, str]]:
    """Return the ETags of the logs of yanked and superseded files, and those of each index page."""

    def of(keys: Iterable[str]) -> str:
        return " ".join(info.etag if info else "" for info in map(store.stat, keys))

    return of([YANKS, RIVALS]), dict(in_parallel(lambda at: (at, of(store.page_keys(at))), folders))


async def _repair(
    context: Context, place: ChannelStore, scans: dict[str, _Scan], logs: str, etags: dict[str, str]
) -> None:
    db, destination = context.db, place.destination
    names = {folder: scan.suspects for folder, scan in scans.items()}
    existing = [folder for folder in etags if etags[folder].strip()]
    changes, lost = await context.blocking(repair_links, destination, names, existing)
    await forget_links(db, destination, lost)
    if faults := [change for change in changes if change.code != "undated"]:
        await _note_repair(context, place, faults)
    if not scans:
        return
    # What was read counts as right only if nothing, not even a repair, has changed it since.
    logs_now, now = await context.blocking(_etags, open_store(destination.home), scans)
    for folder, scan in scans.items():
        if is_sound := (logs_now, now[folder]) == (logs, etags[folder]):
            await db.notes.put(SOUND, place.store, folder, scan.anchors)
        page = KnownPage(store=place.store, folder=folder)
        done = is_sound and scan.is_whole
        await db.records(KnownPage).put(page.replace(fingerprint=etags[folder]) if done else page)


def _follow_logs(
    destination: Destination, before: FollowedLogs
) -> tuple[FollowedLogs, dict[str, dict[str, str | None]]]:
    """Work out each link's yank mark and, with `pages = false`, hide or restore yanked files.

    Returns how far the yank log has been applied, and the marks by folder and file name.
    """
    store = open_store(destination.home)
    yanks = read_yanks(store)
    is_continued = before.pages == destination.pages and before.yanks <= len(yanks.records)
    if yanks.records and not (destination.pages and before.pages):
        # Another tool may have copied a file back. Checking every yank would grow with history.
        again = yanks.records[-1], choice(yanks.records)
        new = (*yanks.records[before.yanks if is_continued else 0 :], *again)
        hiding.place_files(store, destination, {key for record in new for key in record.files})
    marks: dict[str, dict[str, str | None]] = defaultdict(dict)
    superseded = dict.fromkeys(read_rivals(store).superseded(yanks), SUPERSEDED)
    for key, mark in (yanks.marks() | superseded).items():
        if folder := destination.page_of(key):
            marks[folder][name_of(key)] = mark
    return FollowedLogs(pages=destination.pages, yanks=len(yanks.records)), marks


async def _scan(
    context: Context, place: ChannelStore, folder: str, marks: Mapping[str, str | None]
) -> _Scan:
    links, where = context.db.records(KnownLink), {"store": place.store, "folder": folder}
    sound = await context.db.notes.get(SOUND, place.store, folder)
    if sound:
        ours = {row.name: "" for row in await links.columns("name", **where)}
    else:
        ours = {row.name: row.sha256 for row in await links.find(**where)}

    def scan() -> _Scan:
        suspects, checksums, altered = set[str](), set[int](), dict[int, str]()
        copies = Pages(open_store(place.destination.home)).read(folder).copies
        for page in {id(copy.page): copy.page for copy in copies}.values():
            counts = Counter(names := page.names())
            suspects.update(name for name in ours if counts[name] != 1)
            newest = set(names[-NEWEST_LINKS:])
            for name, html in zip(names, page.html(), strict=True):
                mark = marks.get(name)
                checksums.add(checksum := zlib.crc32(repr((mark, name in ours)).encode() + html))
                if sound and checksum in sound.checksums:
                    continue
                if (b" data-yanked" in html) != (mark is not None):
                    suspects.add(name)
                elif sound or name in newest or ours.get(name, "").encode() not in html:
                    altered[checksum] = name
        suspects.update(list(altered.values())[-LINKS_AT_ONCE:])
        later = list(altered)[:-LINKS_AT_ONCE]
        return _Scan(suspects, SoundAnchors(checksums=checksums.difference(later)), not later)

    return await context.blocking(scan)


async def forget_links(db: Database, destination: Destination, keys: Iterable[str]) -> None:
    """Remove deleted files from the database's list of links that the index pages must have."""
    names = defaultdict(list)
    for key in keys:
        if folder := destination.page_of(key):
            names[folder].append(name_of(key))
    for folder, gone in names.items():
        await db.records(KnownLink).delete(store=destination.store, folder=folder, name=gone)
        await db.records(KnownPage).put(KnownPage(store=destination.store, folder=folder))


async def _note_repair(context: Context, place: ChannelStore, changes: list[Change]) -> None:
    links = {(c.folder, c.name): None for c in changes if c.code != "wrong_yank"}
    marks = {(c.folder, c.name): None for c in changes if c.code == "wrong_yank"}
    db, names = context.db, tuple(dict.fromkeys(name for _, name in links | marks))[:MAX_NAMES]
    repair = Repair(at=context.now(), links=len(links), marks=len(marks), files=names)
    log.warning("pages repaired", store=place.store, links=len(links), marks=len(marks))
    metrics.REPAIRS.inc(len(links) + len(marks))
    current = await policies.required(context, place.repository, afresh=False)
    for channel in channels_of(current.policy, place.store):
        earlier = await recent_repairs(db, place.repository, channel, repair.at)
        noted = RepairLog(repairs=(repair, *earlier)[:MAX_REPAIRS])
        await db.notes.put(REPAIRS, place.repository, channel, noted)
        await context.wake(Wake(TrackingIssueKey(place.repository, channel)))
