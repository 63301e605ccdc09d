"""The writes of a removal: the receipts' marks, the catalog, pages, files, and last the receipts.

It is safe to repeat from any point. A file that a receipt marks goes, whatever happens later.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from bot.errors import Unavailable
from bot.index import catalog, superseded
from bot.index.desired import Records, in_waves
from bot.index.following import follow, wheels_for_order
from bot.index.ledger import Publication, read_yanks
from bot.index.pages import Pages, invalidate
from bot.index.plan import released_sha256
from bot.index.retention.marks import Marks
from bot.index.retention.removed import removed_files
from bot.retention import rules, survey
from bot.retention.rules import Claims, ReleaseSummary, is_removing
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.receipt import Receipt, Removal
from bot.wheels.sdists import is_sdist
from bot.wheels.yanks import Holders, hidden_key, placed_files


@dataclass(frozen=True)
class RemovalPlan:
    destination: Destination
    stored: list[Publication]
    marked: list[Receipt]
    """The same, as they will be."""
    deleted: dict[str, str]
    """By key, each file's index."""
    size: int


def plan_removal(
    destination: Destination,
    ids: Sequence[str],
    releases: Collection[ReleaseSummary],
    newest: Mapping[str, set[str]],
    begun: Removal,
    claims: Claims,
) -> RemovalPlan:
    """Decide on some of a store's releases, and write nothing."""
    store = open_store(destination.home)
    stored = survey.read_all(destination, ids)
    old = [each.receipt for each in stored]
    placed = [pair for each in old for pair in placed_files(each, destination).items()]
    sizes = {key: file.size for key, (_, file) in placed}
    hashes = {(key, file.sha256) for key, (_, file) in placed}
    holders = catalog.holders_of(store, destination, [name_of(key) for key in sizes])
    for key, (_, file) in placed:
        own = Holders(ours=not file.kept, removed=file.removed_at is not None)
        holders[key] = holders.get(key, own) | own
    kept = [each for each in releases if each.id not in ids and not each.is_gone]
    resolver = survey.Resolver(destination, releases, [x for x in sizes if not holders[x].removed])
    cells = claims.cells.union(*(each.cells for each in kept))
    select = partial(
        rules.select,
        old,
        destination,
        newest=newest,
        claims=claims,
        required=resolver.required(cells),
        remnants={each.id: each.removal.spared for each in releases if each.removal},
        required_by=resolver.required_by,
    )
    chosen = select(holders=holders)
    # A catalog can be repaired and a deletion cannot, so check these versions' receipts too.
    versions = rules.versions_of(key for key in chosen.deleted if not holders[key].removed)
    others = [each.id for each in kept if not versions.isdisjoint(each.versions)]
    for other in survey.read_all(destination, others):
        # Under another layout a name has another key, but the same link on its page.
        held = {(at, file.name) for at, file in placed_files(other.receipt, destination).values()}
        for key in (key for key, at in chosen.deleted.items() if (at, name_of(key)) in held):
            holders[key] |= Holders(receipts=(other.receipt.id,))
    chosen = select(holders=holders) if others else chosen
    keys = sorted(chosen.deleted)
    foreign = in_parallel(lambda key: _is_foreign(store, key, hashes), keys)
    for key in (key for key, is_foreign in zip(keys, foreign, strict=True) if is_foreign):
        del chosen.deleted[key]
    marked = [rules.with_removal(each, destination, chosen, newest, begun) for each in old]
    earlier = removed_files((each for each in old if not is_removing(each)), destination)
    deleted = {key: index for key, index in chosen.deleted.items() if key not in earlier}
    return RemovalPlan(destination, stored, marked, deleted, sum(sizes[key] for key in deleted))


def remove(
    plan: RemovalPlan,
    before_deleting: Callable[[], None] = lambda: None,
) -> list[Publication]:
    """Carry out a plan, and return its promotions as they now are."""
    store = open_store(plan.destination.home)
    destination = catalog.as_recorded(store, plan.destination)
    now = [Publication(r, old.finished) for r, old in zip(plan.marked, plan.stored, strict=True)]
    for old, new in zip(plan.stored, now, strict=True):
        if new != old:
            Marks.of(new).write(store)
    catalog.add(store, catalog.entries_of(filter(is_removing, plan.marked)))

    wheels = wheels_for_order(store, plan.deleted)
    pages, folders = Pages(store), {folder_of(at, k) for k, at in plan.deleted.items()}
    rivals = superseded.forget(pages, plan.deleted)
    if destination.pages and folders:
        follow(pages, destination, Records(removed=plan.deleted, others=rivals, wheels=wheels))
        invalidate(destination, folders)
    before_deleting()
    yanked = read_yanks(store).marks()
    for wave in reversed(in_waves(plan.deleted, wheels)):
        # A generator that lists the store must never find a wheel without its sidecar.
        sidecars = [f"{key}.metadata" for key in wave if not is_sdist(key)]
        hidden = list(filter(store.stat, (hidden_key(key) for key in wave if key in yanked)))
        for keys in filter(None, (hidden, wave, sidecars)):
            store.delete(keys)

    def finish(each: Publication) -> Publication:
        if (removal := each.receipt.removal) and not removal.finished:
            receipt = each.receipt.replace(removal=removal.replace(finished=True))
            Marks.of(each := Publication(receipt, each.finished)).write(store)
        return each

    return list(map(finish, now))


def _is_foreign(store: Store, key: str, hashes: Collection[tuple[str, str]]) -> bool:
    """Whether something that wheelgate did not copy there lies under a key."""
    if (info := store.stat(key)) is None:
        return False
    if store.records_hashes and not info.recorded:
        return True
    try:
        return (key, released_sha256(store, key, info)) not in hashes
    except SourceChanged:
        raise Unavailable(f"{store.url}{key} is changing. Try again.") from None
