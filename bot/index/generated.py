"""Checking what `release_url` serves when another tool generates the pages (`pages = false`)."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot import words
from bot.errors import Unavailable
from bot.index.fetch import fetch
from bot.index.pins import project_page
from bot.policy.cell import Cell
from bot.policy.patterns import fill
from bot.store.base import in_parallel
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import project_of
from bot.wheels.pages import Link
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog, placed_files

_SECONDS = 30
_ADVICE = "Check the tool that writes its pages."


@dataclass(frozen=True, order=True)
class ServedFile:
    """A released file, with the address of an index that should offer it."""

    index_url: str
    key: str
    sha256: str

    @property
    def name(self) -> str:
        return name_of(self.key)

    def is_linked_by(self, link: Link) -> bool:
        """Whether a link may lead to this file: it has the file's SHA-256, or no hash at all."""
        return link.sha256 in (None, self.sha256)


def served_files(receipts: Iterable[Receipt], destination: Destination) -> list[ServedFile]:
    found = set()
    for cell in (cell for receipt in receipts for cell in receipt.cells):
        places = [(at, file) for file in cell.files if (at := destination.locate(file.url))]
        for family in [target.family for target in cell.targets] or [""]:
            values = Cell.of(cell).values | {"family": family}
            url, index = fill(destination.url or "", values), destination.index(values)
            found |= {ServedFile(url, at[1], file.sha256) for at, file in places if at[0] == index}
    return sorted(found)


def offered_links(files: Collection[ServedFile]) -> dict[ServedFile, Link]:
    """Find each file's link on its index page. Raises Unavailable if a page is unreadable."""
    by_page: dict[tuple[str, str], dict[str, list[ServedFile]]] = defaultdict(dict)
    for file in files:
        by_page[file.index_url, project_of(file.name)].setdefault(file.name, []).append(file)

    def read(page: tuple[str, str]) -> dict[ServedFile, Link]:
        links = project_page(*page).named(by_page[page])
        return {file: link for link in links for file in by_page[page][link.name]}

    return {file: link for found in in_parallel(read, by_page) for file, link in found.items()}


def why_not_installable(receipt: Receipt, destination: Destination) -> list[str]:
    """List the reasons why a receipt's files cannot be installed from `release_url` yet."""
    files = served_files([receipt], destination)
    if unplaced := placed_files(receipt, destination).keys() - {file.key for file in files}:
        return [f"release_url has no address for {min(unplaced)}. Check its placeholders."]
    try:
        links = offered_links(files)
        if missing := [file for file in files if file not in links]:
            names = words.some(dict.fromkeys(file.name for file in missing))
            return [
                f"{missing[0].index_url} does not list {names}. Another tool writes those pages. "
                "If this lasts, check that it runs."
            ]
        faults = in_parallel(lambda file: _link_fault(file, links[file]), files)
    except Unavailable as error:
        return [str(error).removesuffix(" Try again.")]
    return list(filter(None, faults))[:5]


def _link_fault(file: ServedFile, link: Link) -> str | None:
    if not file.is_linked_by(link):
        return f"{file.index_url} lists {file.name} with the hash of other bytes. {_ADVICE}"
    url = link.href.partition("#")[0]
    if urlsplit(url).scheme not in (urlsplit(file.index_url).scheme, "https"):
        return f"{file.index_url} links to {file.name} by another protocol. {_ADVICE}"
    # With a limit of no bytes, only the status is read.
    if (status := fetch(url, 0, _SECONDS).status) != 200:
        return f"{file.index_url} lists {file.name}, but its link answers {status}. {_ADVICE}"
    return None


def page_faults(
    destination: Destination, receipts: Collection[Receipt], intact: Collection[str], log: YankLog
) -> Iterator[tuple[str, str]]:
    """Audit the pages that another tool generates, yielding each fault's code and message.

    `intact` has the keys of the stored files that match their receipts.
    """
    if destination.url is None:
        fault = f"Another tool writes the pages of {destination.store}."
        yield "pages_unread", f"{fault} Set release_url."
        return
    gone = log.yanked_receipts()
    live = {key for r in receipts if r.id not in gone for key in placed_files(r, destination)}
    yanked = log.yanked_files() - live
    files = [f for f in served_files(receipts, destination) if f.key in intact or f.key in yanked]
    try:
        links = offered_links(files)
    except Unavailable as error:
        yield "pages_unread", str(error)
        return
    for file in files:
        link, url = links.get(file), file.index_url
        if file.key in yanked:
            if link and link.yanked is None:
                yield "wrong_yank", f"{url} still offers {file.name}, which is yanked. {_ADVICE}"
        elif link is None:
            yield "missing_link", f"{url} has no link to {file.name}. {_ADVICE}"
        elif not file.is_linked_by(link):
            yield "wrong_link", f"{url} has a wrong link to {file.name}. {_ADVICE}"
