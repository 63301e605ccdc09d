"""The links that follow from an index's entries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from packaging.version import Version

from bot.known_good.model import Entry, OfferedFile, Series
from bot.wheels.metadata import parse_name
from bot.wheels.pages import Link

RUN = "data-wheelgate-run"
"""The attribute that tells a link into staging from one that is copied from the release."""
SUPERSEDED = "A newer build passed on this GPU, and has a lower version."


def listed(entries: Iterable[Entry]) -> list[Entry]:
    """The entries that can be offered together, with each cell's newest before its others.

    A page has one link for a name, so a build is left out if a newer one has other bytes there.
    """
    live = by_age(each for each in entries if not each.barred)
    first = newest(live)
    found, hashes = list[Entry](), dict[str, str]()
    for entry in sorted(live, key=lambda each: first[each.series] is not each):
        if all(f.replaceable or hashes.get(f.name, f.sha256) == f.sha256 for f in entry.files):
            found.append(entry)
            hashes = {file.name: file.sha256 for file in entry.files} | hashes
    return found


def by_age(entries: Iterable[Entry]) -> list[Entry]:
    """Newest first."""
    return sorted(entries, key=lambda each: (each.run_created_at, each.run_id), reverse=True)


def newest(entries: Sequence[Entry]) -> dict[Series, Entry]:
    """The first entry of each series."""
    return {each.series: each for each in reversed(entries)}


def links_by_project(entries: Sequence[Entry]) -> dict[str, list[Link]]:
    """For listed entries. What an installer would prefer to a cell's newest build is marked."""
    latest = newest(entries)
    current = {file.name for each in latest.values() for file in each.files}
    pages: dict[str, dict[str, Link]] = defaultdict(dict)
    for entry in entries:
        versions = {file.project: _version(file) for file in latest[entry.series].files}
        rivals = {
            file.name: (_version(file), versions[file.project])
            for file in entry.files
            if file.project in versions and file.name not in current and not file.pinned
        }
        # While a page has a final release, even a yanked one, pip takes no pre-release.
        if any(new.is_prerelease and not old.is_prerelease for old, new in rivals.values()):
            continue
        outranking = {name for name, (old, new) in rivals.items() if old >= new}
        for file in entry.files:
            link = _link(entry, file).with_yank(SUPERSEDED if file.name in outranking else None)
            pages[file.project].setdefault(file.name, link)
    return {project: [page[name] for name in sorted(page)] for project, page in pages.items()}


def _version(file: OfferedFile) -> Version:
    parsed = parse_name(file.name)
    assert parsed
    return parsed.version


def _link(entry: Entry, file: OfferedFile) -> Link:
    sidecar = file.metadata_sha256 and f"sha256={file.metadata_sha256}"
    attributes = {
        "data-requires-python": file.requires_python,
        "data-core-metadata": sidecar,
        "data-dist-info-metadata": sidecar,
        RUN: str(entry.run_id),
    }
    href = f"{entry.url}{quote(file.name)}#sha256={file.sha256}"
    link = Link(href, tuple((name, value) for name, value in attributes.items() if value))
    return link.dated(entry.built_at)
