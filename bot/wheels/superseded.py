"""Tracking released files that installers would wrongly prefer to a newer build.

Local versions are compared as text, so `+rocm7.15` sorts higher than the later `+rocm10.1`, and
commit hashes sort at random.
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
    """One cell's release of a file, recorded to compare its version with other builds' files."""

    key: str
    group: str
    """The file's project page and public version. Installers choose among the files of a group."""
    cell: str
    families: tuple[str, ...] = ()
    kept: bool = False
    """True if the cell kept the store's existing file, which may be another pipeline's."""
    receipt_id: str
    run_id: int

    @property
    def version(self) -> Version:
        return version_of(self.key)


class RivalLog(Model):
    """The released files of the public versions in which a newer build sorts below an older one."""

    schema_version: Literal[1] = 1
    rivals: tuple[Rival, ...] = ()

    @property
    def keys(self) -> set[str]:
        return {rival.key for rival in self.rivals}

    def competing_with(self, keys: Collection[str]) -> "RivalLog":
        """Return the entries with the same project page and public version as any of `keys`."""
        groups = {rival.group for rival in self.rivals if rival.key in keys}
        return self.replace(rivals=tuple(rival for rival in self.rivals if rival.group in groups))

    def plus(self, rivals: Iterable[Rival]) -> "RivalLog":
        return self.replace(rivals=tuple(dict.fromkeys([*self.rivals, *rivals])))

    def minus(self, keys: Collection[str]) -> "RivalLog":
        return self.replace(rivals=tuple(rival for rival in self.rivals if rival.key not in keys))

    def superseded(self, yanks: YankLog) -> set[str]:
        """Return the keys of the files to mark as superseded.

        A file is superseded if, for every cell and family that released it, a later run released a
        lower version that is not yanked. Another pipeline's file is never marked.
        """
        files, receipts = yanks.yanked_files(), yanks.yanked_receipts()
        live = (
            rival
            for rival in self.rivals
            if rival.receipt_id not in receipts and rival.key not in files
        )
        outdated, current = set[str](), set[str]()
        lowest: dict[tuple[str, str, str], Version] = {}
        # Within a run the highest comes first, so that none supersedes another of that run.
        for rival in sorted(live, key=lambda rival: (rival.run_id, rival.version), reverse=True):
            version = rival.version
            for target in ((rival.group, rival.cell, family) for family in rival.families or [""]):
                lowest[target] = min(lowest.get(target, version), version)
                (outdated if lowest[target] < version else current).add(rival.key)
        return (outdated - current) & {rival.key for rival in self.rivals if not rival.kept}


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
