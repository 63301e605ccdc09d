"""Recording that a new build sorts below older ones, which are then marked as superseded."""

from collections.abc import Collection
from contextlib import suppress

from packaging.utils import canonicalize_name

from bot import words
from bot.errors import Refused
from bot.index.catalog import holders_of
from bot.index.desired import Records
from bot.index.following import RIVALS, follow, read_rivals
from bot.index.ledger import read_yanks, update_record
from bot.index.pages import Pages, key_of
from bot.index.plan import Plan
from bot.index.records import read_all
from bot.wheels.environment import Environment
from bot.wheels.layout import Destination, name_of
from bot.wheels.long_pages import same_or_preferred
from bot.wheels.metadata import pinned_version
from bot.wheels.pages import SUPERSEDED
from bot.wheels.receipt import Receipt
from bot.wheels.superseded import RivalLog, entries_of
from bot.wheels.warnings import preferred_links, shadow_warning


def supersede(pages: Pages, plan: Plan, receipt: Receipt) -> Receipt:
    """Mark the older builds that pip would prefer to a promotion, once that is on the pages.

    Returns the receipt, with a note of the marks in place of each warning that they settle.
    """
    # uv installs a marked file only if the user pins it, so what a build pins itself gets no mark.
    requires = (each for item in plan.items for each in item.wheel.requires)
    pinned = {canonicalize_name(each.name) for each in requires if pinned_version(each)} - {"torch"}
    items = {pages.store.url + x.key: x for x in plan.items if x.wheel.project not in pinned}
    rivals: dict[str, set[str]] = {item.key: set() for item in items.values()}
    warned: dict[str | None, set[str]] = {}
    for cell in receipt.cells:
        own = [items[file.url] for file in cell.files if file.url in items]
        environment = Environment.of(cell.platform, cell.python, [item.wheel for item in own])
        for item in own:
            page = plan.pages[item.folder].merged
            links = page.of_versions(same_or_preferred(str(item.wheel.version)))
            found = preferred_links(item.wheel, links, environment)
            keys = {link: key_of(item.folder, link) or "" for link in found}
            rivals[item.key] |= set(filter(None, keys.values()))
            unmarked = {key for link, key in keys.items() if link.yanked is None}
            warned[shadow_warning(item.wheel, links, environment)] = unmarked

    if not (log := _enter(pages, plan.destination, receipt, rivals)):
        return receipt
    follow(pages, plan.destination, Records(others=rivals))
    marks = log.marks(read_yanks(pages.store))
    marked = {key for keys in warned.values() for key in keys if marks.get(key) == SUPERSEDED}
    warnings = [
        each for each in receipt.warnings if not (each in warned and warned[each] <= marked)
    ]
    if marked:
        names = words.some(sorted(map(name_of, marked)))
        warnings.append(
            f"Marked {names} as superseded: pip would have preferred that to this build."
        )
    return receipt.replace(warnings=tuple(warnings))


def _enter(
    pages: Pages, destination: Destination, receipt: Receipt, rivals: dict[str, set[str]]
) -> RivalLog | None:
    """Log a promotion's files that have rivals, and those rivals. None if there is no such file."""
    log = read_rivals(pages.store)
    known, entries = log.keys(), list(entries_of(receipt, destination))
    new = set[str]().union(*rivals.values()) - known
    names = [name_of(key) for key in new]
    holders = holders_of(pages.store, destination, names).values() if new else ()
    earlier = read_all(pages.store, destination, {x for held in holders for x in held.unexpired})
    theirs = [
        x for each in earlier for x in entries_of(each.receipt, destination) if x[1].key in new
    ]
    series = {*log.series, *(name for name, _ in theirs)}
    ours = [
        (name, file)
        for name, file in entries
        if file.key in known or (name in series and file.key in rivals)
    ]
    with suppress(Refused):
        if ours or theirs:
            both = theirs + ours
            return update_record(
                pages.store, RIVALS, RivalLog, lambda x: x.plus(both), pages.after_write
            )
    return None


def forget(pages: Pages, removed: Collection[str]) -> set[str]:
    """Take removed files out of the log, and return the keys of the rivals that they had."""
    if rivals := read_rivals(pages.store).rivals_of(removed):
        update_record(pages.store, RIVALS, RivalLog, lambda x: x.minus(removed), pages.after_write)
    return rivals
