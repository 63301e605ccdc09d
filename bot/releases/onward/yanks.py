"""A yank follows the files into every channel that took them. It needs only the stores."""

from collections.abc import Iterable, Sequence

from bot.errors import Refused, WheelgateError
from bot.index.ledger import publication_ids, read_yanks
from bot.index.records import read_all
from bot.index.yanks import set_yanked, unmarked_note
from bot.releases.model import Decision
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankRecord


def follow_yank(
    onward: Destination, receipt_id: str, yank: Decision, *, again: bool = False
) -> list[tuple[Receipt, YankRecord]]:
    """Yank the promotions of a store that came from a receipt.

    `again` includes those that its log already has, whose pages may yet lack their marks.
    """
    store = open_store(onward.home)
    if not (ids := publication_ids(store, f"{receipt_id}-")):
        return []
    found = read_all(store, onward, ids if again else ids - read_yanks(store).yanked_receipts())
    taken = [each.receipt for each in found if each.receipt.came_from(receipt_id)]
    return [(each, set_yanked(onward, each.id, True, **vars(yank))) for each in taken]


def follow(others: Sequence[Destination], receipt_id: str, yank: Decision | None) -> list[str]:
    """Take a yank into other stores, and say what came of it. An unyank is not taken along."""
    notes = []
    for each in others:
        try:
            if yank:
                for taken, record in follow_yank(each, receipt_id, yank, again=True):
                    notes.append(f"{taken.id}, in channel {taken.channel}, is yanked with it.")
                    notes += filter(None, [unmarked_note(each, record)])
            else:
                yanked = sorted(read_yanks(open_store(each.home)).yanked_receipts())
                later = (name for name in yanked if name.startswith(f"{receipt_id}-"))
                notes += [f"{name} came from it, and stays yanked." for name in later]
        except WheelgateError as error:
            notes.append(
                f"{error} If that store took the release, the server yanks it there later."
            )
    return notes


def follow_all_yanks(onward: Destination, upstream: Iterable[Destination]) -> list[Receipt]:
    """Catch up on the yanks of the channels before this one, as after a crash between the two."""
    logs = [read_yanks(open_store(each.home)) for each in upstream]
    standing = (log.standing(each) for log in logs for each in sorted(log.yanked_receipts()))
    yanks = filter(None, standing)
    return [r for y in yanks for r, _ in follow_yank(onward, y.receipt_id, Decision.of(y))]


def refuse_if_yanked_upstream(destinations: Sequence[Destination], receipt: Receipt) -> None:
    """Raises Refused for an unyank that a yank before it would undo again."""
    for destination in destinations if receipt.origins else ():
        yanked = read_yanks(open_store(destination.home)).yanked_receipts()
        if first := next((each for each in receipt.origins if each.receipt_id in yanked), None):
            raise Refused(
                f"{receipt.id} came from {first.receipt_id}, which is yanked. Unyank that first."
            )
