"""Path patterns, with the meaning that they have in a GitHub workflow's `paths`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from bot.linear import BadExpression, Expression, escape
from bot.policy.values import BadValue

_PIECE = re.compile(r"(?:^|(?<=/))\*\*/|\*\*+|\[[A-Za-z0-9-]+\]|\\.|.", re.DOTALL)


def _translated(pattern: str) -> str:
    parts, repeatable = [], False
    for piece in _PIECE.findall(pattern):
        if piece in ("?", "+") and repeatable:
            parts.append(piece)
        elif piece.startswith("*"):
            parts.append({"*": "[^/]*", "**/": "(?:.*/)?"}.get(piece, ".*"))
        elif piece.startswith("[") and piece != "[":
            parts.append(piece)
        else:
            parts.append(escape(piece[-1]))
        repeatable = piece[0] not in "*?+"
    return f"(?s:{''.join(parts)})"


@lru_cache(maxsize=256)
def _rules(patterns: tuple[str, ...]) -> list[tuple[bool, Expression]]:
    """Compile patterns into (includes, expression) pairs, with the last pattern first.

    Consecutive patterns that all include, or all exclude, share one expression.
    """
    runs = groupby(reversed(patterns), lambda pattern: not pattern.startswith("!"))
    return [
        (selected, Expression("|".join(_translated(pattern.removeprefix("!")) for pattern in run)))
        for selected, run in runs
    ]


def check_glob(pattern: str) -> str:
    path = pattern.removeprefix("!")
    if not path or path.startswith(("/", "./")) or path.endswith("/"):
        raise BadValue(
            f"{pattern[:80]!r} matches no file. Write a path such as 'src/**' or '*.md'."
        )
    try:
        Expression(_translated(path))
    except BadExpression as error:
        raise BadValue(f"{pattern[:80]!r} is not a path pattern: {error}.") from None
    return pattern


def selects(patterns: Sequence[str], path: str) -> bool:
    """Whether the patterns select a path. The last match decides, and a leading `!` excludes."""
    decisions = (selected for selected, rule in _rules(tuple(patterns)) if rule.matches(path))
    return next(decisions, False)
