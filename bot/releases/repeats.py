"""Noticing that a promotion repeats an earlier one, as it may after a lost database."""

from collections.abc import Sequence

from bot.builds.model import Build
from bot.gate.verdict import CellVerdict
from bot.index.ledger import readable_publication
from bot.policy.cell import Cell
from bot.releases.model import OWN_ACTOR, Promotion
from bot.releases.receipts import has_files, is_released
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.work.context import Context


async def repeats_a_release(context: Context, build: Build, cells: Sequence[CellVerdict]) -> bool:
    """Whether other promotions of the build have released these cells' files."""
    earlier = await context.db.promotions.find(build_id=build.id, state="released")
    return is_released(cells, [each.receipt for each in earlier if each.receipt])


async def repeats_a_yank(
    context: Context, build: Build, cells: Sequence[CellVerdict], where: Destination
) -> str | None:
    """Why a maintainer must decide, if this build of one of these cells was yanked."""
    place = {"repository": build.repository, "channel": build.channel}
    for other in await context.db.promotions.find(**place, is_yanked=True):
        shared = [each for each in cells if each.cell in other.cells]
        if not (shared and _same_build(build, other, shared)):
            continue
        # wheelgate's own yank is of files that did not get through. A rebuild may.
        if other.yanked and other.yanked.actor == OWN_ACTOR and other.run_id == build.run_id:
            draft = await context.blocking(readable_publication, open_store(where.home), other.id)
            if draft and not any(has_files(draft.receipt, each) for each in shared):
                continue
        return f"It repeats the build of {other.id}, which is yanked."
    return None


def _same_build(build: Build, other: Promotion, cells: Sequence[CellVerdict]) -> bool:
    if other.build_id == build.id:
        return True
    if other.receipt is None or other.receipt.build_id or build.request.trigger != "ref":
        return False
    # A receipt of the first release has no build id. A ref's commit is built only once.
    commits = {(Cell.of(cell), cell.commit) for cell in other.receipt.cells}
    return any((each.cell, build.request.source_sha) in commits for each in cells)
