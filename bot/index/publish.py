"""The writes of a promotion: the receipt's draft, files, sidecars, pages, and last the receipt."""

from collections import defaultdict
from contextlib import suppress

from bot.errors import Refused, Unavailable
from bot.index import catalog
from bot.index.ledger import DRAFTS, encode, read_receipt, read_yanks, receipt_key
from bot.index.pages import AfterWrite, Pages, refresh_cdn, tries
from bot.index.plan import Item, Plan, released_sha256
from bot.index.problems import conflict, staged_changed
from bot.store.base import WORKERS, SourceChanged, Store, TargetChanged, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.pages import Link, with_links
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog


class Yanked(Exception):
    """The promotion was yanked while it was being published. Its links may lack their marks."""


def publish(
    plan: Plan,
    receipt: Receipt,
    *,
    after_write: AfterWrite = lambda key: None,
    workers: int = WORKERS,
) -> Receipt:
    """Carry out a plan and return the stored receipt. It is safe to repeat from any point.

    `after_write` is called with the key of each object that has been written.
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
    store.put(draft := receipt_key(receipt.id, DRAFTS), encode(receipt))
    after_write(draft)
    catalog.enter(store, receipt, after_write, workers)

    largest_first = sorted(plan.items, key=lambda item: -item.info.size)
    in_parallel(lambda item: _copy(store, item, after_write), largest_first, workers)
    store.abort_uploads({item.key for item in plan.items})
    in_parallel(lambda item: write_sidecar(store, item, after_write), plan.items, workers)
    _write_pages(plan, receipt, Pages(store, after_write), workers)
    try:
        refresh_cdn(plan.destination, {(item.index, item.wheel.project) for item in plan.items})
    except Unavailable as error:
        # The build is public by now, so it must get its receipt.
        warning = f"{error} Pages may be stale until wheelgate audit --rebuild succeeds."
        receipt = receipt.replace(warnings=(*receipt.warnings, warning))

    for _ in tries(store.url + key):
        with suppress(TargetChanged):
            store.swap(key, encode(receipt), None)
            after_write(key)
            break
        if existing := read_receipt(store, key):
            return existing
    return receipt


def write_sidecar(store: Store, item: Item, after_write: AfterWrite = lambda key: None) -> None:
    # It follows from a file that never changes, so all writers agree and none needs a guard.
    if item.wheel.has_sidecar:
        store.put(f"{item.key}.metadata", item.wheel.metadata)
        after_write(f"{item.key}.metadata")


def _copy(store: Store, item: Item, after_write: AfterWrite) -> None:
    if item.source is None:
        return
    name = item.wheel.name
    for _ in tries(store.url + item.key):
        try:
            store.copy(item.source, name, item.info, item.key, item.sha256)
        except SourceChanged:
            raise Refused(staged_changed(name).message) from None
        except TargetChanged:
            # Another promotion, or this copy's own first try whose answer was lost.
            if (info := store.stat(item.key)) is None:
                continue
            if released_sha256(store, item.key, info) != item.sha256:
                raise Refused(conflict(name, "The release store").message) from None
        after_write(item.key)
        return


def _write_pages(plan: Plan, receipt: Receipt, pages: Pages, workers: int) -> None:
    def unless_yanked() -> YankLog:
        # A yank writes the log and then reads the pages, so one of us sees the other's write.
        if (log := read_yanks(pages.store)).standing(receipt.id):
            raise Yanked(receipt.id)
        return log

    marks = unless_yanked().marks()
    links: dict[str, list[Link]] = defaultdict(list)
    projects: dict[str, set[str]] = defaultdict(set)
    for item in plan.items:
        links[item.folder].append(
            item.link.dated(receipt.promoted_at).with_yank(marks.get(item.key))
        )
        projects[item.index].add(item.wheel.project)

    def write(folder: str) -> None:
        pages.edit_from(plan.pages[folder], folder, lambda page: with_links(page, links[folder]))

    for wave in page_order(item.wheel for item in plan.items):
        folders = [f"{index}{name}/" for name in wave for index in projects]
        in_parallel(write, [folder for folder in folders if folder in links], workers)
        unless_yanked()
    in_parallel(lambda index: pages.list_projects(index, projects[index]), projects, workers)
