"""A cell: one value of each axis of a build matrix. Its wheels ship whole or not at all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from bot.model import Model


@dataclass(frozen=True, slots=True)
class Cell:
    platform: str
    python: str
    ref: str
    axes: tuple[tuple[str, str], ...] = ()
    """The axes of the channel's `matrix`, as names and values, sorted."""

    @classmethod
    def of(cls, document: Any) -> Self:
        """Build a cell from the platform, Python, ref and axes of a manifest or receipt entry."""
        axes = tuple(sorted(document.axes.items()))
        return cls(document.platform, document.python, document.ref, axes)

    @classmethod
    def named(cls, values: Mapping[str, str], axes: Iterable[str]) -> Self:
        """Build a cell from placeholder values. `axes` names the `matrix` axes to include."""
        own = tuple((name, values[name]) for name in sorted(axes) if name in values)
        return cls(values["platform"], values["python"], values["ref"], own)

    @property
    def key(self) -> tuple[str, ...]:
        """The cell's Python, ref and axes, without its platform. Stored ids are built from this."""
        return self.python, self.ref, *map("=".join, self.axes)

    @property
    def label(self) -> str:
        return f"{self.platform} {self.short_label}"

    @property
    def short_label(self) -> str:
        """The cell's label without its platform, such as `py3.12 main`."""
        return f"py{' '.join(self.key)}"

    @property
    def values(self) -> dict[str, str]:
        """Map each axis name, including `platform`, `python` and `ref`, to the cell's value."""
        return dict(self.axes, platform=self.platform, python=self.python, ref=self.ref)

    @property
    def fields(self) -> dict[str, Any]:
        """The cell's fields as they appear in JSON records."""
        axes = dict(self.axes)
        return {"platform": self.platform, "python": self.python, "ref": self.ref, "axes": axes}


def short_labels(cells: Iterable[Cell]) -> dict[Cell, str]:
    """Map each cell to a label, which names the platform only if the cells have several."""
    listed = list(cells)
    several = len({cell.platform for cell in listed}) > 1
    return {cell: cell.label if several else cell.short_label for cell in listed}


class AboutCell(Model):
    """The base of models that have a cell's platform, Python, ref and axes as fields."""

    platform: str
    python: str
    ref: str
    axes: dict[str, str] = {}

    @property
    def cell(self) -> Cell:
        return Cell.of(self)

    @property
    def label(self) -> str:
        return self.cell.label
