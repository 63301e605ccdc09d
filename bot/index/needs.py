"""Looking for what a build requires: in the release index, then in `pins_from`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bot.errors import WheelgateError
from bot.index.ledger import read_yanks
from bot.index.pages import Pages
from bot.index.pins import OtherIndexes, filled
from bot.index.retention.removed import removed_names
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Need, Problem, awaited_pin, missing_wheel
from bot.wheels.layout import Destination, name_of
from bot.wheels.long_pages import Page
from bot.wheels.manifest import Manifest
from bot.wheels.pages import Link


@dataclass
class PagesRead:
    """The pages that have been read for one release store, so that none is read twice."""

    in_store: dict[str, Page] = field(default_factory=dict)
    """By folder."""
    elsewhere: OtherIndexes = field(default_factory=OtherIndexes)


@dataclass(frozen=True)
class Awaited:
    """What a promotion asks of the indexes, and why that made it wait."""

    destination: Destination
    pins_from: Sequence[str]
    needs: Sequence[tuple[Manifest, Sequence[Need]]]
    reasons: Sequence[str]

    def lasts(self, read: PagesRead) -> bool:
        """Read the indexes again. True if they give the very same reasons to wait."""
        store = open_store(self.destination.home)
        again = NeedChecker(store, self.destination, self.pins_from, read)
        try:
            for manifest, needs in self.needs:
                again.check(manifest, needs)
        except WheelgateError:
            return False
        return not again.problems and again.waiting == self.reasons


@dataclass
class NeedChecker:
    """Collects the requirements that no index meets."""

    store: Store
    destination: Destination
    pins_from: Sequence[str]
    read: PagesRead = field(default_factory=PagesRead)
    problems: list[Problem] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    outage: bool = False
    """An index that might end the waiting could not be read."""
    _removed: dict[tuple[str, str], bool] = field(default_factory=dict)
    """By index and name, whether retention has removed a file."""
    _asked: list[tuple[Manifest, Sequence[Need]]] = field(default_factory=list)

    def awaited(self) -> Awaited | None:
        if not self.waiting:
            return None
        return Awaited(self.destination, self.pins_from, self._asked, self.waiting)

    def check(self, manifest: Manifest, needs: Sequence[Need]) -> None:
        index = self.destination.index(manifest.path_values)
        self._asked.append((manifest, needs))
        if self.destination.pages:
            pages = self.read.in_store
            new = sorted({f"{index}{need.project}/" for need in needs} - pages.keys())
            pages.update(zip(new, in_parallel(Pages(self.store).page, new), strict=True))
            offers = ((x, pages[f"{index}{x.project}/"].candidates(x.requirement)) for x in needs)
            unmet = [need for need, links in offers if not need.is_met_by(links)]
        else:
            self._look_up_removed(needs, manifest, index)
            unmet = [x for x in needs if self._is_absent_from_generated(x, manifest, index)]
        others = filled(self.pins_from, manifest.path_values, manifest.families)
        for need in unmet:
            if need.own:
                self.problems.append(missing_wheel(need))
            elif self.read.elsewhere.meet(need, others):
                continue
            elif outage := self.read.elsewhere.outage(others):
                self.outage = True
                self.waiting.append(f"{need}, and an index of pins_from is down. {outage}")
            else:
                self.waiting.append(awaited_pin(need, others))

    @cached_property
    def _yanked(self) -> set[str]:
        marks = read_yanks(self.store).marks()
        return {name_of(key) for key, mark in marks.items() if mark is not None}

    def _urls(self, manifest: Manifest) -> list[str]:
        return filled([self.destination.url or ""], manifest.path_values, manifest.families)

    def _look_up_removed(self, needs: Sequence[Need], manifest: Manifest, index: str) -> None:
        pages = (
            (x, self.read.elsewhere.page(url, x.project))
            for url in self._urls(manifest)
            for x in needs
        )
        names = {link.name for need, page in pages for link in page.candidates(need.requirement)}
        new = [name for name in names if (index, name) not in self._removed]
        gone = removed_names(self.store, self.destination, index, new)
        self._removed |= {(index, name): name in gone for name in new}

    def _is_absent_from_generated(self, need: Need, manifest: Manifest, index: str) -> bool:
        """False if `release_url` meets a need, or if `waiting` now says why it may yet.

        Another tool's pages may lie elsewhere, lag behind the store, and know no yank or removal.
        """

        def counts(name: str) -> bool:
            return name not in self._yanked and not self._removed.get((index, name))

        urls = self._urls(manifest)
        offers = (
            self.read.elsewhere.page(url, need.project).candidates(need.requirement) for url in urls
        )
        if all(need.is_met_by(x for x in page if counts(x.name)) for page in offers):
            return False
        if outage := self.read.elsewhere.outage(urls):
            self.outage = True
            self.waiting.append(f"{need}, and release_url is down. {outage}")
            return False
        start = self.destination.key(index, need.project.replace("-", "_") + "-")
        stored = map(name_of, self.store.walk(start) if need.own else ())
        if need.is_met_by(Link(name) for name in stored if counts(name)):
            self.waiting.append(f"{need}, which is in the store, but not yet at {urls[0]}.")
            return False
        return True
