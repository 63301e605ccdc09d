"""The database's copy of what pip gets from each known-good index, for display only."""

from os.path import commonprefix
from urllib.parse import unquote

from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.terms import Terms
from bot.known_good.model import Entry, IndexRecord
from bot.known_good.site import Site
from bot.releases import install

NEWEST = Kind("known-good-offers", IndexRecord)
"""The database note that lists the newest known-good builds, by repository and channel."""


async def newest_offers(db: Database, repository: str, channel: str) -> tuple[Entry, ...]:
    """Return a channel's newest known-good build for each family and cell, however old."""
    return (await db.notes.get(NEWEST, repository, channel) or IndexRecord()).entries


def installs(site: Site, entry: Entry, terms: Terms) -> list[install.Install]:
    """Return the install commands for a known-good build, one for each device of its family."""
    by_url = dict(zip(map(site.served(entry).url_of, entry.files), entry.files, strict=True))
    base = commonprefix(list(by_url)).rpartition("/")[0]  # noqa: RUF071 - cut at a slash
    files = {unquote(url.removeprefix(f"{base}/")): file for url, file in by_url.items()}
    index = site.index_url(entry)
    return install.of_index(index, files, entry.cell, terms, entry.family, files_url=base)
