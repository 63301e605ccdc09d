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
from bot.wheels.receipt import CellRecord, Receipt
from bot.wheels.yanks import YankLog


class Rival(Model):
    """One cell's release of a file."""

    key: str
    group: str
    """Its page and its public version."""
    cell: str
    families: tuple[str, ...] = ()
    kept: bool = False
    """The cell kept bytes that the store already had, which may be another pipeline's."""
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

    def superseded(self, yanks: YankLog) -> set[str]:
        """The keys of the files to mark.

        For each cell and family that has such a file, a later run has a lower version that is not
        yanked. Another pipeline's file is never among them.
        """
        files, receipts = yanks.yanked_files(), yanks.yanked_receipts()
        live = (x for x in self.rivals if x.receipt_id not in receipts and x.key not in files)
        outdated, current = set[str](), set[str]()
        lowest: dict[tuple[str, str, str], Version] = {}
        # Within a run the highest comes first, so that none supersedes another of that run.
        for each in sorted(live, key=lambda each: (each.run_id, each.version), reverse=True):
            version = each.version
            for target in ((each.group, each.cell, family) for family in each.families or [""]):
                lowest[target] = min(lowest.get(target, version), version)
                (outdated if lowest[target] < version else current).add(each.key)
        return (outdated - current) & {each.key for each in self.rivals if not each.kept}


def rivals_in(receipts: Iterable[Receipt], destination: Destination) -> list[Rival]:
    return [
        Rival(
            key=place[1],
            group=group_of(destination, place[1]),
            cell=_cell(receipt, cell) + (" musl" if "-musllinux" in file.name else ""),
            families=tuple(target.family for target in cell.targets),
            kept=file.kept,
            receipt_id=receipt.id,
            run_id=receipt.run_id,
        )
        for receipt in receipts
        for cell in receipt.cells
        for file in cell.files
        if (place := destination.locate(file.url))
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
