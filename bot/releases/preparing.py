"""Checking and copying a build's files while its tests run, and aborting unneeded copies.

Each copy is a multipart upload that only a promotion completes, so it is unreadable until then.
"""

from collections.abc import Sequence

from bot.builds import policies
from bot.builds.model import Build
from bot.db.notes import Kind
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.index.staged import Placed, check_ahead, copy_ahead, placed, unchecked
from bot.model import Model
from bot.releases.model import OPEN
from bot.releases.origin import Origin
from bot.releases.trust import never_promoted
from bot.store.base import Store, Upload, in_parallel
from bot.store.urls import open_store
from bot.wheels.manifest import Manifest
from bot.work.context import Context
from bot.work.keys import StagedKey
from bot.work.queue import Messages, Wake

LOOK_SECONDS = 300
"""How often to check whether a build's open uploads must be aborted, if no event prompts it."""


class Copies(Model):
    """The state of one build's early uploads to the release store, made while its tests run."""

    uploads: dict[str, Upload] = {}
    """The open multipart uploads, by object key."""
    copying: dict[str, int] = {}
    """The sizes, by object key, of files that may have an upload whose id was not recorded."""
    tried: frozenset[str] = frozenset()
    """The locations of the manifests whose files were copied, or were skipped as untrusted."""
    cleaned: frozenset[str] = frozenset()
    """The locations of the manifests whose cells have ended, and whose uploads were aborted."""


COPIES = Kind("copies", Copies, keep_days=30)


def wakes(context: Context, build: Build, terms: Terms) -> list[Wake]:
    """Return a work-queue request to check and copy a build's staged files, if it may need that."""
    if not _may_be_promoted(context, build, terms):
        return []
    has_work = _can_copy(terms) or unchecked(_manifests(_being_tested(build)))
    return [Wake(StagedKey(build.repository, build.id))] if has_work else []


async def uploads_of(context: Context, build: Build) -> dict[str, Upload]:
    return (await context.db.notes.get(COPIES, build.id) or Copies()).uploads


async def prepare_files(context: Context, key: StagedKey, _: Messages) -> float | None:
    """Check a build's staged files, abort unneeded uploads, and start uploading one more cell.

    This may move gigabytes, so it has its own work-queue key, which no promotion waits for.
    """
    build = await context.db.builds.first(id=key.build_id)
    if build is None:
        return None
    terms = await policies.frozen_terms(context.db, build)
    if not _may_be_promoted(context, build, terms):
        return None
    testing, where = _being_tested(build), terms.channel.destination
    await context.blocking(check_ahead, _manifests(testing))
    in_shadow = context.in_shadow(build.repository)
    if not _can_copy(terms) or (in_shadow and not await uploads_of(context, build)):
        return None
    store = await context.blocking(open_store, where.home)
    testing = [] if in_shadow else testing
    copies = await _abort_unwanted(context, build, terms, store, testing)
    cell = next((c for c in testing if not _locations(c.manifests) <= copies.tried), None)
    if cell is None:
        return LOOK_SECONDS if copies.uploads else None
    if await _is_trusted(context, build, terms, cell):
        new = placed((m for m in cell.manifests if m.location not in copies.tried), where)
        new = {key: file for key, file in new.items() if key not in copies.uploads}
        await context.db.notes.put(COPIES, build.id, "", copies.replace(copying=_sizes(new)))
        made = await context.blocking(copy_ahead, store, new)
        uploads = copies.uploads | {key: upload for key, upload in made.items() if upload}
        failed = {key: new[key] for key in made if key not in uploads}
        copies = copies.replace(uploads=uploads, copying=_sizes(failed))
    copies = copies.replace(tried=copies.tried | _locations(cell.manifests))
    await context.db.notes.put(COPIES, build.id, "", copies)
    return 0


async def _abort_unwanted(
    context: Context, build: Build, terms: Terms, store: Store, testing: Sequence[CellVerdict]
) -> Copies:
    """Abort a build's open uploads, except for cells that are under test or awaiting release."""
    before = await context.db.notes.get(COPIES, build.id) or Copies()
    promotions = await context.db.promotions.find(build_id=build.id)
    cells, where = build.verdict.cells if build.verdict else (), terms.channel.destination
    waiting = {cell for p in promotions if p.state in OPEN for cell in p.cells}
    released = {cell for p in promotions if p.state == "released" for cell in p.cells}
    live = _manifests([*testing, *(cell for cell in cells if cell.cell in waiting)])
    ended = [manifest for manifest in _manifests(cells) if manifest not in live]
    wanted = {(key, file.sha256) for m in live for key, (_, file) in placed([m], where).items()}
    kept = {key: upload for key, upload in before.uploads.items() if (key, upload.sha256) in wanted}
    completed = placed(_manifests([cell for cell in cells if cell.cell in released]), where)
    dropped = [key for key in before.uploads if key not in kept and key not in completed]
    # A listing finds what this record lacks after a crash, or in a database that was restored.
    unknown = placed((m for m in ended if m.location not in before.cleaned), where)
    sizes = {key: size for key, size in _sizes(unknown).items() if key not in kept} | before.copying

    def abort() -> None:
        in_parallel(lambda key: store.abort(key, before.uploads[key].id), dropped)
        if sizes:
            store.abort_uploads(sizes, interrupted=before.copying)

    await context.blocking(abort)
    after = Copies(uploads=kept, tried=before.tried & _locations(live), cleaned=_locations(ended))
    if after != before:
        await context.db.notes.put(COPIES, build.id, "", after)
    return after


async def _is_trusted(context: Context, build: Build, frozen: Terms, cell: CellVerdict) -> bool:
    """Whether the cell, if it passes, will ship to the same store without needing approval."""
    assert build.run
    current = await policies.required(context, build.repository, afresh=False)
    today = build.terms(current.policy, context.today())
    if today is None or today.channel.release != frozen.channel.release:
        return False
    origin = Origin(context, build, build.run, current)
    return await origin.why_untrusted([cell], (frozen, today)) is None


def _may_be_promoted(context: Context, build: Build, terms: Terms) -> bool:
    if build.run is None or never_promoted(build, build.run, terms):
        return False
    allows = context.config.repositories[build.repository].allows
    return all(allows(store) for store in (terms.channel.staging, terms.channel.release) if store)


def _being_tested(build: Build) -> list[CellVerdict]:
    """Return the cells that may yet ship: not blocked, and not ready either.

    The list is empty for a cancelled run, and for one whose whole-run verdict is final.
    """
    verdict = build.verdict
    if verdict is None or build.cancellation or build.is_stand_in:
        return []
    if verdict.scope == "run" and verdict.state != "pending":
        return []
    return [c for c in verdict.cells if c.state != "blocked" and c.cell not in verdict.shipping]


def _can_copy(terms: Terms) -> bool:
    stores = terms.channel.staging, terms.channel.release
    return all(store and store.startswith("s3://") for store in stores)


def _manifests(cells: Sequence[CellVerdict]) -> list[Manifest]:
    return [manifest for cell in cells for manifest in cell.manifests]


def _locations(manifests: Sequence[Manifest]) -> frozenset[str]:
    return frozenset(manifest.location for manifest in manifests)


def _sizes(files: Placed) -> dict[str, int]:
    return {key: file.size for key, (_, file) in files.items()}
