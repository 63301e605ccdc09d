"""Reads a channel's newest releases and known-good builds, and their install commands."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache

from bot.builds import policies
from bot.builds.model import Build
from bot.db.database import Database
from bot.gate.known_failures import excused_in, own_results, records_behind
from bot.gate.terms import Terms
from bot.gate.verdict import LegResult
from bot.known_good import newest as known_good
from bot.known_good.model import Entry
from bot.known_good.site import Site
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.releases.install import Install, of_release
from bot.releases.model import Promotion
from bot.status.cache import Summaries
from bot.status.offers import Choice, Offers, Release, for_device, newest, release_of
from bot.wheels.gpu_code import are_of_another_family, in_order
from bot.wheels.receipt import KnownFailures, TargetRecord

KEPT_RELEASES = 200_000


@dataclass(frozen=True)
class Installable:
    """A release or known-good build, with the install commands and test results for one GPU."""

    run_id: int
    at: datetime
    """When it was released or, for a known-good build, when it was built."""
    installs: list[Install]
    known_failures: tuple[KnownFailures, ...]
    gpus: list[str]
    """The GPUs that its tests ran on, where the evidence names them."""
    ran_on_this_gpu: bool | None
    """Whether the tests ran on the GPU that the user selected.

    None if that is unknown: the family has several devices, and the evidence names no GPU.
    """
    receipt: str = ""
    target: TargetRecord | None = None
    """For a release, the family's test result. If several runs tested it, a pass is preferred."""
    index_url: str = ""
    gpu_code: tuple[str, ...] = ()
    hashes: frozenset[str] = frozenset()
    """For a release, the SHA-256 of each of the cell's files."""


@dataclass(frozen=True)
class InstallRow:
    cell: Cell
    family: str
    release: Installable | None
    known_good: Installable | None
    yanked: Release | None
    """The newest yanked release, if it is newer than `release`."""
    same_as: str = ""
    """The name of a channel listed earlier on the page that has the same files as `release`."""


@lru_cache(maxsize=1)
def _releases(db: Database) -> Summaries[Promotion, Release]:
    return Summaries(db.promotions, release_of, KEPT_RELEASES)


async def read_offers(db: Database, repository: str, name: str, policy: Policy) -> Offers:
    releases = await _releases(db).find(repository=repository, channel=name, state="released")
    standing = await asyncio.to_thread(newest, (r for r in releases if not r.is_yanked))
    good: dict[Cell, dict[str, Entry]] = {}
    if policy.channels[name].known_good:
        for entry in await known_good.newest_offers(db, repository, name):
            good.setdefault(entry.cell, {})[entry.family] = entry
    yanked = newest(release for release in releases if release.is_yanked)
    return Offers(repository, name, policy, standing, good, yanked)


async def install_rows(db: Database, offers: Offers, choice: Choice) -> list[InstallRow]:
    """Read the install page's rows for one channel, filtered by the user's GPU and other choices.

    There is a row for each cell and family that has a release or a known-good build.
    """
    reader, wanted = _InstallReader(db, offers, choice.gpu), choice.families(offers.policy)
    targets = ((cell, name) for cell in offers.cells(choice) for name in offers.families(cell))
    return [await reader.row(cell, family) for cell, family in targets if family in wanted]


def mark_repeat(row: InstallRow, above: Iterable[tuple[str, InstallRow]]) -> InstallRow:
    """Return `row` with `same_as` set if a channel earlier on the page has the same release.

    A subset of the files counts as the same, since an onward channel may take only some.
    """
    for channel, other in above:
        if row.release and other.release and other.release.installs and row.family == other.family:
            ours, theirs = row.release.hashes, other.release.hashes
            if row.cell == other.cell and (ours <= theirs or theirs <= ours):
                return replace(row, same_as=channel)
    return row


class _InstallReader:
    """Reads one channel's rows for the install page, caching the records that cells share."""

    def __init__(self, db: Database, offers: Offers, gpu: str) -> None:
        self._db, self._offers, self._gpu = db, offers, gpu
        self._today = offers.policy.channels[offers.name]
        self._promotions: dict[str, Promotion] = {}
        self._builds: dict[tuple[str, object], tuple[Build | None, Terms | None]] = {}

    async def row(self, cell: Cell, family: str) -> InstallRow:
        release = self._offers.released.get(cell, {}).get(family)
        entry = self._offers.known_good.get(cell, {}).get(family)
        yanked = self._offers.yanked.get(cell, {}).get(family)
        return InstallRow(
            cell,
            family,
            await self._release(release.id, cell, family) if release else None,
            await self._known_good(entry) if entry else None,
            yanked if yanked and release and yanked.run_id > release.run_id else None,
        )

    async def _release(self, promotion_id: str, cell: Cell, family: str) -> Installable:
        if promotion_id not in self._promotions:
            self._promotions[promotion_id] = await self._db.promotions.get(promotion_id)
        promotion = self._promotions[promotion_id]
        assert promotion.receipt
        record = next(record for record in promotion.receipt.cells if Cell.of(record) == cell)
        results = own_results(promotion.receipt, record, family)
        _, terms = await self._build("id", promotion.build_id)
        terms = for_device(terms, family, self._gpu)
        return Installable(
            promotion.run_id,
            promotion.at,
            of_release(record, terms, family) if terms else [],
            excused_in(records_behind(promotion.receipt, record), family),
            *self._tested_on(results),
            receipt=promotion_id,
            target=max(results, key=lambda target: target.outcome == "passed"),
            gpu_code=in_order(name for file in record.files for name in file.gpu_code or ()),
            hashes=frozenset(file.sha256 for file in record.files),
        )

    async def _known_good(self, entry: Entry) -> Installable:
        policy, (build, terms) = self._offers.policy, await self._build("run_id", entry.run_id)
        # The store's records outlive a lost database.
        if terms is None and entry.workflow in policy.workflows:
            terms = Terms(policy, self._today, policy.workflows[entry.workflow])
        terms, site = for_device(terms, entry.family, self._gpu), Site(policy, self._offers.name)
        cells = build.verdict.cells if build and build.verdict else ()
        targets = (target for cell in cells if cell.cell == entry.cell for target in cell.targets)
        legs = (leg for target in targets if target.family == entry.family for leg in target.legs)
        return Installable(
            entry.run_id,
            entry.built_at,
            known_good.installs(site, entry, terms) if terms else [],
            entry.known_failures,
            *self._tested_on(legs),
            index_url=site.index_url(entry),
        )

    def _tested_on(self, runs: Iterable[TargetRecord | LegResult]) -> tuple[list[str], bool | None]:
        """Return the GPUs that tests ran on, and whether the user's GPU is among them."""
        gpus = sorted({gpu for run in runs for gpu in run.gpus})
        families = self._offers.policy.families.values()
        if not gpus and any(self._gpu in f.devices and f.devices[1:] for f in families):
            return gpus, None
        return gpus, not are_of_another_family(gpus, [self._gpu])

    async def _build(self, column: str, value: object) -> tuple[Build | None, Terms | None]:
        """Read a build, and the policy settings that it was judged under.

        If the channel's release store is unchanged, its current `release_url` replaces the old one.
        """
        if (key := (column, value)) not in self._builds:
            where = {"repository": self._offers.repository, column: value}
            build = await self._db.builds.first(**where)
            terms = await policies.frozen_terms(self._db, build) if build else None
            if terms and terms.channel.release == self._today.release:
                channel = terms.channel.replace(release_url=self._today.release_url)
                terms = replace(terms, channel=channel)
            self._builds[key] = build, terms
        return self._builds[key]
