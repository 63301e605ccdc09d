"""Auditing a channel's known-good indexes: their records, compared with staging and the pages.

`conflict` means that a cell's newest build is left out, since another cell has one of its file
names with other bytes. `bad_known_good` means that an index's record, or a log of the release
store, is unreadable.
"""

from contextlib import suppress
from dataclasses import replace

from bot.errors import Refused
from bot.index.audit import AuditFinding, page_findings, repairable
from bot.index.pages import Pages
from bot.index.repair import FileFault, sidecar_sha256
from bot.known_good import indexes, listing
from bot.known_good.model import Entry, OfferedFile
from bot.known_good.released import ReleaseView
from bot.known_good.site import Site
from bot.store.base import SourceChanged, in_parallel
from bot.store.urls import open_store

_FAULTS = {
    "missing_file": "is gone",
    "changed_file": "is not the file that passed",
    "bad_sidecar": "has a missing or wrong sidecar",
}


def audit(site: Site, *, rebuild: bool = False, deep: bool = False) -> list[AuditFinding]:
    """Audit a channel's known-good indexes. `rebuild` rewrites the pages without lost builds."""
    released, findings = ReleaseView(site), list[AuditFinding]()
    faults: dict[str, str | None] = {}
    for index in indexes.index_names(site):
        try:
            entries = list(map(released.judged, indexes.read_entries(site, index)))
        except Refused as error:
            effect = "Until then the channel's known-good indexes and its staging are left alone."
            findings.append(AuditFinding("bad_known_good", f"{error} {effect}"))
            continue
        live = listing.by_age(entry for entry in entries if not entry.barred)
        files = {e.folder_of(f) + f.name: (e.folder_of(f), f) for e in live for f in e.files}
        new = sorted(files.keys() - faults.keys())
        codes = in_parallel(lambda staged: _fault(*staged, deep), map(files.__getitem__, new))
        faults.update(zip(new, codes, strict=True))
        changes = Pages(site.store).diff(indexes.wanted_pages(site, index, entries, released))
        if rebuild:
            indexes.change(site, index, lambda entry: _repaired(entry, faults))
            indexes.refresh_index(site, index, released)
        findings += page_findings(site.store, changes, rebuild)
        shown = listing.newest(listing.listed(live))
        hidden = (e for e in listing.newest(live).values() if shown.get(e.series) != e)
        findings += [_conflict(site.store.url + index, entry) for entry in hidden]
    return findings + [
        repairable(code, f"{url}, which is known-good, {_FAULTS[code]}.", rebuild)
        for url, code in faults.items()
        if code
    ]


def _conflict(index_url: str, entry: Entry) -> AuditFinding:
    return AuditFinding(
        "conflict",
        f"{index_url} does not offer the newest build of {entry.label}, from run "
        f"{entry.run_id}: another cell has one of its file names with other bytes. Give such "
        "files a version of their own, or add their project to keep_released in the policy.",
    )


def _fault(location: str, file: OfferedFile, deep: bool) -> FileFault | None:
    store = open_store(location)
    if (info := store.stat(file.name)) is None:
        return "missing_file"
    if (info.size, info.etag.strip('"')) != (file.size, file.etag.strip('"')):
        return "changed_file"
    with suppress(SourceChanged):
        if not deep or store.sha256(file.name, replace(info, checksum=None)) == file.sha256:
            found = sidecar_sha256(store, file.name)
            return None if file.metadata_sha256 in (None, found) else "bad_sidecar"
    return "changed_file"


def _repaired(entry: Entry, faults: dict[str, str | None]) -> Entry | None:
    """Return the entry without its bad sidecars, or None if a file is lost or changed.

    The server cannot write to staging, so the sidecars themselves are not repaired.
    """
    codes = [faults.get(entry.folder_of(file) + file.name) for file in entry.files]
    if {"missing_file", "changed_file"} & set(codes):
        return None
    pairs = zip(entry.files, codes, strict=True)
    return entry.replace(files=tuple(f.replace(metadata_sha256=None) if c else f for f, c in pairs))
