"""Working out a known-good index's pages from its entries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bot.index.diff import WantedPage
from bot.known_good.model import CellProject, Entry, OfferedFile
from bot.wheels.pages import SUPERSEDED, Link

RUN = "data-wheelgate-run"
"""The attribute on links to staged files. Links copied from the release index lack it."""


def listed(entries: Iterable[Entry]) -> list[Entry]:
    """Select the entries that an index can list together, with each cell's newest build first.

    A page has one link for each file name, so a build is left out if an entry before it has the
    same file name with other bytes.
    """
    live = by_age(entry for entry in entries if not entry.barred)
    first = newest(live)
    found, hashes = list[Entry](), dict[str, str]()
    for entry in sorted(live, key=lambda entry: first[entry.series] is not entry):
        if all(f.replaceable or hashes.get(f.name, f.sha256) == f.sha256 for f in entry.files):
            found.append(entry)
            for file in entry.files:
                hashes.setdefault(file.name, file.sha256)
    return found


def by_age(entries: Iterable[Entry]) -> list[Entry]:
    """Sort entries by their runs, newest first."""
    return sorted(entries, key=lambda entry: (entry.run_created_at, entry.run_id), reverse=True)


def newest(entries: Sequence[Entry]) -> dict[CellProject, Entry]:
    """Pick the first entry for each cell and main project. `entries` must be newest first."""
    return {entry.series: entry for entry in reversed(entries)}


def wanted_pages(
    index: str, entries: Sequence[Entry], copied: Mapping[str, Iterable[Link]]
) -> dict[str, WantedPage]:
    """Build an index's pages, by folder, from its entries and links `copied` from the release."""
    links = _staged_links(listed(entries))
    for project, page in copied.items():
        links[project] = {link.name: link for link in page} | links[project]
    # Barred builds count here, so that their wheels are unlisted before their dependencies.
    waves = {file.project: file.wave for entry in by_age(entries)[::-1] for file in entry.files}
    pages = {
        f"{index}{project}/": WantedPage(page, whole=True, wave=waves.get(project, -1))
        for project, page in links.items()
    }
    root = {project: Link(f"{project}/") for project, page in links.items() if page}
    return pages | {index: WantedPage(root, whole=True, wave=max(waves.values(), default=0) + 1)}


def _staged_links(entries: Sequence[Entry]) -> defaultdict[str, dict[str, Link]]:
    """Build the links to the entries' staged files, by project and file name.

    An older build's file is marked as superseded if its version is at least as high as that of the
    cell's newest build, so that pip installs the newest.
    """
    latest = newest(entries)
    current = {file.name for entry in latest.values() for file in entry.files}
    versions = {key: {f.project: f.version for f in entry.files} for key, entry in latest.items()}
    pages = defaultdict[str, dict[str, Link]](dict)
    for entry in entries:
        successors = versions[entry.series]
        rivals = {
            file.name: (file.version, successors[file.project])
            for file in entry.files
            if file.project in successors and file.name not in current and not file.pinned
        }
        # While a page has a final release, even a yanked one, pip takes no pre-release.
        if any(new.is_prerelease and not old.is_prerelease for old, new in rivals.values()):
            continue
        outranking = {name for name, (old, new) in rivals.items() if old >= new}
        for file in entry.files:
            link = _link(entry, file).with_yank(SUPERSEDED if file.name in outranking else None)
            pages[file.project].setdefault(file.name, link)
    return pages


def _link(entry: Entry, file: OfferedFile) -> Link:
    sidecar = file.metadata_sha256 and f"sha256={file.metadata_sha256}"
    attributes = {
        "data-requires-python": file.requires_python,
        "data-core-metadata": sidecar,
        "data-dist-info-metadata": sidecar,
        RUN: str(entry.run_id),
    }
    href = f"{entry.url_of(file)}#sha256={file.sha256}"
    link = Link(href, tuple((name, value) for name, value in attributes.items() if value))
    return link.dated(entry.built_at)
