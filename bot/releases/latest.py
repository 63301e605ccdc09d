"""The latest release of each cell, which later builds are compared with."""

from collections.abc import Collection

from bot.builds.model import Build
from bot.db.database import Database
from bot.policy.cell import Cell
from bot.releases.model import LastRelease, Released
from bot.work.context import Context
from bot.work.queue import Transaction


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    receipt = event.receipt
    for cell in receipt.cells:
        release = LastRelease(
            **event.build.place,
            ref=cell.ref,
            python=cell.python,
            run_id=receipt.run_id,
            at=receipt.promoted_at,
            files={file.name: file.sha256 for file in cell.files},
            tests={target.family: target.tests for target in cell.targets if target.tests},
        )
        context.db.records(LastRelease).put_in(tx, release)


async def last_releases(
    db: Database, build: Build, cells: Collection[Cell]
) -> dict[Cell, LastRelease]:
    found = await db.records(LastRelease).find(**build.place, ref=[cell.ref for cell in cells])
    by_key = {(each.python, each.ref): each for each in found}
    return {cell: last for cell in cells if (last := by_key.get((cell.python, cell.ref)))}
