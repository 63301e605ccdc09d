"""The record of builds whose versions do not sort in the order of their runs.

Local versions are compared as text, so `+rocm7.15` outranks the later `+rocm10.1`, and commit
hashes rank by chance.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from packaging.version import Version

from bot.model import Model
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import parse_name
from bot.wheels.pages import SUPERSEDED
from bot.wheels.receipt import CellRecord, Receipt
from bot.wheels.yanks import YankLog


class Rival(Model):
    """One cell's release of a file."""

    key: str
    group: str
    """Its page and its public version."""
    cell: str
    receipt_id: str
    run_id: int

    @property
    def version(self) -> Version:
        return version_of(self.key)


class RivalLog(Model):
    """It has every release of each group in which two of one cell were ever out of order."""

    schema_version: Literal[1] = 1
    rivals: tuple[Rival, ...] = ()

    @property
    def keys(self) -> set[str]:
        return {each.key for each in self.rivals}

    def around(self, keys: Collection[str]) -> "RivalLog":
        """Only the groups that have one of these files."""
        groups = {each.group for each in self.rivals if each.key in keys}
        return self.replace(rivals=tuple(each for each in self.rivals if each.group in groups))

    def plus(self, rivals: Iterable[Rival]) -> "RivalLog":
        return self.replace(rivals=tuple(dict.fromkeys([*self.rivals, *rivals])))

    def minus(self, keys: Collection[str]) -> "RivalLog":
        return self.replace(rivals=tuple(each for each in self.rivals if each.key not in keys))

    def marks(self, yanks: YankLog) -> dict[str, str | None]:
        """By key, the mark of each file that this log or the yanks mention.

        A file is superseded if, in each cell that has it, a later run has a lower version that is
        not yanked.
        """
        marks, yanked = yanks.marks(), yanks.yanked_receipts()
        live = (x for x in self.rivals if x.receipt_id not in yanked and marks.get(x.key) is None)
        superseded, current = set[str](), set[str]()
        lowest: dict[tuple[str, str], Version] = {}
        # Within a run the highest comes first, so that none supersedes another of that run.
        for each in sorted(live, key=lambda each: (each.run_id, each.version), reverse=True):
            low = lowest.get((each.group, each.cell), version := each.version)
            (superseded if low < version else current).add(each.key)
            lowest[each.group, each.cell] = min(low, version)
        return dict.fromkeys(self.keys) | marks | dict.fromkeys(superseded - current, SUPERSEDED)


def rivals_in(receipts: Iterable[Receipt], destination: Destination) -> list[Rival]:
    return [
        Rival(
            key=key,
            group=group_of(destination, key),
            cell=_cell(receipt, cell),
            receipt_id=receipt.id,
            run_id=receipt.run_id,
        )
        for receipt in receipts
        for cell in receipt.cells
        for _, key in filter(None, (destination.locate(file.url) for file in cell.files))
    ]


def group_of(destination: Destination, key: str) -> str:
    return f"{destination.page_of(key)}{version_of(key).public}"


def _cell(receipt: Receipt, cell: CellRecord) -> str:
    builder = receipt.repository.lower(), receipt.channel, receipt.workflow
    axes = sorted(map("=".join, cell.axes.items()))
    return " ".join([*builder, cell.platform, cell.python, cell.ref, *axes])


def version_of(key: str) -> Version:
    parsed = parse_name(name_of(key))
    return parsed.version if parsed else Version("0")
