"""Looking up a build's requirements in the release index, and then in the `pins_from` indexes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from bot.errors import WheelgateError
from bot.index.catalog import holders_of
from bot.index.ledger import read_yanks
from bot.index.pages import Pages
from bot.index.pins import OtherIndexes, fill_urls
from bot.index.removals import removed_names
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Need, Problem, awaited_pin, missing_wheel
from bot.wheels.layout import Destination, name_of
from bot.wheels.long_pages import Page
from bot.wheels.manifest import Manifest
from bot.wheels.pages import Link


@dataclass
class PagesRead:
    """A cache of the index pages read while one work item processes a release store."""

    in_store: dict[str, Page] = field(default_factory=dict)
    """The release store's own pages, by folder."""
    elsewhere: OtherIndexes = field(default_factory=OtherIndexes)


class UnmetNeeds:
    """A promotion's unmet requirements, split into `problems` and reasons for `waiting`."""

    def __init__(
        self,
        destination: Destination,
        pins_from: Sequence[str],
        needs: Sequence[tuple[Manifest, Sequence[Need]]],
        read: PagesRead,
    ) -> None:
        self._destination, self._pins_from, self._needs = destination, pins_from, needs
        self._store = open_store(destination.home)
        self.problems: list[Problem] = []
        self.waiting: list[str] = []
        self.outage = False
        """True if an index that might meet a missing requirement could not be read."""
        unreleased = self._not_on_own_pages if destination.pages else self._not_at_release_url
        for manifest, need in unreleased(read):
            urls = fill_urls(pins_from, manifest.path_values, manifest.families)
            if need.own:
                self.problems.append(missing_wheel(need))
            elif read.elsewhere.meet(need, urls):
                continue
            elif outage := read.elsewhere.outage(urls):
                self.outage = True
                self.waiting.append(f"{need}, and an index of pins_from is down. {outage}")
            else:
                self.waiting.append(awaited_pin(need, urls))

    def is_unchanged(self, read: PagesRead) -> bool:
        """Look the requirements up again, and return whether the reasons to wait are the same."""
        try:
            again = UnmetNeeds(self._destination, self._pins_from, self._needs, read)
        except WheelgateError:
            return False
        return not again.problems and again.waiting == self.waiting

    def _not_on_own_pages(self, read: PagesRead) -> Iterator[tuple[Manifest, Need]]:
        for manifest, needs in self._needs:
            index, pages = self._destination.index(manifest.path_values), read.in_store
            new = sorted({f"{index}{need.project}/" for need in needs} - pages.keys())
            pages.update(zip(new, in_parallel(Pages(self._store).page, new), strict=True))
            for need in needs:
                page = pages[f"{index}{need.project}/"]
                if not need.is_met_by(page.candidates(need.requirement)):
                    yield manifest, need

    def _not_at_release_url(self, read: PagesRead) -> Iterator[tuple[Manifest, Need]]:
        """Yield the requirements that the index at `release_url` does not meet.

        If that index is down or merely behind the store, the requirement goes to `waiting` instead.
        Its pages come from another tool, so they may be hosted elsewhere, and may still list yanked
        or removed files.
        """
        where, store, asked = self._destination, self._store, []
        for manifest, needs in self._needs:
            urls = fill_urls([where.url or ""], manifest.path_values, manifest.families)
            for need in needs:
                pages = (read.elsewhere.page(url, need.project) for url in urls)
                offers = [page.candidates(need.requirement) for page in pages]
                asked.append((manifest, need, urls, offers))
        names = {link.name for *_, offers in asked for links in offers for link in links}
        removed = removed_names(where, holders_of(store, where, names))
        yanked = set(map(name_of, read_yanks(store).yanked_files()))

        def meets(need: Need, index: str, links: Iterable[Link]) -> bool:
            live = (x for x in links if x.name not in yanked and (index, x.name) not in removed)
            return need.is_met_by(live)

        for manifest, need, urls, offers in asked:
            index = where.index(manifest.path_values)
            start = where.key(index, need.project.replace("-", "_") + "-")
            if all(meets(need, index, links) for links in offers):
                continue
            if outage := read.elsewhere.outage(urls):
                self.outage = True
                self.waiting.append(f"{need}, and release_url is down. {outage}")
            elif need.own and meets(need, index, (Link(name_of(k)) for k in store.walk(start))):
                self.waiting.append(f"{need}, which is in the store, but not yet at {urls[0]}.")
            else:
                yield manifest, need
