"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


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
    by_lower = {each.lower(): each for each in known}
    if nearest := get_close_matches(name[:100].lower(), by_lower, n=1, cutoff=0.6):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "None is defined."


def first_problem(error: ValidationError) -> str:
    """One line for a document that failed validation: the first fault and its place."""
    fault = error.errors(include_url=False)[0]
    place = ".".join(str(part) for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
