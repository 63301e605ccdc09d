"""Updating a release store's index pages to match its receipts and its yank log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from bot.errors import BadInput
from bot.index.desired import Records, desired
from bot.index.diff import Change
from bot.index.ledger import YANKS, read_rivals, read_yanks
from bot.index.pages import Pages, SeenPage, tries
from bot.store.base import SourceChanged, Store, in_parallel
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import Wheel, project_of, read_wheel
from bot.wheels.yanks import YankLog, hidden_key


class _YanksChanged(Exception):
    pass


def update_pages(
    pages: Pages,
    destination: Destination,
    records: Records,
    on_yanks: Callable[[YankLog], object] = lambda log: None,
    seen: Mapping[str, SeenPage] | None = None,
) -> list[Change]:
    """Update the index pages of the files in `records`, and return the changes.

    A yank writes the yank log and then reads the pages. This function writes pages and then reads
    the log, so one of the two always sees the other's write. `on_yanks` is called with each new
    state of the log, and may raise to stop.
    """
    store = pages.store

    def check() -> None:
        if read_yanks(store) != yanks:
            raise _YanksChanged

    for _ in tries(store.url + YANKS):
        on_yanks(yanks := read_yanks(store))
        wanted = desired(destination, records, yanks, read_rivals(store))
        with suppress(_YanksChanged):
            changes = pages.apply(wanted, check, seen)
            break
    return changes


def wheels_for_order(store: Store, keys: Iterable[str]) -> list[Wheel]:
    """Read one wheel of each project and platform, to order them by their dependencies."""
    alike = defaultdict(list)
    for key in sorted(keys, reverse=True):
        alike[project_of(name_of(key)), key.rpartition("-")[2]].append(key)

    def first(group: list[str]) -> Wheel | None:
        for key, at in [(member, at) for member in group for at in (member, hidden_key(member))]:
            if info := store.stat(at):
                with suppress(BadInput, SourceChanged), store.open(at, info) as file:
                    return read_wheel(name_of(key), file)
        return None

    return list(filter(None, in_parallel(first, alike.values(), workers=4)))
