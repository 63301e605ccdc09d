"""Reading discards, yanks and dependency links from the release store, for known-good indexes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urljoin

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, is_normalized_name

from bot.index.decisions import read_decisions
from bot.index.ledger import read_yanks, readable_publication, run_of
from bot.index.pages import Pages
from bot.index.pins import project_page, read_page
from bot.known_good.model import Entry
from bot.known_good.selection import is_named_for_another
from bot.known_good.site import Site
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.layout import name_of
from bot.wheels.pages import Link


@dataclass
class ReleaseView:
    """A view of a channel's release store, cached for one update of its known-good indexes."""

    site: Site
    _hashes: dict[str, set[str] | None] = field(default_factory=dict)
    _pages: dict[tuple[str, str], dict[str, list[Link]]] = field(default_factory=dict)

    @cached_property
    def _discarded(self) -> set[int | str | None]:
        """The ids of discarded runs and of their builds."""
        log = read_decisions(self.site.channel.destination)
        return {id_ for r in log if r.run_id for id_ in (r.run_id, r.build_id)}

    @cached_property
    def _yanked(self) -> tuple[dict[int, list[str]], set[str]]:
        """The ids of yanked receipts by run, and the names of yanked files."""
        log = read_yanks(open_store(self.site.channel.destination.home))
        receipts = defaultdict(list)
        for receipt_id in sorted(log.yanked_receipts()):
            receipts[run_of(receipt_id)].append(receipt_id)
        return receipts, set(map(name_of, log.yanked_files()))

    def bars(self, entry: Entry) -> bool:
        """Whether the entry's run is discarded, or a release of its files is yanked."""
        (receipts, names), host = self._yanked, entry.files[0]
        if self._discarded & {entry.run_id, entry.build_id} or host.name in names:
            return True
        yanked = map(self._hashes_of, receipts.get(entry.run_id, ()))
        return any(hashes is None or host.sha256 in hashes for hashes in yanked)

    def judged(self, entry: Entry) -> Entry:
        return entry.replace(barred=True) if self.bars(entry) else entry

    def _hashes_of(self, receipt_id: str) -> set[str] | None:
        """Return the SHA-256s of a receipt's files, or None if the receipt is unreadable."""
        if receipt_id not in self._hashes:
            store = open_store(self.site.channel.destination.home)
            found = readable_publication(store, receipt_id)
            self._hashes[receipt_id] = {f.sha256 for f in found.receipt.files} if found else None
        return self._hashes[receipt_id]

    def dependencies(self, entries: list[Entry]) -> dict[str, list[Link]]:
        """Collect, by project, the release index's links that these known-good builds may need.

        Every project of another pipeline is included, since an sdist reveals its requirements only
        when it is built. The staging index has such pages too, but anyone who may stage can change
        them.
        """
        devices = self.site.devices
        taken = {file.project for entry in entries for file in entry.files}
        taken.update(*(entry.withheld for entry in entries))
        found: dict[str, list[Link]] = {}
        for index, family in {self.site.release_index(e): e.family for e in entries}.items():
            for project, links in self._foreign_pages(index).items():
                if project not in taken and not is_named_for_another(project, family, devices):
                    found[project] = found.get(project, []) + links
        wanted = {(self.site.release_index(e), n) for e in entries for n in e.released_needs}
        for index, text in sorted(wanted):
            need = Requirement(text)
            found[need.name] = found.get(need.name, []) + [
                link
                for link in self._links(index, need.name)
                if link.version and need.specifier.contains(link.version, prereleases=True)
            ]
        return found

    def fingerprint(self, entries: Iterable[Entry]) -> str:
        """Return a string that changes when release-store data on these builds' pages changes."""
        indexes = sorted({self.site.release_index(entry) for entry in entries})
        decided = sorted(map(str, self._discarded)), self._yanked[0], sorted(self._yanked[1])
        return repr((decided, list(map(self._foreign_pages, indexes))))

    def _foreign_pages(self, index: tuple[str, str]) -> dict[str, list[Link]]:
        if index not in self._pages:
            workflows = [self.site.policy.workflows[name] for name in self.site.channel.workflows]
            own = Contents(owns=[name for w in workflows for name in (*w.packages, *w.owns)])
            folders = filter(is_normalized_name, self._projects(index))
            projects = sorted(name for name in folders if not own.is_own(name))
            pages = in_parallel(lambda project: self._links(index, project), projects)
            self._pages[index] = dict(zip(projects, pages, strict=True))
        return self._pages[index]

    def _projects(self, index: tuple[str, str]) -> set[str]:
        store, url = index
        folders = set(open_store(store).folders(""))
        if self.site.channel.pages:
            return folders
        return folders | {canonicalize_name(link.name) for link in read_page(url).links()}

    def _links(self, index: tuple[str, str], project: str) -> list[Link]:
        store, url = index
        if self.site.channel.pages:
            page = Pages(open_store(store)).links(f"{project}/")
        else:  # Another tool's pages may be hosted elsewhere, and may list yanked files.
            page = [x for x in project_page(url, project).links() if x.name not in self._yanked[1]]
        return [replace(x, href=urljoin(f"{url}{project}/", x.href)) for x in page if x.version]
