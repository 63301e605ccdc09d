"""The database's copy of what pip gets from each known-good index. It is only shown."""

from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.terms import Terms
from bot.known_good.model import Offer
from bot.model import Model
from bot.releases import install


class NewestOffers(Model):
    offers: tuple[Offer, ...] = ()


NEWEST = Kind("known-good-newest", NewestOffers)
"""By repository and channel."""


async def newest_offers(db: Database, repository: str, channel: str) -> tuple[Offer, ...]:
    """A channel's newest known-good build for each family and cell, however old."""
    return (await db.notes.get(NEWEST, repository, channel) or NewestOffers()).offers


def installs(offer: Offer, terms: Terms) -> list[install.Install]:
    """The commands for an offer: one install for each of its family's devices."""
    files = {file.name: file for file in offer.wheels}
    return install.of_index(
        offer.index_url, files, offer.cell, terms, offer.family, files_url=offer.url
    )
