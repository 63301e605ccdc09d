"""The audit of pages that another tool generates: `release_url` against the receipts."""

from collections.abc import Collection, Iterable, Iterator

from bot.errors import Unavailable
from bot.index.generated import offered_links, served_files
from bot.index.ledger import YANKS
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog


def generated_page_faults(
    destination: Destination, receipts: Iterable[Receipt], intact: Collection[str], log: YankLog
) -> Iterator[tuple[str, str]]:
    """The code and message of each fault. `intact` has the keys of the files that are released."""
    if destination.url is None:
        yield (
            "pages_unread",
            f"Another tool writes the pages of {destination.store}. Set release_url.",
        )
        return
    yanked = {key for key, mark in log.marks().items() if mark is not None}
    files = [x for x in served_files(receipts, destination) if x.key in intact or x.key in yanked]
    try:
        links = offered_links(files)
    except Unavailable as error:
        yield "pages_unread", str(error)
        return
    advice = "Check the tool that writes its pages."
    for file in files:
        link, url = links.get(file), file.index_url
        if file.key in yanked:
            if link and link.yanked is None:
                remedy = f"Have the tool that writes its pages follow {destination.home}{YANKS}."
                yield "wrong_yank", f"{url} still offers {file.name}, which is yanked. {remedy}"
        elif link is None:
            yield "missing_link", f"{url} has no link to {file.name}. {advice}"
        elif not file.is_linked_by(link):
            yield "wrong_link", f"{url} has a wrong link to {file.name}. {advice}"
