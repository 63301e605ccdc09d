"""A cell: one value of each axis of a build matrix. Its wheels ship whole or not at all."""

from dataclasses import dataclass
from typing import Any, Self

from bot.model import Model


@dataclass(frozen=True, slots=True)
class Cell:
    platform: str
    python: str
    ref: str
    axes: tuple[tuple[str, str], ...] = ()
    """Further axes, as names and values."""

    @classmethod
    def of(cls, document: Any) -> Self:
        """The cell that a manifest, evidence or a receipt's record names."""
        return cls(document.platform, document.python, document.ref)

    @property
    def key(self) -> tuple[str, ...]:
        """Its identity among the cells of one workflow. Stored ids are made from it."""
        return self.python, self.ref, *map("=".join, self.axes)

    @property
    def label(self) -> str:
        return f"{self.platform} {self.short_label}"

    @property
    def short_label(self) -> str:
        """The label for places where the platform is known."""
        return f"py{' '.join(self.key)}"

    @property
    def values(self) -> dict[str, str]:
        """The value of each axis, by its name in placeholders and in JSON."""
        return {
            "platform": self.platform,
            "python": self.python,
            "ref": self.ref,
            **dict(self.axes),
        }


class AboutCell(Model):
    """The base of what holds a cell's axes as fields of its own JSON."""

    platform: str
    python: str
    ref: str

    @property
    def cell(self) -> Cell:
        return Cell.of(self)

    @property
    def label(self) -> str:
        return self.cell.label
