"""Planning and carrying out the removal of old releases from a store.

A removal marks the receipts, updates the catalog and the pages, deletes the files, and last records
in the receipts that it has finished.

It is safe to repeat from any point. Once a receipt marks a file as removed, the file is deleted
whatever happens later.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, filterfalse

from bot.index import catalog, superseded
from bot.index.desired import Records, in_waves
from bot.index.fence import Fence
from bot.index.ledger import Publication, read_yanks
from bot.index.pages import Pages, invalidate
from bot.index.plan import released_sha256, unchanging
from bot.index.removals import RemovalMarks, removed_files
from bot.index.updating import update_pages, wheels_for_order
from bot.retention import rules, survey
from bot.retention.rules import NeededFiles, ReleaseSummary, is_removing
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, name_of
from bot.wheels.receipt import Removal
from bot.wheels.sdists import is_sdist
from bot.wheels.yanks import Holders, hidden_key, placed_files


@dataclass(frozen=True)
class RemovalPlan:
    destination: Destination
    marked: list[Publication]
    """The promotions, with their receipts as they will be once marked as removed."""
    deleted: set[str]
    """The store keys of the files to delete."""
    size: int
    has_work: bool
    """True if the plan deletes a file or changes a receipt."""


def plan_removal(
    destination: Destination,
    ids: Sequence[str],
    releases: Collection[ReleaseSummary],
    newest: Mapping[str, set[str]],
    begun: Removal,
    needed: NeededFiles,
) -> RemovalPlan:
    """Work out which files the removal of the releases `ids` deletes. Nothing is written."""
    store = open_store(destination.home)
    stored = survey.read_or_refuse(store, ids)
    old = [begun.receipt for begun in stored]
    files = [(k, file) for r in old for k, (_, file) in placed_files(r, destination).items()]
    known = catalog.holders_of(store, destination, [file.name for _, file in files])
    holders: dict[str, Holders] = {}
    for key, file in files:
        own = Holders(ours=not file.kept, removed=file.removed_at is not None)
        holders[key] = holders.get(key, known.get(key, own)) | own
    kept = [release for release in releases if release.id not in ids]
    at_stake = [key for key, held in holders.items() if not held.removed]
    resolver = survey.Resolver(destination, releases, at_stake)
    required = resolver.required(needed.cells.union(*(release.cells for release in kept)))
    fates = rules.select(
        old,
        destination,
        newest=newest,
        holders=holders,
        shared=_shared(destination, holders, kept, {release.id for release in releases}),
        required=required | {key for key in holders if needed.covers(name_of(key))},
        required_by=resolver.required_by,
    )
    hashes, keys = {(key, file.sha256) for key, file in files}, sorted(fates.deleted)
    fates.deleted -= {*compress(keys, in_parallel(partial(_is_foreign, store, hashes), keys))}
    marked = [
        replace(found, receipt=rules.with_removal(found.receipt, destination, fates, newest, begun))
        for found in stored
    ]
    deleted = fates.deleted - removed_files(filterfalse(is_removing, old), destination)
    sizes = {key: file.size for key, file in files if key in deleted}
    has_work = bool(deleted) or marked != stored
    return RemovalPlan(destination, marked, deleted, sum(sizes.values()), has_work)


def remove(plan: RemovalPlan, fence: Fence) -> list[Publication]:
    """Carry out a removal, and return the updated promotions. The caller has claimed `fence`."""
    store, receipts = open_store(plan.destination.home), [begun.receipt for begun in plan.marked]
    destination = catalog.as_recorded(store, plan.destination)
    fence.begin(
        marks=tuple(RemovalMarks.of(begun) for begun in plan.marked if begun.receipt.removal)
    )
    catalog.add(store, catalog.entries_of(filter(is_removing, receipts)))

    wheels, rivals = wheels_for_order(store, plan.deleted), superseded.forget(store, plan.deleted)
    if destination.pages and plan.deleted:
        records = Records(removed=plan.deleted, others=rivals, wheels=wheels)
        update_pages(Pages(store), destination, records)
        invalidate(destination, filter(None, map(destination.page_of, plan.deleted)))
    fence.release()
    yanked = read_yanks(store).marks()
    for wave in reversed(in_waves(plan.deleted, wheels)):
        # A generator that lists the store must never find a wheel without its sidecar.
        sidecars = [f"{key}.metadata" for key in wave if not is_sdist(key)]
        hidden = list(filter(store.stat, (hidden_key(key) for key in wave if key in yanked)))
        for keys in filter(None, (hidden, wave, sidecars)):
            store.delete(keys)

    def finish(begun: Publication) -> Publication:
        if (removal := begun.receipt.removal) and not removal.finished:
            receipt = begun.receipt.replace(removal=removal.replace(finished=True))
            RemovalMarks.of(begun := Publication(receipt, begun.finished)).write(store)
        return begun

    return list(map(finish, plan.marked))


def _shared(
    destination: Destination,
    holders: Mapping[str, Holders],
    kept: Iterable[ReleaseSummary],
    listed: set[str],
) -> set[str]:
    """Find the keys in `holders` that are also part of a kept release, or of a lost receipt.

    Files are compared by page and name, since another layout gives the same link another key.
    """

    def link(key: str) -> tuple[str | None, str]:
        return destination.page_of(key), name_of(key)

    names = set(map(name_of, holders))
    links = {link(key) for release in kept for key in release.files if name_of(key) in names}
    return {k for k, held in holders.items() if link(k) in links or set(held.receipts) - listed}


def _is_foreign(store: Store, hashes: Collection[tuple[str, str]], key: str) -> bool:
    """Whether the object at a key is something other than the file that wheelgate released."""
    if (info := store.stat(key)) is None:
        return False
    if store.records_hashes and not info.recorded:
        return True
    with unchanging(store, key):
        return (key, released_sha256(store, key, info)) not in hashes
