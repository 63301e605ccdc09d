"""Wildcard patterns in which `*` matches any text, and no other character is special.

Users' test processes load this module too, so it must run on Python 3.7 and import nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def matches(pattern: str, text: str) -> bool:
    """Whether a whole text matches a pattern. It never backtracks across a `*`."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    start, end = len(first), len(text) - len(last)
    if start > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        if (start := text.find(piece, start, end)) < 0:
            return False
        start += len(piece)
    return True


def matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(matches(pattern, text) for pattern in patterns)
