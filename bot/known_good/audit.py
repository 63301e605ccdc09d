"""A channel's known-good indexes, held against their records, staging and the release store."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from bot.errors import Refused
from bot.index.audit import AuditFinding, repairable
from bot.index.pages import Pages, links_of
from bot.known_good import indexes, listing
from bot.known_good.model import Entry, OfferedFile, Series
from bot.known_good.released import ReleaseView
from bot.known_good.site import Site
from bot.store.base import SourceChanged, in_parallel
from bot.store.urls import open_store
from bot.wheels.pages import Link

Faults = Iterator[tuple[str, str]]
_OF_FILE = {
    "missing_file": "is gone",
    "changed_file": "is not the file that passed",
    "bad_sidecar": "has a missing or wrong sidecar",
}


def audit(site: Site, *, rebuild: bool = False, deep: bool = False) -> list[AuditFinding]:
    """Find the faults. `rebuild` rewrites pages, without the builds that staging has lost."""
    released, findings = ReleaseView(site), list[AuditFinding]()
    checked: dict[str, str | None] = {}
    for index in indexes.index_names(site):
        try:
            entries = indexes.read_entries(site, index)
            live = [each for each in entries if not (each.barred or released.bars(each))]
        except Refused as error:
            effect = "Until then the channel's known-good indexes and its staging are left alone."
            findings.append(AuditFinding("bad_known_good", f"{error} {effect}"))
            continue
        files = {e.location + f.name: (e.location, f) for e in live for f in e.files}
        new = {url: each for url, each in files.items() if url not in checked}
        codes = in_parallel(lambda each: _fault(*each, deep), new.values())
        checked.update(zip(new, codes, strict=True))
        faults = [
            (code, f"{url}, which is known-good, {_OF_FILE[code]}.")
            for url in new
            if (code := checked[url])
        ]
        faults += _pages(site, index, indexes.wanted_pages(site, index, live, released))
        if rebuild:
            indexes.change(site, index, lambda old: filter(None, (_sound(e, checked) for e in old)))
            indexes.refresh_index(site, index, released)
        findings += [repairable(code, fault, rebuild) for code, fault in faults]
        shown = listing.newest(listing.listed(live))
        findings += [_hidden(site, index, each) for each in _first_of_others(live, shown)]
    return list(dict.fromkeys(findings))


def _first_of_others(live: list[Entry], shown: dict[Series, Entry]) -> list[Entry]:
    return [e for e in listing.newest(listing.by_age(live)).values() if shown.get(e.series) != e]


def _hidden(site: Site, index: str, entry: Entry) -> AuditFinding:
    return AuditFinding(
        "conflict",
        f"{site.store.url}{index} does not offer the newest build of {entry.label}, from run "
        f"{entry.run_id}: another cell has one of its file names with other bytes. Give such "
        "files a version of their own, or add their project to keep_released in the policy.",
    )


def _fault(location: str, file: OfferedFile, deep: bool) -> str | None:
    store = open_store(location)
    if (info := store.stat(file.name)) is None:
        return "missing_file"
    same = (info.size, info.etag.strip('"')) == (file.size, file.etag.strip('"'))
    if same and deep:
        digest = hashlib.sha256()
        with suppress(SourceChanged):
            for chunk in store.chunks(file.name, info):
                digest.update(chunk)
        same = digest.hexdigest() == file.sha256
    if not same:
        return "changed_file"
    blob = store.read(f"{file.name}.metadata")
    found = blob and hashlib.sha256(blob.data).hexdigest()
    return "bad_sidecar" if file.metadata_sha256 and found != file.metadata_sha256 else None


def _sound(entry: Entry, checked: dict[str, str | None]) -> Entry | None:
    """The entry without its bad sidecars, which the server cannot write. None if it lost a file."""
    codes = [checked.get(entry.location + file.name) for file in entry.files]
    if {"missing_file", "changed_file"} & set(codes):
        return None
    pairs = zip(entry.files, codes, strict=True)
    return entry.replace(files=tuple(f.replace(metadata_sha256=None) if c else f for f, c in pairs))


def _pages(site: Site, index: str, wanted: dict[str, list[Link]]) -> list[tuple[str, str]]:
    pages = Pages(site.store)

    def check(project: str) -> list[tuple[str, str]]:
        folder = f"{index}{project}/"
        copies = (links_of(pages.store.read(key)) for key in pages.store.page_keys(folder))
        found = dict.fromkeys(f for page in copies for f in _differences(page, wanted[project]))
        return [(code, f"{pages.store.url}{folder} {fault}.") for code, fault in found]

    return [fault for faults in in_parallel(check, wanted) for fault in faults]


def _differences(page: list[Link], wanted: list[Link]) -> Faults:
    listed, names = {link.name for link in page}, {link.name for link in wanted}
    for link in wanted:
        if link.name not in listed:
            yield "missing_link", f"has no link to {link.name}"
    for link in (each for each in page if each not in wanted):
        if link.name in names:
            yield "wrong_link", f"has a wrong link to {link.name}"
        else:
            yield "stray_link", f"offers {link.name}, which is not known-good there"
