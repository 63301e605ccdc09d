"""A release store, held against its receipts and its pages."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from bot import words
from bot.errors import Refused
from bot.index import catalog
from bot.index.copying import write_sidecar
from bot.index.decisions import read_decisions
from bot.index.diff import Change
from bot.index.generated_audit import generated_page_faults
from bot.index.ledger import DRAFTS, RECEIPTS, listed_ids, read_receipt, read_yanks, receipt_key
from bot.index.pages import Pages, links_of, refresh_cdn
from bot.index.plan import Item
from bot.index.repair import first_released, intact_item
from bot.index.retention.removed import removal_faults, removed_files
from bot.index.unmet import unmet_requirements
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination, name_of
from bot.wheels.pages import Link, with_links
from bot.wheels.receipt import Receipt, ReleasedFile
from bot.wheels.yanks import YankLog, placed_files

_REBUILD = "Run wheelgate audit --rebuild."


@dataclass(frozen=True)
class AuditFinding:
    code: str
    message: str
    repaired: bool = False
    files: tuple[str, ...] = ()
    """The keys of the stored files of an unfinished promotion."""


def audit(
    destination: Destination,
    *,
    rebuild: bool = False,
    deep: bool = False,
    external: Sequence[str] = (),
) -> list[AuditFinding]:
    """Find a store's faults. `rebuild` repairs sidecars and pages; `deep` hashes every file.

    `external` has the projects that users get from another index.
    """
    store = open_store(destination.home)
    destination = catalog.as_recorded(store, destination)
    finished = listed_ids(store, RECEIPTS)
    unfinished = listed_ids(store, DRAFTS) - finished
    keys = [receipt_key(each) for each in sorted(finished)]
    keys += [receipt_key(each, DRAFTS) for each in sorted(unfinished)]
    read = in_parallel(lambda key: _receipt(store, key), keys)
    findings = [each for each in read if isinstance(each, AuditFinding)]
    receipts = [each for each in read if isinstance(each, Receipt)]
    try:
        log = read_yanks(store)
    except Refused as error:
        effect = "Until then nothing is promoted or yanked, and no file or page is checked."
        return [*findings, AuditFinding("bad_yanks", f"{error} {effect}")]
    recorded: dict[tuple[str, str], tuple[str, ReleasedFile]] = {}
    for receipt in receipts:
        placed = placed_files(receipt, destination)
        if receipt.id not in unfinished:
            recorded |= {(key, place[1].sha256): place for key, place in placed.items()}
        elif placed and not log.standing(receipt.id):
            findings.append(_unfinished(store, receipt.id, placed))
    released = [each for each in receipts if each.id in finished]
    findings += _catalog(store, released, rebuild)
    findings += _decisions(destination)

    if not destination.pages:  # Deleting its files may be the only way to withdraw a release.
        yanked = (key for key, mark in log.marks().items() if mark is not None)
        deleted = {key for key in yanked if store.stat(key) is None}
        recorded = {entry: place for entry, place in recorded.items() if entry[0] not in deleted}
    gone = removed_files(receipts, destination)
    recorded = {entry: place for entry, place in recorded.items() if entry[0] not in gone}
    findings += [AuditFinding(*x) for x in removal_faults(destination, receipts, rebuild=rebuild)]
    checked = in_parallel(
        lambda entry: _file(store, entry[0], *recorded[entry], deep), sorted(recorded)
    )
    findings += [each for each in checked if isinstance(each, AuditFinding)]
    items = [each for each in checked if isinstance(each, Item)]
    findings += filter(None, in_parallel(lambda item: _sidecar(store, item, rebuild), items))
    unmet = unmet_requirements(destination, released, items, log, external)
    findings += [AuditFinding("unmet_requirement", message) for message in unmet]
    if not destination.pages:
        faults = generated_page_faults(destination, receipts, {item.key for item in items}, log)
        return findings + [AuditFinding(*fault) for fault in faults]
    times = first_released(receipts, destination)
    return findings + _pages(Pages(store), destination, items, times, log, rebuild)


def _pages(
    pages: Pages,
    destination: Destination,
    items: list[Item],
    times: dict[str, datetime],
    log: YankLog,
    rebuild: bool,
) -> list[AuditFinding]:
    marks = log.marks_by_folder(destination)
    folders: dict[str, list[Item]] = defaultdict(list)
    projects: dict[str, set[str]] = defaultdict(set)
    for item in items:
        folders[item.folder].append(item)
        projects[item.index].add(item.wheel.project)
    waves = [
        [folder for folder, listed in folders.items() if listed[0].wheel.project in wave]
        for wave in page_order(item.wheel for item in items)
    ]

    def check(folder: str) -> list[AuditFinding]:
        links = [item.link.dated(times[item.key]) for item in folders.get(folder, [])]
        return _page(pages, folder, links, marks.get(folder, {}), rebuild)

    waves.append(sorted(marks.keys() - folders.keys()))
    findings = [each for wave in waves for faults in in_parallel(check, wave) for each in faults]
    if rebuild:
        for index, names in projects.items():
            pages.list_projects(index, names)
        refresh_cdn(destination, {(item.index, item.wheel.project) for item in items})
    return findings


def repairable(code: str, fault: str, rebuild: bool) -> AuditFinding:
    return AuditFinding(code, f"{fault} {'It is repaired.' if rebuild else _REBUILD}", rebuild)


def page_findings(store: Store, changes: Iterable[Change], rebuild: bool) -> list[AuditFinding]:
    """A link of an earlier wheelgate has no upload time, which is no fault."""
    faults = (each for each in changes if each.code != "undated")
    return [repairable(x.code, f"{store.url}{x.folder} {x.fault}.", rebuild) for x in faults]


def _receipt(store: Store, key: str) -> Receipt | AuditFinding | None:
    try:
        return read_receipt(store, key)
    except Refused as error:
        return AuditFinding("bad_receipt", str(error))


def _unfinished(store: Store, receipt_id: str, keys: Collection[str]) -> AuditFinding:
    stored = zip(keys, in_parallel(store.stat, keys), strict=True)
    names = tuple(sorted(key for key, info in stored if info))
    which = f", and pip may offer them: {words.some(map(name_of, names), 10)}" if names else ""
    return AuditFinding(
        "unfinished",
        f"Promotion {receipt_id} is being published. {len(names)} of its "
        f"{words.count(len(keys), 'file')} {'is' if len(names) == 1 else 'are'} in "
        f"{store.url}{which}. A running server finishes or yanks it.",
        files=names,
    )


def _catalog(store: Store, receipts: list[Receipt], rebuild: bool) -> list[AuditFinding]:
    """A store without a catalog has no fault: it gets one at the next write."""
    if not catalog.read_head(store).complete:
        return []
    entries = catalog.entries_of(receipts)
    keys = catalog.lacking(store, entries)
    if rebuild:
        catalog.add(store, {key: entries[key] for key in keys})
    fault = "is unreadable, or lacks a receipt."
    return [repairable("bad_catalog", f"{store.url}{key} {fault}", rebuild) for key in keys]


def _decisions(destination: Destination) -> Iterator[AuditFinding]:
    try:
        read_decisions(destination)
    except Refused as error:
        yield AuditFinding("bad_decisions", f"{error} Until then nothing is promoted.")


def _file(
    store: Store, key: str, index: str, file: ReleasedFile, deep: bool
) -> Item | AuditFinding:
    advice = "Restore it from a backup, or yank its promotion."
    info = store.stat(key)
    if info is None:
        return AuditFinding(
            "missing_file", f"{store.url}{key} is in a receipt, but is gone. {advice}"
        )
    return intact_item(store, index, key, file, info, deep=deep) or AuditFinding(
        "changed_file", f"{store.url}{key} is not the file in its receipt. {advice}"
    )


def _sidecar(store: Store, item: Item, rebuild: bool) -> AuditFinding | None:
    if not item.wheel.has_sidecar:
        return None
    blob = store.read(f"{item.key}.metadata")
    if blob and hashlib.sha256(blob.data).hexdigest() == item.wheel.metadata_sha256:
        return None
    if rebuild:
        write_sidecar(store, item)
    fault = "is not the wheel's METADATA" if blob else "is missing"
    return repairable("bad_sidecar", f"{store.url}{item.key}.metadata {fault}.", rebuild)


def _page(
    pages: Pages, folder: str, links: list[Link], decided: dict[str, str | None], rebuild: bool
) -> list[AuditFinding]:
    def corrected(page: list[Link]) -> list[Link]:
        page = with_links(page, links)
        return [x.with_yank(decided[x.name]) if x.name in decided else x for x in page]

    def faults(page: list[Link]) -> Iterator[tuple[str, str]]:
        before = {link.name: link for link in page}
        for link in corrected(page):
            if link.name not in before:
                yield "missing_link", f"has no link to {link.name}"
            elif link.yanked != before[link.name].yanked:
                yield "wrong_yank", f"disagrees with the record of yanks about {link.name}"
            elif link.name in ours and link.undated != before[link.name].undated:
                yield "wrong_link", f"has a wrong link to {link.name}"

    ours, url = {link.name for link in links}, pages.store.url + folder
    copies = [links_of(pages.store.read(key)) for key in pages.store.page_keys(folder)]
    found = dict.fromkeys(fault for page in copies for fault in faults(page))
    # A link of an earlier wheelgate has no upload time. That is no fault, but a rebuild adds it.
    undated = any(x.name in ours and not x.upload_time for page in copies for x in page)
    if rebuild and (found or undated):
        pages.edit(folder, corrected)
    return [repairable(code, f"{url} {fault}.", rebuild) for code, fault in found] + [
        AuditFinding("dead_link", f"{url} links to {link.name}, which is gone. Restore the file.")
        for link in copies[0]
        if link.name not in ours and pages.is_dangling(folder, link)
    ]
