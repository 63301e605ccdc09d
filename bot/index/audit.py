"""Auditing a release store: its files and pages, compared with its records.

The codes of its findings are:

- `missing_link`, `wrong_link`, `wrong_yank`, `removed_link`: a page, or the place of a yanked file,
  disagrees with the records.
- `bad_sidecar`, `bad_catalog`: a sidecar or a catalog entry is absent or wrong.
- `missing_file`, `changed_file`: a file disagrees with its receipt.
- `unmet_requirement`: nothing meets a released file's requirement on a project that wheelgate has
  released there.
- `dead_link`: another pipeline's link leads nowhere.
- `unfinished`, `unfinished_removal`: a promotion or a removal has yet to finish.
- `bad_receipt`, `bad_superseded`: that record is unreadable.
- `bad_decisions`, `bad_yanks`: that log is unreadable, so no promotion begins.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from bot import words
from bot.errors import Refused
from bot.index import catalog, hiding
from bot.index.decisions import read_decisions
from bot.index.desired import Records
from bot.index.diff import Change
from bot.index.generated import page_faults
from bot.index.ledger import (
    DRAFTS,
    RECEIPTS,
    RIVALS,
    list_promotions,
    read_receipt,
    read_record,
    read_yanks,
    receipt_key,
)
from bot.index.pages import Pages, invalidate, key_of
from bot.index.removals import removed_files
from bot.index.repair import FileFault, examine
from bot.index.unmet import unmet_requirements
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.receipt import Receipt
from bot.wheels.superseded import RivalLog
from bot.wheels.yanks import YankLog, placed_files

_REBUILD = "Run wheelgate audit --rebuild."
_REMOVAL_GOES_ON = "A running server finishes that, if the channel has release_days."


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
    finished = list_promotions(store)
    keys = [receipt_key(id_, RECEIPTS if finished[id_] else DRAFTS) for id_ in sorted(finished)]
    read = in_parallel(lambda key: _receipt(store, key), keys)
    findings = [result for result in read if isinstance(result, AuditFinding)]
    receipts = [result for result in read if isinstance(result, Receipt)]
    try:
        log = read_yanks(store)
    except Refused as error:
        effect = "Until then nothing is promoted or yanked, and no file or page is checked."
        return [*findings, AuditFinding("bad_yanks", f"{error} {effect}")]
    released = [receipt for receipt in receipts if finished.get(receipt.id)]
    for draft in (receipt for receipt in receipts if finished.get(receipt.id) is False):
        if (placed := placed_files(draft, destination)) and not log.standing(draft.id):
            findings.append(_unfinished(store, draft.id, placed))
    findings += _catalog(store, released, rebuild)
    findings += _logs(store, destination)
    findings += _hidden(store, destination, log, rebuild)
    removing = [receipt for receipt in receipts if receipt.removal and not receipt.removal.finished]
    for unfinished in (receipt for receipt in removing if removed_files([receipt], destination)):
        fault = f"Release {unfinished.id} is being removed. {_REMOVAL_GOES_ON}"
        findings.append(AuditFinding("unfinished_removal", fault))

    gone = removed_files(receipts, destination)
    # With `pages = false` a yanked file is hidden, or was deleted by hand.
    absent = {*gone, *(k for k in log.yanked_files() if not (destination.pages or store.stat(k)))}
    newest_first = sorted(released, key=lambda receipt: -receipt.promoted_at.timestamp())
    releases = (r for receipt in newest_first for r in catalog.releases_of(receipt, destination))
    first = {(file.key, file.file.sha256): file for file in releases if file.key not in absent}
    rest = Records(removed=gone - removed_files(removing, destination), others=log.marks())
    files = [first[identity] for identity in sorted(first)]
    found = examine(destination, files, rest, repair=rebuild, deep=deep)
    findings += [_file_finding(store.url + key, code, rebuild) for key, code in found.faults]
    unmet = unmet_requirements(destination, released, found.intact, log, external)
    findings += [AuditFinding("unmet_requirement", message) for message in unmet]
    if not destination.pages:
        faults = page_faults(destination, receipts, {item.key for item in found.intact}, log)
        return findings + [AuditFinding(*fault) for fault in faults]
    folders = {folder_of(file.index, file.key) for file in files}
    if rebuild:
        invalidate(destination, folders | {change.folder for change in found.changes})
    findings += page_findings(store, found.changes, rebuild)
    findings += _dead_links(Pages(store), folders, {*gone, *(item.key for item in found.intact)})
    return findings


def repairable(code: str, fault: str, rebuild: bool) -> AuditFinding:
    return AuditFinding(code, f"{fault} {'It is repaired.' if rebuild else _REBUILD}", rebuild)


def page_findings(store: Store, changes: Iterable[Change], rebuild: bool) -> list[AuditFinding]:
    """Turn each page correction into a finding, except for a link's missing upload time."""
    return [
        repairable(change.code, f"{store.url}{change.folder} {change.fault}.", rebuild)
        for change in changes
        if change.code != "undated"
    ]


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
    """Report the catalog entries that omit a receipt or are unreadable. `rebuild` repairs them.

    A store with no catalog is skipped: its next release builds one.
    """
    if not catalog.read_head(store).complete:
        return []
    entries = catalog.entries_of(receipts)
    keys = catalog.lacking(store, entries)
    if rebuild:
        catalog.add(store, {key: entries[key] for key in keys})
    fault = "is unreadable, or lacks a receipt."
    return [repairable("bad_catalog", f"{store.url}{key} {fault}", rebuild) for key in keys]


def _logs(store: Store, destination: Destination) -> Iterator[AuditFinding]:
    try:
        read_decisions(destination)
    except Refused as error:
        yield AuditFinding("bad_decisions", f"{error} Until then nothing is promoted.")
    try:
        read_record(store, RIVALS, RivalLog)
    except Refused as error:
        yield AuditFinding("bad_superseded", f"{error} Until then no build counts as superseded.")


def _hidden(
    store: Store, destination: Destination, log: YankLog, rebuild: bool
) -> Iterator[AuditFinding]:
    faults = left = hiding.misplaced(store, destination, log.marks())
    if rebuild and faults:
        hiding.place_files(store, destination, faults)
        left = hiding.misplaced(store, destination, faults)
    for key, hide in faults.items():
        fault = "is yanked, but a generator can list it" if hide else "is hidden, but is released"
        yield repairable("wrong_yank", f"{store.url}{key} {fault}.", key not in left)


def _file_finding(url: str, code: FileFault, rebuild: bool) -> AuditFinding:
    if code == "bad_sidecar":
        fault = "is missing, or is not the wheel's METADATA"
        return repairable(code, f"{url}.metadata {fault}.", rebuild)
    is_gone = code == "missing_file"
    fault = "is in a receipt, but is gone" if is_gone else "is not the file in its receipt"
    return AuditFinding(code, f"{url} {fault}. Restore it from a backup, or yank its promotion.")


def _dead_links(pages: Pages, folders: set[str], known: set[str]) -> Iterator[AuditFinding]:
    """Find the links to files that do not exist. The `known` keys are not checked."""

    def dead(folder: str) -> list[str]:
        others = (link for link in pages.links(folder) if key_of(folder, link) not in known)
        return [f"{folder} links to {x.name}" for x in others if pages.is_dangling(folder, x)]

    for fault in (fault for found in in_parallel(dead, sorted(folders)) for fault in found):
        yield AuditFinding("dead_link", f"{pages.store.url}{fault}, which is gone. Restore it.")
