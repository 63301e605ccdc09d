"""Repeating a yank in the onward channels that copied the release. No database is needed."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from bot import words
from bot.errors import Refused, WheelgateError
from bot.index.ledger import list_promotions, read_yanks, run_of
from bot.index.records import read_publications
from bot.index.yanks import set_all_yanked, unmarked_note
from bot.policy.model import Policy
from bot.releases.model import Decision
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt


def _earlier_ids(promotion_id: str) -> set[str]:
    """Return the prefixes of a promotion's id. The ids of its upstream releases are among them."""
    parts = promotion_id.split("-")
    return {"-".join(parts[:end]) for end in range(2, len(parts))}


def _yank_copies(onward: Destination, ids: Collection[str], yank: Decision) -> list[str]:
    """Yank an onward store's copies of the receipts `ids`, and return notes for the user."""
    store, runs = open_store(onward.home), set(map(run_of, ids))
    listed = (copy_id for run in runs for copy_id in list_promotions(store, f"{run}-"))
    found = read_publications(store, onward, [id_ for id_ in listed if _earlier_ids(id_) & {*ids}])
    taken = [begun.receipt for begun in found if any(map(begun.receipt.came_from, ids))]
    if not taken:
        return []
    records = set_all_yanked(onward, [receipt.id for receipt in taken], True, **vars(yank))
    names, verb = words.some(receipt.id for receipt in taken), "are" if taken[1:] else "is"
    notes = [f"{names}, in channel {taken[0].channel}, {verb} yanked with it."]
    return notes + list(filter(None, (unmarked_note(onward, record) for record in records)))


def repeat_onward(
    others: Sequence[Destination], ids: Collection[str], yank: Decision | None
) -> list[str]:
    """Repeat a yank of the receipts `ids` in the onward stores, and return notes for the user.

    For an unyank, `yank` is None: nothing changes, and the notes name the copies that stay yanked.
    """
    notes = []
    for other in others:
        try:
            if yank:
                notes += _yank_copies(other, ids, yank)
                continue
            yanked = sorted(read_yanks(open_store(other.home)).yanked_receipts())
            if later := [copy_id for copy_id in yanked if _earlier_ids(copy_id) & {*ids}]:
                verb = "stay" if later[1:] else "stays"
                notes.append(f"{words.some(later)} came from it, and {verb} yanked.")
        except WheelgateError as error:
            notes.append(
                f"{error} If that store took the release, the server yanks it there later."
            )
    return notes


def rewritten_notes(
    policy: Policy, yanked: Sequence[Receipt], channels: Sequence[str]
) -> list[str]:
    """Name the unyanked releases that were repackaged from the `yanked` releases of `channels`.

    Releases repackaged from their onward copies count too. None is yanked automatically, since a
    release candidate may be yanked just because its final version is out.
    """
    ids, notes = {receipt.id for receipt in yanked}, []
    for name, channel in policy.channels.items():
        source = channel.rewrites
        if not source or {*channels}.isdisjoint([source, *policy.upstream(source)]):
            continue
        try:
            store = open_store(channel.destination.home)
            live = list_promotions(store).keys() - read_yanks(store).yanked_receipts()
            found = read_publications(store, channel.destination, live)
        except WheelgateError as error:
            notes.append(f"{error} Check whether channel {name} has a release rewritten from it.")
            continue
        if finals := [begun.receipt.id for begun in found if _originals(begun.receipt) & ids]:
            notes.append(
                f"Channel {name} still serves what was rewritten from it. If that has the same "
                f"fault, run: wheelgate yank {','.join(finals)}"
            )
    return notes


def _originals(receipt: Receipt) -> set[str]:
    """Return the ids of the releases that a receipt was repackaged from, and of their sources."""
    direct = {cell.rewritten_from for cell in receipt.cells if cell.rewritten_from}
    return direct.union(*map(_earlier_ids, direct))


def catch_up(onward: Destination, upstream: Sequence[Destination], live: Sequence[str]) -> bool:
    """Yank each `live` onward promotion whose upstream release is yanked, as after a crash.

    Returns True if any was yanked. If none needs it, only the upstream yank logs are read.
    """
    sources = {earlier for copy_id in live for earlier in _earlier_ids(copy_id)}
    missed = defaultdict(list)
    for log in (read_yanks(open_store(where.home)) for where in upstream):
        for yank in filter(None, map(log.standing, log.yanked_receipts() & sources)):
            missed[Decision.of(yank)].append(yank.receipt_id)
    return bool([note for yank, ids in missed.items() for note in _yank_copies(onward, ids, yank)])


def refuse_if_yanked_upstream(others: Sequence[Destination], receipts: Sequence[Receipt]) -> None:
    """Refuse an unyank if the upstream release that a receipt was copied from is still yanked."""
    sources = {origin.receipt_id: receipt.id for receipt in receipts for origin in receipt.origins}
    if not sources:
        return
    for other in others:
        if yanked := sorted(read_yanks(open_store(other.home)).yanked_receipts() & {*sources}):
            raise Refused(
                f"{sources[yanked[0]]} came from {yanked[0]}, which is yanked. Unyank that first."
            )
