"""Noticing that another tool has dropped a link or a yank mark, and putting it back."""

from datetime import datetime, timedelta

from bot import metrics
from bot.builds import policies
from bot.db.database import Database
from bot.db.notes import Kind
from bot.index.repair import changed_pages, repair_pages
from bot.logs import log
from bot.model import Model, Record
from bot.releases.model import ChannelStore, Released, Repair, channels_of
from bot.wheels.layout import folder_of
from bot.wheels.receipt import ReleasedFile
from bot.wheels.yanks import placed_files
from bot.work.context import Context
from bot.work.keys import TrackingIssueKey
from bot.work.queue import Transaction, Wake

SHOWN = timedelta(days=7)
MAX_REPAIRS = 10
MAX_NAMES = 5


class KnownPage(Record):
    """A page that has links of ours, with its fingerprint when it was last found whole."""

    table = "app_page"
    store: str
    folder: str
    fingerprint: str = ""


class KnownLink(Record):
    """A released file that its page must offer."""

    table = "app_link"
    store: str
    folder: str
    name: str
    url: str
    size: int
    sha256: str


class RepairLog(Model):
    repairs: tuple[Repair, ...] = ()
    """Newest first."""


REPAIRS = Kind("repairs", RepairLog, keep_days=SHOWN.days)


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    store = event.destination.store
    links = [
        KnownLink(**vars(file), store=store, folder=folder_of(index, key))
        for key, (index, file) in placed_files(event.receipt, event.destination).items()
    ]
    context.db.records(KnownLink).add_in(tx, *links)
    for folder in sorted({link.folder for link in links}):
        context.db.records(KnownPage).put_in(tx, KnownPage(store=store, folder=folder))


async def recent_repairs(
    db: Database, repository: str, channel: str, now: datetime
) -> list[Repair]:
    found = await db.notes.get(REPAIRS, repository, channel) or RepairLog()
    return [each for each in found.repairs if now - each.at < SHOWN]


async def reconcile_pages(context: Context, place: ChannelStore) -> None:
    """It costs a call or two for each project. Only a page that has changed is read."""
    db, store, destination = context.db, place.store, place.destination
    if not destination.pages:
        return
    pages, links = db.records(KnownPage), db.records(KnownLink)
    seen = {each.folder: each.fingerprint for each in await pages.find(store=store)}
    changed = await context.blocking(changed_pages, destination, seen)
    unlisted: list[KnownLink] = []
    for folder, page in changed.items():
        names = {each.name for each in await links.columns("name", store=store, folder=folder)}
        if dropped := names - page.listed:
            found = await links.find(store=store, folder=folder)
            unlisted += [each for each in found if each.name in dropped]
    unmarked = {folder: page.unmarked for folder, page in changed.items() if page.unmarked}
    if unlisted or unmarked:
        files = [ReleasedFile(**vars(each)) for each in unlisted]
        done = await context.blocking(repair_pages, destination, files, unmarked)
        # A file that is gone gets no link, so it is not looked for again. The audit reports it.
        lost = {file.url for file in done.lost}
        for each in (each for each in unlisted if each.url in lost):
            await links.delete(store=store, folder=each.folder, name=each.name)
        if done.links or done.marks:
            await _note_repair(context, place, done.links, done.marks)
    # A damaged page's fingerprint is not kept, since the same damage may come again.
    damaged = {*unmarked, *(each.folder for each in unlisted)}
    for folder, page in changed.items():
        fingerprint = "" if folder in damaged else page.fingerprint
        await pages.put(KnownPage(store=store, folder=folder, fingerprint=fingerprint))


async def _note_repair(
    context: Context, place: ChannelStore, links: list[str], marks: list[str]
) -> None:
    db, names = context.db, tuple(dict.fromkeys(links + marks))[:MAX_NAMES]
    repair = Repair(at=context.now(), links=len(links), marks=len(marks), files=names)
    log.warning("pages repaired", store=place.store, links=len(links), marks=len(marks))
    metrics.REPAIRS.inc(len(links) + len(marks))
    current = await policies.required(context, place.repository, afresh=False)
    for channel in channels_of(current.policy, place.store):
        earlier = await recent_repairs(db, place.repository, channel, repair.at)
        noted = RepairLog(repairs=(repair, *earlier)[:MAX_REPAIRS])
        await db.notes.put(REPAIRS, place.repository, channel, noted)
        await context.wake(Wake(TrackingIssueKey(place.repository, channel)))
