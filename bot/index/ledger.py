"""The folder of a release store that holds its receipts and yanks."""

import re
from typing import TypeVar

from pydantic import ValidationError

from bot.errors import BadInput, Refused, first_problem
from bot.model import Model
from bot.store.base import Store
from bot.wheels.manifest import SEGMENT
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog

# No project's name starts with an underscore, so no page can collide with these.
RECEIPTS = "_wheelgate/receipts/"
DRAFTS = "_wheelgate/drafts/"
"""Receipts as they stood before a promotion's first page, so that no link is without a record."""
YANKS = "_wheelgate/yanks.json"

M = TypeVar("M", bound=Model)


def receipt_key(receipt_id: str, folder: str = RECEIPTS) -> str:
    if not re.fullmatch(SEGMENT, receipt_id):
        raise BadInput(f"{receipt_id[:60]!r} is not a receipt's id. One looks like 4711-9f3a2c1e.")
    return f"{folder}{receipt_id}.json"


def receipt_keys(store: Store) -> list[str]:
    return sorted(key for key in store.walk(RECEIPTS) if key.endswith(".json"))


def unfinished_keys(store: Store) -> list[str]:
    """The drafts of promotions that have no receipt."""
    drafts = [key for key in store.walk(DRAFTS) if key.endswith(".json")]
    done = {DRAFTS + key.removeprefix(RECEIPTS) for key in receipt_keys(store)}
    return sorted(set(drafts) - done)


def encode(record: Model) -> bytes:
    return record.model_dump_json(indent=2).encode() + b"\n"


def read_receipt(store: Store, key: str) -> Receipt | None:
    blob = store.read(key)
    return _decode(Receipt, blob.data, store.url + key) if blob else None


def read_yanks(store: Store) -> tuple[YankLog, str | None]:
    """The log and its ETag."""
    blob = store.read(YANKS)
    return (
        (_decode(YankLog, blob.data, store.url + YANKS), blob.etag) if blob else (YankLog(), None)
    )


def _decode(kind: type[M], data: bytes, url: str) -> M:
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        raise Refused(
            f"{url} is unreadable ({first_problem(error)}). Restore it, or upgrade wheelgate."
        ) from None
