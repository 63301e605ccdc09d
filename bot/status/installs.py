"""Reading what a channel offers, however old, and the commands that install it."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache

from bot.builds import policies
from bot.db.database import Database
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.releases import install
from bot.releases.explain import tested
from bot.releases.model import Promotion
from bot.status.cache import Summaries
from bot.status.offers import Choice, Offer, Offers, newest, offer_of

KEPT_OFFERS = 200_000


@dataclass(frozen=True)
class Install:
    offer: Offer
    tested: str
    commands: list[str]


@dataclass(frozen=True)
class InstallRow:
    cell: Cell
    family: str
    release: Install | None
    known_good: Install | None


@lru_cache(maxsize=1)
def _releases(db: Database) -> Summaries[Promotion, Offer]:
    return Summaries(db.promotions, offer_of, KEPT_OFFERS)


async def read_offers(db: Database, repository: str, name: str, policy: Policy) -> Offers:
    where = {"repository": repository, "channel": name}
    releases = await _releases(db).find(**where, state="released", is_yanked=False)
    return Offers(repository, name, policy, await asyncio.to_thread(newest, releases), {})


async def install_rows(db: Database, offers: Offers, choice: Choice) -> list[InstallRow]:
    """A row for each cell that offers the chosen GPU."""
    reader, wanted = _Reader(db, offers, choice.gpu), choice.families(offers.policy)
    return [
        InstallRow(cell, family, await reader.release(cell, family), None)
        for cell in offers.cells(choice)
        for family in offers.families(cell)
        if family in wanted
    ]


class _Reader:
    """Reads each record once, since one may serve many cells."""

    def __init__(self, db: Database, offers: Offers, gpu: str) -> None:
        self._db, self._offers, self._gpu = db, offers, gpu
        self._promotions: dict[str, Promotion] = {}
        self._terms: dict[str, Terms] = {}

    async def release(self, cell: Cell, family: str) -> Install | None:
        if (offer := self._offers.released.get(cell, {}).get(family)) is None:
            return None
        if offer.id not in self._promotions:
            self._promotions[offer.id] = await self._db.promotions.get(offer.id)
        promotion = self._promotions[offer.id]
        assert promotion.receipt
        record = next(each for each in promotion.receipt.cells if Cell.of(each) == cell)
        target = next(each for each in record.targets if each.family == family)
        terms = await self._terms_of(promotion.build_id)
        return Install(offer, tested(target), install.from_release(record, terms, family))

    async def _terms_of(self, build_id: str) -> Terms:
        if build_id not in self._terms:
            build = await self._db.builds.get(build_id)
            self._terms[build_id] = await policies.frozen_terms(self._db, build)
        return self._terms[build_id]
