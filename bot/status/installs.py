"""Reading what a channel offers, however old, and the commands that install it."""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache

from bot.builds import policies
from bot.builds.model import Build
from bot.db.database import Database
from bot.gate import known_failures
from bot.gate.terms import Terms
from bot.known_good import newest as known_good
from bot.known_good.model import Entry
from bot.known_good.site import Site
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.releases.explain import tested
from bot.releases.install import Install, of_release
from bot.releases.model import Promotion
from bot.status.cache import Summaries
from bot.status.offers import Choice, Offers, Release, for_device, newest, release_of
from bot.wheels.gpu_code import in_order
from bot.wheels.receipt import KnownFailures

KEPT_RELEASES = 200_000


@dataclass(frozen=True)
class Installable:
    run_id: int
    at: datetime
    """When it was released or, if it is only known good, built."""
    installs: list[Install]
    receipt: str = ""
    tested: str = ""
    index_url: str = ""
    gpu_code: tuple[str, ...] = ()
    known_failures: tuple[KnownFailures, ...] = ()


@dataclass(frozen=True)
class InstallRow:
    cell: Cell
    family: str
    release: Installable | None
    known_good: Installable | None


@lru_cache(maxsize=1)
def _releases(db: Database) -> Summaries[Promotion, Release]:
    return Summaries(db.promotions, release_of, KEPT_RELEASES)


async def read_offers(db: Database, repository: str, name: str, policy: Policy) -> Offers:
    where = {"repository": repository, "channel": name}
    releases = await _releases(db).find(**where, state="released", is_yanked=False)
    good: dict[Cell, dict[str, Entry]] = {}
    if policy.channels[name].known_good:
        for each in await known_good.newest_offers(db, repository, name):
            good.setdefault(each.cell, {})[each.family] = each
    return Offers(repository, name, policy, await asyncio.to_thread(newest, releases), good)


async def install_rows(db: Database, offers: Offers, choice: Choice) -> list[InstallRow]:
    """A row for each cell that offers the chosen GPU."""
    reader, wanted = _InstallReader(db, offers, choice.gpu), choice.families(offers.policy)
    return [
        InstallRow(cell, name, await reader.release(cell, name), await reader.good(cell, name))
        for cell in offers.cells(choice)
        for name in offers.families(cell)
        if name in wanted
    ]


class _InstallReader:
    """Reads each record once, since one may serve many cells."""

    def __init__(self, db: Database, offers: Offers, gpu: str) -> None:
        self._db, self._offers, self._gpu = db, offers, gpu
        self._today = offers.policy.channels[offers.name]
        self._promotions: dict[str, Promotion] = {}
        self._builds: dict[tuple[str, object], Build | None] = {}
        self._terms: dict[tuple[str, object], Terms | None] = {}

    async def release(self, cell: Cell, family: str) -> Installable | None:
        if (found := self._offers.released.get(cell, {}).get(family)) is None:
            return None
        if found.id not in self._promotions:
            self._promotions[found.id] = await self._db.promotions.get(found.id)
        receipt, build_id = self._promotions[found.id].receipt, self._promotions[found.id].build_id
        assert receipt
        record = next(each for each in receipt.cells if Cell.of(each) == cell)
        target = next(each for each in record.targets if each.family == family)
        terms = for_device(await self._frozen("id", build_id), family, self._gpu)
        installs = of_release(record, terms, family) if terms else []
        code = in_order(name for file in record.files for name in file.gpu_code or ())
        known, result = known_failures.of_release(receipt, cell, family), tested(target)
        return Installable(found.run_id, found.at, installs, found.id, result, "", code, known)

    async def good(self, cell: Cell, family: str) -> Installable | None:
        if (offer := self._offers.known_good.get(cell, {}).get(family)) is None:
            return None
        policy, terms = self._offers.policy, await self._frozen("run_id", offer.run_id)
        # The store's records outlive a lost database.
        if terms is None and offer.workflow in policy.workflows:
            terms = Terms(policy, self._today, policy.workflows[offer.workflow])
        terms = for_device(terms, family, self._gpu)
        site = Site(policy, self._offers.name)
        installs = known_good.installs(site, offer, terms) if terms else []
        build = await self._build("run_id", offer.run_id)
        cells = build.verdict.cells if build and build.verdict else ()
        targets = (t for x in cells if x.cell == cell for t in x.targets if t.family == family)
        return Installable(
            offer.run_id,
            offer.built_at,
            installs,
            index_url=site.index_url(offer),
            known_failures=next((each.known_failures for each in targets), ()),
        )

    async def _build(self, column: str, value: object) -> Build | None:
        if (key := (column, value)) not in self._builds:
            where = {"repository": self._offers.repository, column: value}
            self._builds[key] = await self._db.builds.first(**where)
        return self._builds[key]

    async def _frozen(self, column: str, value: object) -> Terms | None:
        """A build's terms, with today's address of the release if its store is still the same."""
        if (key := (column, value)) not in self._terms:
            build = await self._build(column, value)
            terms = await policies.frozen_terms(self._db, build) if build else None
            if terms and terms.channel.release == self._today.release:
                channel = terms.channel.replace(release_url=self._today.release_url)
                terms = replace(terms, channel=channel)
            self._terms[key] = terms
        return self._terms[key]
