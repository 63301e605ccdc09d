"""What the known-good indexes read from the release store: decisions, and dependencies."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urljoin

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, is_normalized_name

from bot.index.decisions import read_decisions
from bot.index.ledger import read_yanks, readable_publication
from bot.index.pages import Pages
from bot.index.pins import project_links, read_page
from bot.known_good.model import Entry, Offer
from bot.known_good.selection import is_named_for_another
from bot.known_good.site import Site
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.layout import name_of
from bot.wheels.pages import Link
from bot.wheels.yanks import YankLog


@dataclass
class ReleaseView:
    """One look at a channel's release store. It reads each thing once."""

    site: Site
    _hashes: dict[str, set[str] | None] = field(default_factory=dict)
    _pages: dict[tuple[str, str], dict[str, list[Link]]] = field(default_factory=dict)

    @cached_property
    def _discards(self) -> list[tuple[int | None, str | None]]:
        log = read_decisions(self.site.channel.destination)
        return [(each.run_id, each.build_id) for each in log if each.run_id]

    @cached_property
    def _yanks(self) -> YankLog:
        return read_yanks(open_store(self.site.channel.destination.home))

    @cached_property
    def _yanked(self) -> tuple[set[str], set[str]]:
        """The ids of yanked receipts, and the names of yanked files."""
        names = {name_of(key) for key, mark in self._yanks.marks().items() if mark is not None}
        return self._yanks.yanked_receipts(), names

    def bars(self, entry: Entry) -> bool:
        """Whether the entry's run is discarded, or a release of its files is yanked."""
        if any(run == entry.run_id or build == entry.build_id for run, build in self._discards):
            return True
        receipts, names = self._yanked
        ours = (self._hashes_of(each) for each in receipts if each.startswith(f"{entry.run_id}-"))
        host = entry.files[0]
        return host.name in names or any(each is None or host.sha256 in each for each in ours)

    def _hashes_of(self, receipt_id: str) -> set[str] | None:
        """None if the receipt is unreadable."""
        if receipt_id not in self._hashes:
            store = open_store(self.site.channel.destination.home)
            found = readable_publication(store, receipt_id)
            self._hashes[receipt_id] = {f.sha256 for f in found.receipt.files} if found else None
        return self._hashes[receipt_id]

    def dependencies(self, entries: list[Entry]) -> dict[str, list[Link]]:
        """By project, the release's links that one index's builds may need.

        These are all projects of other pipelines, since an sdist tells its requirements only when
        it is built. The staging index has such pages too, but whoever may stage can change them.
        """
        devices = {name: each.devices for name, each in self.site.policy.families.items()}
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

    def fingerprint(self, offers: tuple[Offer, ...]) -> str:
        """A text that changes with all that the pages of these builds take from the release."""
        indexes = sorted({self.site.release_index(each) for each in offers})
        return repr((self._discards, self._yanks, [self._foreign_pages(i) for i in indexes]))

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
        else:  # Another tool's pages may lie elsewhere, and know no yank.
            page = [x for x in project_links(url, project) if x.name not in self._yanked[1]]
        return [replace(x, href=urljoin(f"{url}{project}/", x.href)) for x in page if x.version]
