"""Keeping yanked files out of the sight of another tool that generates the pages.

A hidden file lies in the ledger's folder, under a name that no generator takes for a wheel. That
copy outlives an unyank, so a yank and an unyank that overlap can never delete one copy each.
"""

from collections.abc import Collection
from contextlib import suppress

from bot.errors import Unavailable
from bot.index.catalog import holders_of
from bot.index.desired import in_waves
from bot.index.following import wheels_for_order
from bot.index.ledger import read_yanks
from bot.index.pages import AfterWrite, tries
from bot.index.plan import released_sha256
from bot.store.base import SourceChanged, Store, TargetChanged, in_parallel
from bot.wheels.layout import Destination, name_of
from bot.wheels.yanks import Holders, hidden_key


def misplaced(store: Store, destination: Destination, keys: Collection[str]) -> dict[str, bool]:
    """The files that are not where the yanks put them: True if one must be hidden, else False.

    A yanked file stays in sight if a later promotion has released it again.
    """
    log = read_yanks(store)
    marks, yanked = log.marks(), log.yanked_receipts()
    keys = sorted(marks.keys() & keys)
    holders = holders_of(store, destination, [name_of(key) for key in keys])

    def fault(key: str) -> bool | None:
        held = holders.get(key, Holders())
        if held.removed:
            return None
        if marks[key] is not None and not destination.pages and yanked >= set(held.unexpired):
            return True if store.stat(key) else None
        return False if store.stat(hidden_key(key)) and not store.stat(key) else None

    faults = zip(keys, in_parallel(fault, keys), strict=True)
    return {key: hide for key, hide in faults if hide is not None}


def place_files(
    store: Store,
    destination: Destination,
    keys: Collection[str],
    after_write: AfterWrite = lambda key: None,
) -> None:
    """Hide files hosts first, and bring them back dependencies first. It is safe to repeat."""
    foreign: set[str] = set()

    def copy(source: str, target: str) -> bool:
        """True once the target has the source's bytes. It is never overwritten."""
        if (info := store.stat(source)) is None:
            return False
        sha256 = released_sha256(store, source, info)
        if store.stat(target) is None:
            store.copy(store, source, info, target, sha256)
            after_write(target)
            with suppress(Unavailable):  # An earlier try may have been killed amid its copy.
                store.abort_uploads({target: info.size}, interrupted=[target])
        return (there := store.stat(target)) is not None and (
            released_sha256(store, target, there) == sha256
        )

    def hide(key: str) -> None:
        if copy(key, hidden_key(key)):
            store.delete([key])
            after_write(key)
        else:
            foreign.add(key)

    # The log is read again after the moves, since the opposite command may have come meanwhile.
    for _ in tries(store.url):
        if not (faults := misplaced(store, destination, {*keys} - foreign)):
            return
        wheels = wheels_for_order(store, keys)
        with suppress(SourceChanged, TargetChanged):
            for wave in reversed(in_waves(filter(faults.get, faults), wheels)):
                in_parallel(hide, wave)
            for wave in in_waves((key for key in faults if not faults[key]), wheels):
                in_parallel(lambda key: copy(hidden_key(key), key), wave)
