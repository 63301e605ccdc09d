"""Errors whose message is written for the user."""

from bisect import bisect
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING
from unicodedata import normalize

from bot.words import some

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_CHOICES = 50
_EFFORT = 20_000
"""The work limit for one "Did you mean" suggestion, in pairs of characters compared."""


class WheelgateError(Exception):
    """The base of errors that the user can act on. They are shown without a traceback."""


class BadInput(WheelgateError):
    """A file, argument or payload is wrong. The command line exits with 2."""


class Refused(WheelgateError):
    """A valid request that wheelgate declines to carry out. The command line exits with 1."""


class Unavailable(WheelgateError):
    """GitHub, a store or an index did not answer. Trying again may help."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known name closest to `name`, or lists all of them."""
    by_lower = {choice.lower(): choice for choice in known}
    wanted = normalize("NFKC", name[:100]).lower()
    if nearest := get_close_matches(wanted, _candidates(wanted, list(by_lower)), n=1, cutoff=0.6):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    choices = some(by_lower.values(), MAX_CHOICES)
    return f"Choose from: {choices}." if by_lower else "None is defined."


def _candidates(name: str, known: list[str]) -> list[str]:
    """Shorten a long list to the names that start or end most like `name`, to bound the work."""
    effort = len(name) * sum(map(len, known))
    if effort <= _EFFORT:
        return known
    found, reach = [], min(1 + _EFFORT * len(known) // effort // 4, 10)
    for step in (1, -1):
        ordered = sorted(choice[::step] for choice in known)
        at = bisect(ordered, name[::step])
        found += [choice[::step] for choice in ordered[max(at - reach, 0) : at + reach]]
    return [choice for choice in found if len(name) * len(choice) <= _EFFORT // 4]


def first_problem(error: "ValidationError") -> str:
    """Format the first error of a pydantic validation, with its field's path, as one line."""
    fault = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part)[:100] for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
