"""The record of yanks in a release store, from which each link's mark follows."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from bot.model import Model
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt, ReleasedFile


class YankRecord(Model):
    receipt_id: str
    yanked: bool
    actor: str
    reason: str
    at: datetime
    files: tuple[str, ...]
    """The keys of the files that it marks, or whose mark it lifts."""


class YankLog(Model):
    schema_version: Literal[1] = 1
    records: tuple[YankRecord, ...] = ()
    """Oldest first."""

    def marks(self) -> dict[str, str | None]:
        """Each file's latest mark, by key: why it is yanked, or None if that was undone."""
        return {
            key: record.reason if record.yanked else None
            for record in self.records
            for key in record.files
        }

    def yanked_receipts(self) -> set[str]:
        latest = {record.receipt_id: record.yanked for record in self.records}
        return {receipt_id for receipt_id, yanked in latest.items() if yanked}

    def repeated_by(self, record: YankRecord) -> YankRecord | None:
        """The promotion's latest record, if the new one would change nothing."""
        last = next((r for r in reversed(self.records) if r.receipt_id == record.receipt_id), None)
        if last is None or last.yanked != record.yanked:
            return None
        marks = self.marks()
        settled = all((marks.get(key) is not None) == record.yanked for key in record.files)
        return last if settled else None


def placed_files(receipt: Receipt, destination: Destination) -> dict[str, tuple[str, ReleasedFile]]:
    """By key, each of a receipt's files in this destination, with its index."""
    placed: dict[str, tuple[str, ReleasedFile]] = {}
    for file in (file for cell in receipt.cells for file in cell.files):
        if place := destination.locate(file.url):
            index, key = place
            if key not in placed or not file.kept:
                placed[key] = index, file
    return placed


def files_to_yank(
    receipt: Receipt, everything: Iterable[Receipt], log: YankLog, destination: Destination
) -> list[str]:
    """The keys of a promotion's files, but for those that a live one or another pipeline holds."""
    gone = log.yanked_receipts() | {receipt.id}
    live: set[str] = set()
    ours: set[str] = set()
    for other in everything:
        placed = placed_files(other, destination)
        ours.update(key for key, (_, file) in placed.items() if not file.kept)
        if other.id not in gone:
            live.update(placed)
    return [key for key in placed_files(receipt, destination) if key in ours and key not in live]
