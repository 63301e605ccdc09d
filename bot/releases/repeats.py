"""Noticing that a promotion repeats an earlier one, as it may after a lost database."""

from collections.abc import Sequence

from bot.builds.model import Build
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.index.ledger import list_promotions, readable_publication
from bot.index.records import read_publications
from bot.policy.cell import Cell
from bot.releases.model import OWN_ACTOR, Promotion
from bot.releases.receipts import has_files, is_released
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.work.context import Context


async def repeats_a_release(context: Context, build: Build, cells: Sequence[CellVerdict]) -> bool:
    """Whether other promotions of the build have released these cells' files."""
    earlier = await context.db.promotions.find(build_id=build.id, state="released")
    return is_released(cells, [promotion.receipt for promotion in earlier if promotion.receipt])


def id_before_rename(promotion: Promotion, today: Terms) -> str | None:
    """Return the id under which an onward channel, before its rename, took the same release."""
    start, where = f"{promotion.source_id}-", today.channel.destination
    store, names = open_store(where.home), today.policy.channels
    ids = [id_ for id_ in list_promotions(store, start) if id_.removeprefix(start) not in names]
    found = (begun.receipt for begun in read_publications(store, where, ids))
    return next((x.id for x in found if x.id == f"{start}{x.channel}"), None)


async def repeats_a_yank(
    context: Context, build: Build, cells: Sequence[CellVerdict], where: Destination
) -> str | None:
    """Return why approval is needed if the same build of any of these cells was yanked before."""
    place = {"repository": build.repository, "store": where.store}
    for other in await context.db.promotions.find(**place, is_yanked=True):
        shared = [cell for cell in cells if cell.cell in other.cells]
        if not (shared and await _same_build(context, build, other, shared)):
            continue
        # wheelgate's own yank is of files that did not get through. A rebuild may.
        if other.yanked and other.yanked.actor == OWN_ACTOR and other.run_id == build.run_id:
            draft = await context.blocking(readable_publication, open_store(where.home), other.id)
            if draft and not any(has_files(draft.receipt, cell) for cell in shared):
                continue
        return f"It repeats the build of {other.id}, which is yanked."
    return None


async def _same_build(
    context: Context, build: Build, other: Promotion, cells: Sequence[CellVerdict]
) -> bool:
    if other.build_id == build.id:
        return True
    if other.receipt is None or build.request.trigger not in ("ref", "schedule"):
        return False
    # A commit is built once, but a build's id depends on its channel's name, and may be lacking.
    if other.receipt.build_id and other.receipt.channel == build.channel:
        return False
    ours = {cell.cell for cell in cells}
    commits = {cell.commit for cell in other.receipt.cells if Cell.of(cell) in ours}
    commits.add((await context.db.builds.get(other.build_id)).request.source_sha)
    return build.request.source_sha in commits - {None}
