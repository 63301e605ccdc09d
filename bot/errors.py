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
"""The most pairs of characters that one suggestion may compare."""


class WheelgateError(Exception):
    """Something that the user can act on. It is shown without a traceback."""


class BadInput(WheelgateError):
    """A file, argument or payload is wrong. The command line exits with 2."""


class Refused(WheelgateError):
    """The request is understood, and the answer is no. The command line exits with 1."""


class Unavailable(WheelgateError):
    """GitHub, a store or an index did not answer. Trying again may help."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    by_lower = {choice.lower(): choice for choice in known}
    wanted = normalize("NFKC", name[:100]).lower()
    if nearest := get_close_matches(wanted, _candidates(wanted, list(by_lower)), n=1, cutoff=0.6):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    choices = some(by_lower.values(), MAX_CHOICES)
    return f"Choose from: {choices}." if by_lower else "None is defined."


def _candidates(name: str, known: list[str]) -> list[str]:
    """Narrow a long list to the names that start or end most like this one: comparing is slow."""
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
    """Format the first fault of a failed validation, with its place, as one line."""
    fault = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part)[:100] for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
