"""Publishing a promotion: its draft receipt, files, sidecars, pages, and last its receipt.

With `pages = false` another tool lists each file as soon as it is stored, so the files are copied
in dependency order.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bot.errors import Refused, Unavailable
from bot.index import catalog, hiding
from bot.index.copying import Ahead, Copier
from bot.index.desired import Records
from bot.index.generated import why_not_installable
from bot.index.ledger import DRAFTS, encode, read_receipt, read_yanks, receipt_key
from bot.index.pages import Pages, invalidate, tries
from bot.index.plan import Plan, with_sha256
from bot.index.superseded import supersede
from bot.index.updating import update_pages
from bot.store.base import Store, TargetChanged, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt, ReleasedFile
from bot.wheels.sdists import is_sdist
from bot.wheels.yanks import YankLog, placed_files


class Yanked(Exception):
    """The promotion was yanked while being published. The caller must finish the yank."""


class NotInstallable(Exception):
    """The files are stored, but `release_url` does not list them all yet. `args` says why."""


def publish(
    plan: Plan,
    receipt: Receipt,
    *,
    ahead: Ahead | None = None,
    begin: Callable[[Receipt], None] | None = None,
) -> Receipt:
    """Carry out a promotion's plan and return the stored receipt.

    It is safe to repeat. `begin`, if given, is called to store the draft receipt, in place of a
    plain write.
    """
    store, key = open_store(plan.destination.home), receipt_key(receipt.id)
    if existing := read_receipt(store, key):
        return existing
    if reasons := [*(problem.message for problem in plan.problems), *plan.waiting]:
        raise Refused(reasons[0])
    cells = zip(receipt.cells, plan.files, strict=True)
    receipt = receipt.replace(
        cells=tuple(cell.with_files(files) for cell, files in cells),
        warnings=tuple(dict.fromkeys(receipt.warnings + plan.warnings)),
    )
    resumed = store.stat(draft := receipt_key(receipt.id, DRAFTS)) is not None
    if begin:
        begin(receipt)
    else:
        store.put(draft, encode(receipt))
    catalog.enter(store, plan.destination, receipt)

    copier = Copier(store, ahead or {})
    if not plan.destination.pages:
        # A yank may have hidden a shared file since the checks. None can now, as it has a holder.
        shared = [item.key for item in plan.items if item.source is None]
        hiding.place_files(store, plan.destination, shared)
        for wave in page_order(item.wheel for item in plan.items):
            _raise_if_yanked(receipt, read_yanks(store))
            copier.copy_for_generator(item for item in plan.items if item.wheel.project in wave)
        _raise_if_yanked(receipt, read_yanks(store))
        copier.abort_leftovers(plan.items, resumed=resumed)
        return confirm(plan.destination, receipt)
    copier.copy(plan.items)
    copier.abort_leftovers(plan.items, resumed=resumed)
    pages = Pages(store, store.pages_at_once)
    links = {item.key: item.link.dated(receipt.promoted_at) for item in plan.items}
    records = Records(links, wheels=[item.wheel for item in plan.items])
    update_pages(pages, plan.destination, records, partial(_raise_if_yanked, receipt), plan.pages)
    receipt = supersede(pages, plan, receipt)
    try:
        invalidate(plan.destination, {item.folder for item in plan.items})
    except Unavailable as error:
        # The build is public by now, so it must get its receipt.
        warning = f"{error} Pages may be stale until wheelgate audit --rebuild succeeds."
        receipt = receipt.replace(warnings=(*receipt.warnings, warning))
    return _write_receipt(store, receipt)


def has_landed(destination: Destination, draft: Receipt) -> bool:
    """Whether the store has every file of a draft receipt, and each wheel's `.metadata` sidecar."""
    store, files = open_store(destination.home), placed_files(draft, destination)

    def is_there(key: str, file: ReleasedFile) -> bool:
        has_sidecar = is_sdist(key) or store.stat(f"{key}.metadata")
        return bool(has_sidecar and with_sha256(store, key, file.sha256))

    return all(in_parallel(lambda key: is_there(key, files[key][1]), files))


def confirm(destination: Destination, draft: Receipt) -> Receipt:
    """Write the receipt once `release_url` offers the files, or raise NotInstallable."""
    if reasons := why_not_installable(draft, destination):
        raise NotInstallable(*reasons)
    store = open_store(destination.home)
    _raise_if_yanked(draft, read_yanks(store))
    return _write_receipt(store, draft)


def _write_receipt(store: Store, receipt: Receipt) -> Receipt:
    """Store a receipt and return it. If another replica stored one first, return that one."""
    key = receipt_key(receipt.id)
    for _ in tries(store.url + key):
        with suppress(TargetChanged):
            store.swap(key, encode(receipt), None)
            break
        if existing := read_receipt(store, key):
            return existing
    return receipt


def _raise_if_yanked(receipt: Receipt, log: YankLog) -> None:
    if log.standing(receipt.id):
        raise Yanked(receipt.id)
