"""Counts, lists, times and columns as text, for checks, the command line and the dashboard."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], limit: int = 3) -> str:
    """Join the first `limit` distinct names, and count the rest: "a, b, c and 2 more"."""
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def split_names(text: str) -> list[str]:
    """Split text into names at semicolons, commas and spaces."""
    return [name for name in re.split(r"[;,\s]+", text) if name]


def version_placeholder(project: str) -> str:
    """Return the placeholder and step output name for a project's version: `torch_version`."""
    return f"{project.lower().replace('-', '_').replace('.', '_')}_version"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds // 60:.0f} min"
    return f"{seconds // 3600:.0f} h" if seconds < 3 * 86400 else f"{seconds // 86400:.0f} days"


def moment(value: datetime) -> str:
    return f"{value.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"


def columns(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """Align rows in columns. `alignments` has `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()


def fold(rows: Iterable[Sequence[str]], order: Iterable[int]) -> list[tuple[tuple[str, ...], ...]]:
    """Merge rows that differ in only one column, for each column of `order` in turn.

    Each result has a tuple of values per column, and every combination of those is an input row.
    """
    folded = [tuple[tuple[str, ...], ...]((value,) for value in row) for row in rows]
    for column in order:
        groups: dict[tuple[tuple[str, ...], ...], list[str]] = {}
        for row in folded:
            groups.setdefault(row[:column] + row[column + 1 :], []).extend(row[column])
        folded = [(*k[:column], tuple(values), *k[column:]) for k, values in groups.items()]
    return folded


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
