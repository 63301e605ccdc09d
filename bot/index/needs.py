"""Looking for what a build requires: in the release index, then in `pins_from`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.index.pins import OtherIndexes, filled
from bot.store.base import Store, in_parallel
from bot.wheels.contents import Need, Problem, awaited_pin, missing_wheel
from bot.wheels.layout import Destination, name_of
from bot.wheels.manifest import Manifest
from bot.wheels.pages import Link


@dataclass
class NeedChecker:
    """Collects the requirements that no index meets."""

    store: Store
    destination: Destination
    pins_from: Sequence[str]
    marks: Mapping[str, str | None]
    page: Callable[[str], list[Link]]
    """The store's page in a folder."""
    problems: list[Problem] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    outage: bool = False
    """An index that might end the waiting could not be read."""
    _others: OtherIndexes = field(default_factory=OtherIndexes)

    def check(self, manifest: Manifest, needs: Sequence[Need]) -> None:
        index = self.destination.index(manifest.path_values)
        if self.destination.pages:
            folders = sorted({f"{index}{need.project}/" for need in needs})
            pages = dict(zip(folders, in_parallel(self.page, folders), strict=True))
            unmet = [x for x in needs if not x.is_met_by(pages[f"{index}{x.project}/"])]
        else:
            unmet = [x for x in needs if self._is_absent_from_generated(x, manifest, index)]
        others = filled(self.pins_from, manifest.path_values, manifest.families)
        for need in unmet:
            if need.own:
                self.problems.append(missing_wheel(need))
            elif self._others.meet(need, others):
                continue
            elif outage := self._others.outage(others):
                self.outage = True
                self.waiting.append(f"{need}, and an index of pins_from is down. {outage}")
            else:
                self.waiting.append(awaited_pin(need, others))

    def _is_absent_from_generated(self, need: Need, manifest: Manifest, index: str) -> bool:
        """False if `release_url` meets a need, or if `waiting` now says why it may yet.

        Another tool's pages may lie elsewhere, lag behind the store, and know no yank.
        """
        yanked = {name_of(key) for key, mark in self.marks.items() if mark is not None}
        urls = filled([self.destination.url or ""], manifest.path_values, manifest.families)
        pages = (self._others.links(url, need.project) for url in urls)
        if all(need.is_met_by(x for x in page if x.name not in yanked) for page in pages):
            return False
        if outage := self._others.outage(urls):
            self.outage = True
            self.waiting.append(f"{need}, and release_url is down. {outage}")
            return False
        start = self.destination.key(index, need.project.replace("-", "_") + "-")
        stored = map(name_of, self.store.walk(start) if need.own else ())
        if need.is_met_by(Link(name) for name in stored if name not in yanked):
            self.waiting.append(f"{need}, which is in the store, but not yet at {urls[0]}.")
            return False
        return True
