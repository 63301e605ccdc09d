"""A release store, held against its receipts and its pages."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bot.errors import BadInput, Refused
from bot.index.ledger import read_receipt, read_yanks, receipt_keys, unfinished_keys
from bot.index.pages import Pages, links_of, refresh_cdn
from bot.index.plan import Item, released_sha256
from bot.index.publish import write_sidecar
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import page_order
from bot.wheels.layout import Destination
from bot.wheels.pages import Link, with_links
from bot.wheels.receipt import ReleasedFile
from bot.wheels.yanks import placed_files

_REBUILD = "Run wheelgate audit --rebuild."


@dataclass(frozen=True)
class AuditFinding:
    code: str
    message: str
    repaired: bool = False


def audit(
    destination: Destination, *, rebuild: bool = False, deep: bool = False
) -> list[AuditFinding]:
    """Find a store's faults. `rebuild` repairs sidecars and pages; `deep` hashes every file."""
    store = open_store(destination.home)
    findings: list[AuditFinding] = []
    recorded: dict[tuple[str, str], tuple[str, ReleasedFile]] = {}
    for found in in_parallel(lambda key: _receipt(store, key, destination), receipt_keys(store)):
        if isinstance(found, AuditFinding):
            findings.append(found)
        else:
            recorded |= {(key, place[1].sha256): place for key, place in found.items()}

    findings += _unfinished(store, destination)

    checked = in_parallel(
        lambda entry: _file(store, entry[0], *recorded[entry], deep), sorted(recorded)
    )
    findings += [each for each in checked if isinstance(each, AuditFinding)]
    items = [each for each in checked if isinstance(each, Item)]
    findings += filter(None, in_parallel(lambda item: _sidecar(store, item, rebuild), items))

    pages, marks = Pages(store), read_yanks(store)[0].marks()
    folders: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    projects: dict[str, set[str]] = defaultdict(set)
    for item in items:
        folders[item.wheel.project][item.folder].append(item)
        projects[item.index].add(item.wheel.project)
    for wave in page_order(item.wheel for item in items):
        work = [listed for project in wave for listed in folders[project].values()]
        for faults in in_parallel(lambda listed: _page(pages, listed, marks, rebuild), work):
            findings += faults
    if rebuild:
        for index, names in projects.items():
            pages.list_projects(index, names)
        refresh_cdn(destination, {(item.index, item.wheel.project) for item in items})
    return findings


def _repairable(code: str, fault: str, rebuild: bool) -> AuditFinding:
    return AuditFinding(code, f"{fault} {'It is repaired.' if rebuild else _REBUILD}", rebuild)


def _receipt(
    store: Store, key: str, destination: Destination
) -> dict[str, tuple[str, ReleasedFile]] | AuditFinding:
    try:
        receipt = read_receipt(store, key)
    except Refused as error:
        return AuditFinding("bad_receipt", str(error))
    return placed_files(receipt, destination) if receipt else {}


def _unfinished(store: Store, destination: Destination) -> Iterator[AuditFinding]:
    yanked = read_yanks(store)[0].yanked_receipts()
    for key in unfinished_keys(store):
        name = key.rpartition("/")[2].removesuffix(".json")
        if name not in yanked and _receipt(store, key, destination):
            yield AuditFinding(
                "unfinished",
                f"Promotion {name} began to write pages and has no receipt, so pip may offer its "
                f"files, which {store.url}{key} lists. Let it finish, or promote its run again.",
            )


def _file(
    store: Store, key: str, index: str, file: ReleasedFile, deep: bool
) -> Item | AuditFinding:
    advice = "Restore it from a backup, or yank its promotion."
    info = store.stat(key)
    if info is None:
        return AuditFinding(
            "missing_file", f"{store.url}{key} is in a receipt, but is gone. {advice}"
        )
    try:
        claimed = replace(info, checksum=None, recorded=None) if deep else info
        if info.size == file.size and released_sha256(store, key, claimed) == file.sha256:
            return Item(index, key, store.wheel(key, info), info, file.sha256, None)
    except (BadInput, SourceChanged):
        pass
    return AuditFinding(
        "changed_file", f"{store.url}{key} is not the file in its receipt. {advice}"
    )


def _sidecar(store: Store, item: Item, rebuild: bool) -> AuditFinding | None:
    blob = store.read(f"{item.key}.metadata")
    if blob and hashlib.sha256(blob.data).hexdigest() == item.wheel.metadata_sha256:
        return None
    if rebuild:
        write_sidecar(store, item)
    fault = "is not the wheel's METADATA" if blob else "is missing"
    return _repairable("bad_sidecar", f"{store.url}{item.key}.metadata {fault}.", rebuild)


def _page(
    pages: Pages, items: list[Item], marks: dict[str, str | None], rebuild: bool
) -> list[AuditFinding]:
    folder = items[0].folder
    decided = {item.wheel.name: marks[item.key] for item in items if item.key in marks}

    def corrected(page: list[Link]) -> list[Link]:
        page = with_links(page, (item.link for item in items))
        return [x.with_yank(decided[x.name]) if x.name in decided else x for x in page]

    def faults(page: list[Link]) -> Iterator[tuple[str, str]]:
        before = {link.name: link for link in page}
        for link in corrected(page):
            if link.name not in before:
                yield "missing_link", f"has no link to {link.name}"
            elif link.name in ours and link.yanked != before[link.name].yanked:
                yield "wrong_yank", f"disagrees with the record of yanks about {link.name}"
            elif link.name in ours and link != before[link.name]:
                yield "wrong_link", f"has a wrong link to {link.name}"

    ours, url = {item.wheel.name for item in items}, pages.store.url + folder
    copies = [links_of(pages.store.read(key)) for key in pages.keys(folder)]
    found = dict.fromkeys(fault for page in copies for fault in faults(page))
    if found and rebuild:
        pages.edit(folder, corrected)
    return [_repairable(code, f"{url} {fault}.", rebuild) for code, fault in found] + [
        AuditFinding("dead_link", f"{url} links to {link.name}, which is gone. Restore the file.")
        for link in copies[0]
        if link.name not in ours and pages.is_dangling(folder, link)
    ]
