"""Path patterns, with the meaning that they have in a GitHub workflow's `paths`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from bot.policy.values import BadValue

_PIECE = re.compile(r"(?:^|(?<=/))\*\*/|\*\*+|\[[A-Za-z0-9-]+\]|\\.|.", re.DOTALL)


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    parts, repeatable = [], False
    for piece in _PIECE.findall(pattern):
        if piece in ("?", "+") and repeatable:
            parts.append(piece)
        elif piece.startswith("*"):
            parts.append({"*": "[^/]*", "**/": "(?:.*/)?"}.get(piece, ".*"))
        elif piece.startswith("[") and piece != "[":
            parts.append(piece)
        else:
            parts.append(re.escape(piece[-1]))
        repeatable = piece[0] not in "*?+"
    return re.compile("".join(parts), re.DOTALL)


def check_glob(pattern: str) -> str:
    path = pattern.removeprefix("!")
    if not path or path.startswith(("/", "./")) or path.endswith("/"):
        raise BadValue(f"{pattern!r} matches no file. Write a path such as 'src/**' or '*.md'.")
    try:
        _compiled(path)
    except re.error as error:
        raise BadValue(f"{pattern!r} is not a path pattern: {error.msg}.") from None
    return pattern


def selects(patterns: Sequence[str], path: str) -> bool:
    """Whether patterns select a path. The last that matches decides, and one with `!` excludes."""
    for pattern in reversed(patterns):
        if _compiled(pattern.removeprefix("!")).fullmatch(path):
            return not pattern.startswith("!")
    return False
