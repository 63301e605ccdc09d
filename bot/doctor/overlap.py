"""Matches a policy's globs against job, step and run names that contain `${{ }}` expressions."""

from bot.doctor.expressions import EXPRESSION_PATTERN
from bot.stars import matches_any

EXPRESSION = "\N{HORIZONTAL ELLIPSIS}"
"""The character that replaces each `${{ }}` expression in a job, step or run name."""


def blanked(name: str) -> str:
    """Replace each `${{ }}` expression in a job, step or run name with an ellipsis."""
    return EXPRESSION_PATTERN.sub(EXPRESSION, name.strip()).replace("\n", " ")


def overlaps(pattern: str, name: str) -> bool:
    """Whether a glob can match a name, where each ellipsis in the name stands for any text."""
    ours, theirs = pattern.split("*"), name.split(EXPRESSION)
    if len(ours) == 1 or len(theirs) == 1:
        return matches_any([pattern], name) or matches_any(["*".join(theirs)], pattern)
    # Each has a gap that can hold the other's middle, so only their ends must agree.
    starts, ends = sorted([ours[0], theirs[0]], key=len), sorted([ours[-1], theirs[-1]], key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
