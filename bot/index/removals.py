"""Recording in receipts which cells and files retention has removed. This is never undone."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from bot.errors import Unavailable
from bot.index.ledger import DRAFTS, RECEIPTS, Publication, receipt_key
from bot.index.pages import tries
from bot.model import Model
from bot.store.base import Store, TargetChanged
from bot.wheels.layout import Destination, name_of
from bot.wheels.receipt import Receipt, Removal
from bot.wheels.yanks import Holders


class RemovalMarks(Model):
    """The cells and files of one receipt or draft that retention removes."""

    id: str
    draft: bool
    removal: Removal
    places: frozenset[tuple[int, int | None]]
    """What is removed, by position in the receipt: (cell, None) or (cell, file)."""

    @classmethod
    def of(cls, publication: Publication) -> Self:
        receipt = publication.receipt
        assert receipt.removal
        parts = _parts(receipt.model_dump())
        places = frozenset(place for place, part in parts.items() if part["removed_at"])
        draft = not publication.finished
        return cls(id=receipt.id, draft=draft, removal=receipt.removal, places=places)

    def write(self, store: Store) -> None:
        """Mark the removal in the receipt's raw JSON, so that a newer wheelgate's fields stay."""
        key = receipt_key(self.id, DRAFTS if self.draft else RECEIPTS)
        removal = self.removal.model_dump(mode="json")
        for _ in tries(store.url + key):
            if (blob := store.read(key)) is None:
                raise Unavailable(f"{store.url}{key} is gone. Restore it.")
            document = json.loads(blob.data)
            parts, stored = _parts(document), document.get("removal") or {}
            marked = frozenset(place for place, part in parts.items() if part.get("removed_at"))
            if marked == self.places and stored.get("finished"):
                removal["finished"] = True
            if marked - self.places or (marked, stored) == (self.places, removal):
                return  # Another replica has come as far, or further.
            for place in self.places - marked:
                parts[place]["removed_at"] = removal["at"]
            data = json.dumps(document | {"removal": removal}, indent=2).encode() + b"\n"
            with suppress(TargetChanged):
                store.swap(key, data, blob.etag)
                return


def _parts(receipt: dict[str, Any]) -> dict[tuple[int, int | None], dict[str, Any]]:
    """Index a receipt's JSON by position: (cell, None) for a cell, and (cell, file) for a file."""
    parts: dict[tuple[int, int | None], dict[str, Any]] = {}
    for at, cell in enumerate(receipt["cells"]):
        parts[at, None] = cell
        parts |= {(at, number): file for number, file in enumerate(cell.get("files", ()))}
    return parts


def removed_files(receipts: Iterable[Receipt], destination: Destination) -> set[str]:
    """Return the store keys of the files that these receipts mark as removed."""
    files = (file for r in receipts if r.removal for file in r.files if file.removed_at)
    return {place[1] for file in files if (place := destination.locate(file.url))}


def removed_names(destination: Destination, holders: Mapping[str, Holders]) -> set[tuple[str, str]]:
    """Return each removed file's index and name, which identify it even after a layout change."""
    urls = (destination.home + key for key, held in holders.items() if held.removed)
    return {(index, name_of(key)) for index, key in filter(None, map(destination.locate, urls))}
