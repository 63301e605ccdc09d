"""Earlier releases, and what they say about a later build."""

from collections.abc import Collection, Sequence

from bot import words
from bot.builds.model import Build
from bot.db.database import Database
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.cell import Cell
from bot.releases.model import LastRelease, Promotion, Released
from bot.wheels.receipt import CellRecord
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
        )
        same = {"ref": cell.ref, "python": cell.python, "variant": release.variant}
        known = records.find_in(tx.db, **event.build.place, **same)
        if not (event.old_news and known and known[0].at > release.at):
            records.put_in(tx, release)


async def last_releases(
    db: Database, build: Build, cells: Collection[Cell]
) -> dict[Cell, LastRelease]:
    found = await db.records(LastRelease).find(**build.place, ref=[cell.ref for cell in cells])
    by_key = {(each.python, each.ref, each.variant): each for each in found}

    def last_of(cell: Cell) -> LastRelease | None:
        older = None if cell.axes else by_key.get((cell.python, cell.ref, ""))
        return by_key.get((cell.python, cell.ref, _variant(cell)), older)

    return {cell: last for cell in cells if (last := last_of(cell))}


def _variant(cell: Cell) -> str:
    return " ".join([cell.platform, *map("=".join, cell.axes)])


async def strands_users(
    db: Database, build: Build, cells: Sequence[CellVerdict], today: Terms
) -> str | None:
    """Why a maintainer must decide, if a cell lacks a family of its last release."""
    if today.channel.destination.per_family:
        return None
    for each in cells:
        lacking = set(today.expect(each.cell).families) - {t.family for t in each.targets}
        last = await _standing_release(db, build, each.cell) if lacking else None
        if stranded := [t.family for t in (last.targets if last else ()) if t.family in lacking]:
            return (
                f"The build of {each.label} lacks {words.some(stranded)}, which its last release "
                "has. pip would give those users this build, with no code for their GPU."
            )
    return None


async def lost_tests(db: Database, build: Build, cells: Sequence[CellVerdict]) -> str | None:
    """Why a maintainer must decide, if a target ran under half the tests of its last release."""
    releases = await last_releases(db, build, [each.cell for each in cells])
    for each in cells:
        before = releases[each.cell].tests if each.cell in releases else {}
        for target in each.targets:
            if target.outcome == "passed" and 2 * (target.tests or 0) < before.get(
                target.family, 0
            ):
                return (
                    f"{target.family} ran {words.count(target.tests or 0, 'test')} in "
                    f"{each.label}, against {before[target.family]:,} at its last release."
                )
    return None


async def _standing_release(db: Database, build: Build, cell: Cell) -> CellRecord | None:
    """A cell's latest release that is not yanked."""
    if not await last_releases(db, build, [cell]):
        return None
    where = {"repository": build.repository, "channel": build.channel, "is_yanked": False}
    for row in await db.promotions.columns("id", **where, state="released", newest="released_at"):
        promotion = await db.promotions.get(row.id)
        if (
            promotion.receipt
            and promotion.receipt.workflow == build.file
            and cell in promotion.cells
        ):
            return next(each for each in promotion.receipt.cells if Cell.of(each) == cell)
    return None


async def newer_releases(db: Database, build: Build, promotion: Promotion) -> tuple[str, ...]:
    """A warning for each later build of the same cell that is released already."""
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
