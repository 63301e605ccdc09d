"""Whether a policy's pattern and a name in a workflow file can stand for the same text."""

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import lru_cache

from bot.doctor.mending import LEVEL
from bot.policy.patterns import PLACEHOLDER

EXPRESSION = "\N{HORIZONTAL ELLIPSIS}"
"""What stands for an expression in a name."""

_EXPRESSION = re.compile(r"\$\{\{(?:'[^']*'|[^'])*?\}\}")
_BETWEEN_LEVELS = "\n"


class Wildcard(Enum):
    """A stretch of a pattern that is not fixed."""

    WORD = auto()
    LEVEL = auto()
    TEXT = auto()

    def takes(self, character: str) -> bool:
        if self is Wildcard.WORD:
            return not character.isspace()
        return self is Wildcard.TEXT or character != _BETWEEN_LEVELS


Pieces = tuple[str | Wildcard, ...]
"""A pattern as single characters and gaps."""


def blanked(name: str) -> str:
    """A name of a workflow file, with `EXPRESSION` for each of its expressions."""
    return _EXPRESSION.sub(EXPRESSION, name.strip()).replace("\n", " ")


def job_pieces(pattern: str, spaced: Collection[str]) -> Pieces:
    """`spaced` names the placeholders whose values may hold spaces."""
    pieces: list[str | Wildcard] = []
    for place, part in enumerate(PLACEHOLDER.split(pattern.replace(LEVEL, _BETWEEN_LEVELS))):
        pieces += [Wildcard.LEVEL if part in spaced else Wildcard.WORD] if place % 2 else part
    return tuple(pieces)


def star_pieces(pattern: str) -> Pieces:
    return tuple(Wildcard.TEXT if c == "*" else c for c in pattern.replace(LEVEL, _BETWEEN_LEVELS))


@lru_cache(maxsize=4096)
def overlaps(pattern: Pieces, name: str, *, surely: bool = False) -> bool:
    """True if some text fits both, each expression of the name standing for any text.

    With `surely`, an expression stands only where the pattern has a gap, so that the file itself
    shows all of the pattern's fixed text.
    """
    text = name.replace(LEVEL, _BETWEEN_LEVELS)
    seen, waiting = {(0, 0)}, [(0, 0)]
    while waiting:
        i, j = waiting.pop()
        piece, character = pattern[i] if i < len(pattern) else "", text[j : j + 1]
        steps = []
        if isinstance(piece, Wildcard):
            steps.append((i + 1, j))
            if character and piece.takes(character):
                steps.append((i, j + 1))
        elif character == EXPRESSION:
            steps += [] if surely else [(i, j + 1), (i + len(piece), j)]
        elif piece and piece == character:
            steps.append((i + 1, j + 1))
        waiting += (step for step in steps if step not in seen)
        seen.update(steps)
    return (len(pattern), len(text)) in seen
