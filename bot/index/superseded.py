"""Marking older builds as superseded when their higher versions would make pip prefer them."""

from collections.abc import Collection
from contextlib import suppress

from packaging.utils import canonicalize_name
from packaging.version import Version

from bot.errors import Refused
from bot.index import catalog
from bot.index.desired import Records
from bot.index.ledger import RIVALS, read_rivals, read_yanks, run_of, update_record
from bot.index.pages import Pages
from bot.index.plan import Plan
from bot.index.records import read_publications
from bot.index.updating import update_pages
from bot.store.base import Store, in_parallel
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import pinned_version, project_of
from bot.wheels.receipt import Receipt
from bot.wheels.superseded import Rival, RivalLog, group_of, rivals_in, version_of

_LOWER_VERSIONS = 4
"""How many lower versions to search for a newer run's files, in case runs are promoted late."""


def supersede(pages: Pages, plan: Plan, receipt: Receipt) -> Receipt:
    """Mark as superseded the older builds that pip would prefer to a newly listed promotion.

    Returns the receipt, with each "pip will pick" warning about such a build replaced by a note
    that it was marked.
    """
    store, destination = pages.store, plan.destination
    # uv installs a marked file only if the user pins it, so what a build pins itself gets no mark.
    requires = (required for item in plan.items for required in item.wheel.requires)
    pinned = {canonicalize_name(need.name) for need in requires if pinned_version(need)} - {"torch"}
    own = rivals_in([receipt], destination)
    logged = {rival.group for rival in read_rivals(store).rivals}
    new = [r for r in own if r.group not in logged and project_of(name_of(r.key)) not in pinned]
    others = _out_of_order(store, destination, new)
    logged.update(rival.group for rival in others)
    if not (entries := others + [rival for rival in own if rival.group in logged]):
        return receipt
    with suppress(Refused):
        update_record(store, RIVALS, RivalLog, lambda log: log.plus(entries))
    keys = {rival.key for rival in entries}
    update_pages(pages, destination, Records(others=keys))
    rivals = read_rivals(store).competing_with(keys)
    notes = {
        f"pip will pick {name} ": f"Marked {name} as superseded, since pip would prefer it."
        for name in map(name_of, rivals.superseded(read_yanks(store)))
    }
    warnings = (notes.get(text.partition("instead of")[0], text) for text in receipt.warnings)
    return receipt.replace(warnings=tuple(dict.fromkeys(warnings)))


def forget(store: Store, removed: Collection[str]) -> set[str]:
    """Drop removed files from `superseded.json`. Returns their keys and their competitors' keys."""
    if rivals := read_rivals(store).competing_with(removed).keys:
        update_record(store, RIVALS, RivalLog, lambda log: log.minus(removed))
    return rivals


def _out_of_order(store: Store, destination: Destination, new: list[Rival]) -> list[Rival]:
    """Find released files that compete with a `new` file, where version and run order disagree.

    They disagree if, in one cell, an older run has a higher version or a newer run a lower one. All
    files of such a group of competing builds are returned.
    """

    def held(versions: list[Version], groups: set[str]) -> dict[str, list[str]]:
        """Map the key of each file of these versions and groups to its promotions' ids."""
        files = catalog.holders_in(store, destination, versions).items()
        found = ((key, holders) for key, holders in files if group_of(destination, key) in groups)
        return {key: holders.unexpired for key, holders in found if not holders.removed}

    def rivals(holders: dict[str, list[str]]) -> list[Rival]:
        read = read_publications(store, destination, set().union(*holders.values()))
        found = rivals_in((begun.receipt for begun in read if begun.finished), destination)
        return [rival for rival in found if rival.receipt_id in holders.get(rival.key, ())]

    def search(version: Version) -> list[Rival]:
        own = [rival for rival in new if rival.version == version]
        versions, run = catalog.local_variants(store, version), own[0].run_id
        at, groups = versions.index(version), {rival.group for rival in own}
        near = held(versions[max(at - _LOWER_VERSIONS, 0) : at] + versions[at + 1 :], groups)

        def disagrees(key: str, receipt_id: str) -> bool:
            other = run_of(receipt_id)  # So in the usual order no receipt is read.
            return other != run and (other < run) == (version_of(key) > version)

        odd = {key: [id_ for id_ in ids if disagrees(key, id_)] for key, ids in near.items()}
        cells = {(rival.group, rival.cell) for rival in own}
        broken = {rival.group for rival in rivals(odd) if (rival.group, rival.cell) in cells}
        return rivals(held(versions, broken)) if broken else []

    return [rival for found in in_parallel(search, {r.version for r in new}) for rival in found]
