"""Whether a policy's pattern and a name in a workflow file can stand for the same text."""

from bot.doctor.expressions import EXPRESSION_PATTERN
from bot.policy.patterns import matches_any

EXPRESSION = "\N{HORIZONTAL ELLIPSIS}"
"""What stands for an expression in a name."""


def blanked(name: str) -> str:
    """Return a name of a workflow file, with `EXPRESSION` for each of its expressions."""
    return EXPRESSION_PATTERN.sub(EXPRESSION, name.strip()).replace("\n", " ")


def overlaps(pattern: str, name: str) -> bool:
    """Return whether some text fits both, if `*` and each expression stand for any text."""
    ours, theirs = pattern.split("*"), name.split(EXPRESSION)
    if len(ours) == 1 or len(theirs) == 1:
        return matches_any([pattern], name) or matches_any(["*".join(theirs)], pattern)
    # Each has a gap that can hold the other's middle, so only their ends must agree.
    starts, ends = sorted([ours[0], theirs[0]], key=len), sorted([ours[-1], theirs[-1]], key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
