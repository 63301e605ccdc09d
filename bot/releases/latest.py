"""Recording each cell's latest release, and comparing a new build with it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from packaging.version import Version

from bot import words
from bot.builds.model import Build
from bot.db.database import Database
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.cell import Cell
from bot.policy.refs import version_order
from bot.releases.caveats import shortened
from bot.releases.model import LastRelease, Promotion, Released
from bot.releases.surprises import surprises, surprises_of_targets
from bot.wheels.receipt import CellRecord, Receipt
from bot.work.context import Context
from bot.work.queue import Transaction


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    receipt, records = event.receipt, context.db.records(LastRelease)
    for cell in receipt.cells:
        release = LastRelease(
            **event.build.place,
            ref=cell.ref,
            python=cell.python,
            variant=_variant(Cell.of(cell)),
            run_id=receipt.run_id,
            at=receipt.promoted_at,
            files={file.name: file.sha256 for file in cell.files},
            tests={target.family: target.tests for target in cell.targets if target.tests},
            receipt_id=receipt.id,
        )
        same = {"ref": cell.ref, "python": cell.python, "variant": release.variant}
        known = records.find_in(tx.db, **event.build.place, **same)
        if not (event.old_news and known and known[0].at > release.at):
            records.put_in(tx, release)


async def last_releases(
    db: Database, build: Build, cells: Collection[Cell]
) -> dict[Cell, LastRelease]:
    found = await db.records(LastRelease).find(**build.place, ref=[cell.ref for cell in cells])
    by_key = {(row.python, row.ref, row.variant): row for row in found}

    def last_of(cell: Cell) -> LastRelease | None:
        older = None if cell.axes else by_key.get((cell.python, cell.ref, ""))
        return by_key.get((cell.python, cell.ref, _variant(cell)), older)

    return {cell: last for cell in cells if (last := last_of(cell))}


def _variant(cell: Cell) -> str:
    return " ".join([cell.platform, *map("=".join, cell.axes)])


def _tag_order(tag: str) -> tuple[object, ...]:
    """A sort key that puts `v2.0rc1` before `v2.0`, and that before `v2.0.1`."""
    prefix, *rest = re.split(r"(?=\d)", tag, maxsplit=1)
    try:
        return prefix, 1, Version("".join(rest))
    except ValueError:
        return prefix, 0, version_order(tag)


async def why_surprising(
    db: Database, build: Build, cells: Sequence[CellVerdict], today: Terms, *, whole: bool = True
) -> list[str]:
    """List the changes since each cell's last release that need a maintainer's approval.

    Pass `whole=False` if `cells` hold only some of their families, to skip the checks that need
    all.
    """
    found: dict[str, list[str]] = defaultdict(list)
    baselines = _Baselines(db, build)
    for cell in cells:
        if baseline := await baselines.of(cell.cell, is_tag=bool(build.observed and today.ref)):
            lacks = surprises_of_targets(cell, baseline[1], today) if whole else ()
            for sentence in dict.fromkeys((*lacks, *surprises(cell, *baseline, today))):
                found[sentence].append(cell.label)
    lines = [f"{sentence} This is in {words.some(where)}." for sentence, where in found.items()]
    return shortened(lines, "difference")


class _Baselines:
    """Finds the release that a build is compared with. It reads each receipt once."""

    def __init__(self, db: Database, build: Build) -> None:
        self._db, self._build = db, build
        self._promotions: dict[str, Promotion | None] = {}

    async def of(self, cell: Cell, *, is_tag: bool) -> tuple[Receipt, CellRecord] | None:
        """Find the cell's latest unyanked release. A new tag falls back to the previous tag's."""
        # Not by the workflow's name, which the policy may change. A receipt tells its file.
        where = {"repository": self._build.repository, "channel": self._build.channel}
        where |= {"python": cell.python} | ({} if is_tag else {"ref": cell.ref})
        rows = await self._db.records(LastRelease).find(**where, variant=(_variant(cell), ""))
        earlier = (row for row in rows if _tag_order(row.ref) <= _tag_order(cell.ref))
        for last in sorted(earlier, key=lambda row: (_tag_order(row.ref), row.at), reverse=True):
            if found := await self._standing(replace(cell, ref=last.ref), last):
                return found
        return None

    async def _standing(self, cell: Cell, last: LastRelease) -> tuple[Receipt, CellRecord] | None:
        if (found := await self._in(last.receipt_id, cell)) or self._promotions[last.receipt_id]:
            return found
        where = {"repository": self._build.repository, "channel": self._build.channel}
        rows = await self._db.promotions.columns(
            "id", **where, is_yanked=False, state="released", newest="released_at"
        )
        for row in rows:
            if found := await self._in(row.id, cell):
                return found
        return None

    async def _in(self, receipt_id: str, cell: Cell) -> tuple[Receipt, CellRecord] | None:
        if receipt_id not in self._promotions:
            find = self._db.promotions.first
            self._promotions[receipt_id] = await find(id=receipt_id, is_yanked=False)
        receipt = (promotion := self._promotions[receipt_id]) and promotion.receipt
        if not (receipt and receipt.workflow == self._build.file):
            return None
        return next(((receipt, old) for old in receipt.cells if Cell.of(old) == cell), None)


async def newer_releases(db: Database, build: Build, promotion: Promotion) -> tuple[str, ...]:
    """Return a warning for each newer build of the promotion's cells that is already released."""
    warnings = []
    for other in await db.promotions.find(
        repository=build.repository, channel=build.channel, state="released", since=build.created_at
    ):
        if set(other.cells) & set(promotion.cells):
            rival = await db.builds.get(other.build_id)
            if rival.workflow == build.workflow and rival.created_at > build.created_at:
                warnings.append(
                    f"This build is older than that of run {other.run_id}, which shipped first. "
                    f"pip takes the higher version; yank {promotion.id} if that is this one."
                )
    return tuple(warnings)
