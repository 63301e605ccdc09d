"""Auditing a release index for requirements of its files that it does not meet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from bot.errors import Unavailable
from bot.index.generated import served_files
from bot.index.pages import Pages
from bot.index.pins import project_page
from bot.index.plan import Item
from bot.index.removals import removed_files
from bot.store.urls import open_store
from bot.wheels.contents import Contents, Need, WheelSet, needs
from bot.wheels.environment import Environment
from bot.wheels.layout import Destination
from bot.wheels.long_pages import Page
from bot.wheels.metadata import Wheel, pinned_version, project_of
from bot.wheels.pages import Link
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog, placed_files


def unmet_requirements(
    destination: Destination,
    receipts: Sequence[Receipt],
    intact: Sequence[Item],
    log: YankLog,
    external: Sequence[str],
) -> Iterator[str]:
    """Yield a message for each requirement that no file meets on its cell's Python and platform.

    Only requirements on projects that wheelgate has released to the index are checked, and
    `external` projects are skipped.
    """
    yanked = log.yanked_files()
    offers = _Offers(destination, receipts, {item.key: item for item in intact}, yanked)
    installable = {item.key: item for item in intact if item.key not in yanked}
    seen, elsewhere = set[tuple[str, str, str, Environment]](), Contents(external=external)
    for receipt in reversed(receipts):
        for index, build in _builds(receipt, destination, installable):
            for need in needs(build, build.wheels, Contents(owns=list(offers.recorded[index]))):
                asked = index, need.project, str(need.requirement.specifier), need.environment
                if asked in seen or not need.own or elsewhere.is_external(need.project):
                    continue
                seen.add(asked)
                if not offers.meet(need, index, receipt):
                    yield (
                        f"{need}, which nothing in {destination.home}{index} meets on "
                        f"{build.title}. Release a version that does, or yank {receipt.id}. If "
                        "users get it from another index, add it to external in the policy."
                    )


class _Offers:
    """Looks up requirements among an index's files: those in receipts, and other pipelines'.

    A file in a receipt counts as present even if it or its link is lost, since the audit reports
    that separately.
    """

    def __init__(
        self,
        destination: Destination,
        receipts: Sequence[Receipt],
        items: Mapping[str, Item],
        yanked: set[str],
    ) -> None:
        self._destination = destination
        self._own, self._foreign = cache(self._own_page), cache(self._foreign_page)
        self.recorded: dict[str, dict[str, dict[str, Link | None]]] = defaultdict(dict)
        """By index, project and name, each file's link, or None if it was removed."""
        gone = removed_files(receipts, destination)
        if not destination.pages:  # A yank has taken these out of the store.
            gone |= yanked - items.keys()
        for receipt in receipts:
            for key, (index, file) in placed_files(receipt, destination).items():
                link = items[key].link if key in items else Link(file.name)
                links = self.recorded[index].setdefault(project_of(file.name), {})
                link = link.with_yank("") if key in yanked else link
                links[file.name] = None if key in gone else link

    def meet(self, need: Need, index: str, receipt: Receipt) -> bool:
        if _is_met_on(self._own(index, need.project), need):
            return True
        if self._destination.pages:
            return _is_met_on(self._foreign(index, need.project, None), need)
        served = served_files([receipt], self._destination) if self._destination.url else ()
        urls = {file.index_url for file in served if file.key.startswith(index)}
        try:
            return any(_is_met_on(self._foreign(index, need.project, url), need) for url in urls)
        except Unavailable:
            return True  # The audit of the pages reports that they are unreadable.

    def _own_page(self, index: str, project: str) -> Page:
        return Page.of(filter(None, self.recorded[index][project].values()))

    def _foreign_page(self, index: str, project: str, url: str | None) -> Page:
        pages = Pages(open_store(self._destination.home))
        page = project_page(url, project) if url else pages.page(f"{index}{project}/")
        return Page.of(x for x in page.links() if x.name not in self.recorded[index][project])


def _builds(
    receipt: Receipt, destination: Destination, offered: dict[str, Item]
) -> Iterator[tuple[str, WheelSet]]:
    """Yield the index and the wheel set of each cell of a receipt, with only `offered` files."""
    spared = receipt.removal.spared if receipt.removal else ()
    for cell in receipt.cells:
        files = (file for file in cell.files if not cell.removed_at or file.name in spared)
        wheels: dict[str, list[Wheel]] = defaultdict(list)
        for index, key in filter(None, (destination.locate(file.url) for file in files)):
            if key in offered:
                wheels[index].append(offered[key].wheel)
        for index, found in wheels.items():
            environment = Environment.of(cell.platform, cell.python, found)
            title = f"{cell.platform}, Python {cell.python}"
            yield index, WheelSet(title, (), environment, found, cell.without_extras)


def _is_met_on(page: Page, need: Need) -> bool:
    """Whether a page meets a requirement. A yanked file meets only an exact pin."""
    links: Iterable[Link] = page.candidates(need.requirement)
    if pinned_version(need.requirement):
        links = (link.with_yank(None) for link in links)
    return need.is_met_by(links)
