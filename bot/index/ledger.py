"""The records in a release store's `_wheelgate/` folder: receipts, drafts and logs."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from bot.errors import BadInput, Refused, first_problem
from bot.index.pages import tries
from bot.model import Model
from bot.store.base import Store, TargetChanged
from bot.wheels.manifest import SEGMENT
from bot.wheels.receipt import Receipt
from bot.wheels.superseded import RivalLog
from bot.wheels.yanks import YankLog

# No project's name starts with an underscore, so no page can collide with these.
RECEIPTS = "_wheelgate/receipts/"
DRAFTS = "_wheelgate/drafts/"
"""The folder of drafts: receipts that are stored before the first file, so no file lacks one."""
YANKS = "_wheelgate/yanks.json"
RIVALS = "_wheelgate/superseded.json"

M = TypeVar("M", bound=Model)
_yank_logs: dict[str, tuple[YankLog | None, str | None]] = {}


@dataclass(frozen=True)
class Publication:
    """A promotion's stored receipt or, while the promotion is unfinished, its draft receipt."""

    receipt: Receipt
    finished: bool


def receipt_key(receipt_id: str, folder: str = RECEIPTS) -> str:
    if not re.fullmatch(SEGMENT, receipt_id):
        raise BadInput(f"{receipt_id[:60]!r} is not a receipt's id. One looks like 4711-9f3a2c1e.")
    return f"{folder}{receipt_id}.json"


def list_promotions(store: Store, start: str = "") -> dict[str, bool]:
    """Map each promotion id that begins with `start` to whether the promotion is finished."""
    return {
        found[1]: folder == RECEIPTS
        for folder in (DRAFTS, RECEIPTS)
        for key in store.walk(folder + start)
        if (found := re.fullmatch(f"{folder}({SEGMENT})[.]json", key))
    }


def run_of(receipt_id: str) -> int:
    """Return the id of the run with which a receipt's id starts, or 0 if it starts with none."""
    run = receipt_id.partition("-")[0]
    return int(run) if run.isdecimal() else 0


def read_receipt(store: Store, key: str) -> Receipt | None:
    return read_record(store, key, Receipt)[0]


def read_publication(store: Store, receipt_id: str) -> Publication | None:
    """Read a promotion's receipt or, if that is absent or unreadable, its draft."""
    try:
        if receipt := read_receipt(store, receipt_key(receipt_id)):
            return Publication(receipt, finished=True)
    except Refused:
        with suppress(Refused):
            if draft := read_receipt(store, receipt_key(receipt_id, DRAFTS)):
                return Publication(draft, finished=True)
        raise
    draft = read_receipt(store, receipt_key(receipt_id, DRAFTS))
    return Publication(draft, finished=False) if draft else None


def readable_publication(store: Store, receipt_id: str) -> Publication | None:
    """Read a promotion's receipt or draft, or return None if it is damaged. Audits report those."""
    with suppress(Refused):
        return read_publication(store, receipt_id)
    return None


def back_up_if_unreadable(store: Store, receipt: Receipt) -> None:
    """If the store's copy of `receipt` is unreadable, store `receipt` as the promotion's draft."""
    try:
        read_publication(store, receipt.id)
    except Refused:
        store.put(receipt_key(receipt.id, DRAFTS), encode(receipt))


def read_yanks(store: Store) -> YankLog:
    """Read the log of yanks. It is downloaded again only if its ETag has changed."""
    if (info := store.stat(YANKS)) is None:
        return YankLog()
    log, etag = _yank_logs.get(store.url, (None, None))
    if etag != info.etag:
        log, _ = _yank_logs[store.url] = read_record(store, YANKS, YankLog)
    return log or YankLog()


def read_rivals(store: Store) -> RivalLog:
    """Read `superseded.json`. If it is unreadable it counts as empty, so that yanks still work."""
    return read_or_empty(store, RIVALS, RivalLog)


def encode(record: Model) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def decode(data: bytes, kind: type[M], url: str) -> M:
    """Parse a stored record, or raise Refused."""
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        advice = "Restore it, or upgrade wheelgate."
        raise Refused(f"{url} is unreadable ({first_problem(error)}). {advice}") from None


def read_record(store: Store, key: str, kind: type[M]) -> tuple[M | None, str | None]:
    """Read a JSON record and its ETag from the store. Both are None if it does not exist."""
    blob = store.read(key)
    return (decode(blob.data, kind, store.url + key), blob.etag) if blob else (None, None)


def read_or_empty(store: Store, key: str, kind: type[M]) -> M:
    """Read a JSON record. One that is absent or unreadable has its model's defaults."""
    with suppress(Refused):
        return read_record(store, key, kind)[0] or kind()
    return kind()


def update_record(store: Store, key: str, kind: type[M], change: Callable[[M], M]) -> M:
    """Read, change and conditionally write a JSON record, retrying on a conflict.

    A record that does not exist yet starts from its model's defaults.
    """
    for _ in tries(store.url + key):
        found, etag = read_record(store, key, kind)
        if (new := change(old := found or kind())) == old:
            break
        with suppress(TargetChanged):
            store.swap(key, encode(new), etag)
            break
    return new
