"""The record of yanks in a release store, from which each link's mark follows."""

from datetime import datetime
from typing import Literal

from bot.model import Model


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
        """By key, the last word on a file: why it is yanked, or None if that was undone."""
        return {
            key: record.reason if record.yanked else None
            for record in self.records
            for key in record.files
        }

    def yanked_receipts(self) -> set[str]:
        latest = {record.receipt_id: record.yanked for record in self.records}
        return {receipt_id for receipt_id, yanked in latest.items() if yanked}
