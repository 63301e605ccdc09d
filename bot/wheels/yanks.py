"""A release store's log of yanks, which determines the links that are marked as yanked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from bot.errors import Refused
from bot.model import Model
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt, ReleasedFile


class Holders(Model):
    """The receipts that list one released file, and the file's retention state."""

    receipts: tuple[str, ...] = ()
    """The ids of the receipts that list the file, oldest first."""
    ours: bool = False
    """True if wheelgate copied the file to the store, and False if another pipeline did."""
    expired: tuple[str, ...] = ()
    """The ids of the receipts in which retention has removed the cells that list the file."""
    removed: bool = False
    """True once retention has begun to delete the file. Its name is never used again."""

    def __or__(self, other: "Holders") -> "Holders":
        return Holders(
            receipts=tuple(dict.fromkeys(self.receipts + other.receipts)),
            ours=self.ours or other.ours,
            expired=tuple(dict.fromkeys(self.expired + other.expired)),
            removed=self.removed or other.removed,
        )

    @property
    def unexpired(self) -> list[str]:
        expired = set(self.expired)
        return [holder for holder in self.receipts if holder not in expired]


class YankRecord(Model):
    receipt_id: str
    yanked: bool
    actor: str
    reason: str
    at: datetime
    files: tuple[str, ...]
    """The store keys of the files that this record yanks or unyanks."""


class YankLog(Model):
    schema_version: Literal[1] = 1
    records: tuple[YankRecord, ...] = ()
    """Every yank and unyank, oldest first."""

    def marks(self) -> dict[str, str | None]:
        """Map each file's key to its latest yank reason, or to None if the yank was undone."""
        return {
            key: record.reason if record.yanked else None
            for record in self.records
            for key in record.files
        }

    def yanked_files(self) -> set[str]:
        return {key for key, mark in self.marks().items() if mark is not None}

    def of(self, receipt_id: str) -> list[YankRecord]:
        """List each yank and unyank of a release, oldest first."""
        return [record for record in self.records if record.receipt_id == receipt_id]

    def standing(self, receipt_id: str) -> YankRecord | None:
        """Return the record that yanked a release, or None if the release is not yanked now."""
        return next((record for record in self.of(receipt_id)[-1:] if record.yanked), None)

    def yanked_receipts(self) -> set[str]:
        latest = {record.receipt_id: record.yanked for record in self.records}
        return {receipt_id for receipt_id, yanked in latest.items() if yanked}

    def plus(self, record: YankRecord) -> "YankLog":
        """Return the log with a record appended, unless that would change nothing."""
        marks, last = self.marks(), self.of(record.receipt_id)[-1:]
        settled = all((marks.get(key) is not None) == record.yanked for key in record.files)
        if settled and last and last[0].yanked == record.yanked:
            return self
        return self.replace(records=(*self.records, record))


def hidden_key(key: str) -> str:
    """Return the store key that a yanked file is moved to if another tool generates the pages."""
    return f"_wheelgate/yanked/{key}.yanked"


def placed_files(receipt: Receipt, destination: Destination) -> dict[str, tuple[str, ReleasedFile]]:
    """Map the store key of each of a receipt's files to its index prefix and its receipt entry."""
    placed: dict[str, tuple[str, ReleasedFile]] = {}
    for file in receipt.files:
        if place := destination.locate(file.url):
            index, key = place
            if key not in placed or not file.kept:
                placed[key] = index, file
    return placed


def expired_urls(receipt: Receipt) -> set[str]:
    """Return the URLs of a receipt's files that belong only to cells removed by retention."""
    if receipt.removal is None:
        return set()
    live = {file.url for cell in receipt.cells if not cell.removed_at for file in cell.files}
    return {file.url for file in receipt.files} - live


def spared_files(
    keys: Iterable[str], holders: Mapping[str, Holders], gone: Collection[str]
) -> dict[str, list[str]]:
    """Map each file that a yank must skip to the ids of the live receipts that list the file.

    Receipts in `gone` do not count as live. Another pipeline's files are always skipped.
    """
    held = {key: holders.get(key, Holders(ours=True)) for key in keys}
    live = {key: [holder for holder in held[key].unexpired if holder not in gone] for key in held}
    return {key: ids for key, ids in live.items() if ids or not held[key].ours}


def refuse_if_all_spared(
    ids: Sequence[str], keys: Collection[str], spared: Mapping[str, Sequence[str]]
) -> None:
    if len(spared) < len(keys):
        return
    fault = f"Yanking {', '.join(ids)} would change nothing"
    if not (others := min(filter(None, spared.values()), key=len, default=())):
        raise Refused(f"{fault}: every file is another pipeline's, which keep_released kept.")
    raise Refused(
        f"{fault}: every file is shared with a live release, such as {others[-1]}. "
        f"To yank them together, give {','.join([*ids, *others])}."
    )
