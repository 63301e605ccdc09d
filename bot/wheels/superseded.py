"""The record of builds whose versions do not sort in the order of their runs.

Local versions are compared as text, so `+rocm7.15` outranks the later `+rocm10.1`, and commit
hashes rank by chance.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Literal

from packaging.version import Version

from bot.model import Model
from bot.wheels.layout import Destination, folder_of, name_of
from bot.wheels.metadata import parse_name
from bot.wheels.pages import SUPERSEDED
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankLog


class Rival(Model):
    """One promotion's release of a file."""

    key: str
    receipt_id: str
    run_id: int

    @property
    def version(self) -> Version:
        parsed = parse_name(name_of(self.key))
        return parsed.version if parsed else Version("0")


Entry = tuple[str, Rival]
"""A file, with the name of its series."""


class RivalLog(Model):
    schema_version: Literal[1] = 1
    series: dict[str, tuple[Rival, ...]] = {}
    """A series is one cell's builds of one public version of a project."""

    def keys(self) -> set[str]:
        return {rival.key for rivals in self.series.values() for rival in rivals}

    def rivals_of(self, keys: Collection[str]) -> set[str]:
        """The keys of every series that has one of these."""
        groups = ({rival.key for rival in rivals} for rivals in self.series.values())
        return {key for group in groups if not group.isdisjoint(keys) for key in group}

    def plus(self, entries: Iterable[Entry]) -> "RivalLog":
        series = {name: dict.fromkeys(rivals) for name, rivals in self.series.items()}
        for name, rival in entries:
            series.setdefault(name, {})[rival] = None
        return self.replace(series={name: tuple(rivals) for name, rivals in series.items()})

    def minus(self, keys: Collection[str]) -> "RivalLog":
        left = ((name, x) for name, xs in self.series.items() for x in xs if x.key not in keys)
        return RivalLog().plus(left)

    def marks(self, yanks: YankLog) -> dict[str, str | None]:
        """By key, the mark of each file that this log or the yanks mention.

        A file is superseded if, in each series that has it, a later run has a lower version that
        is not yanked.
        """
        marks, yanked = yanks.marks(), yanks.yanked_receipts()
        superseded, current = set[str](), set[str]()
        for rivals in self.series.values():
            live = [x for x in rivals if x.receipt_id not in yanked and marks.get(x.key) is None]
            lowest = None
            for _, run in groupby(sorted(live, key=lambda x: -x.run_id), lambda x: x.run_id):
                versions = {rival.key: rival.version for rival in run}
                for key, version in versions.items():
                    (superseded if lowest and lowest < version else current).add(key)
                lowest = min(filter(None, (lowest, *versions.values())))
        return dict.fromkeys(self.keys()) | marks | dict.fromkeys(superseded - current, SUPERSEDED)


def entries_of(receipt: Receipt, destination: Destination) -> Iterator[Entry]:
    for cell in receipt.cells:
        axes = sorted(map("=".join, cell.axes.items()))
        builder = receipt.repository.lower(), receipt.channel, receipt.workflow
        for file in cell.files:
            if (place := destination.locate(file.url)) and (parsed := parse_name(file.name)):
                series = folder_of(*place), parsed.version.public, *builder
                name = " ".join([*series, cell.platform, cell.python, cell.ref, *axes])
                yield name, Rival(key=place[1], receipt_id=receipt.id, run_id=receipt.run_id)
