"""Text with `{placeholders}` or `*` in it."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
ANY, MATRIX = "any", "matrix"


def placeholders(template: str) -> list[str]:
    return PLACEHOLDER.findall(template)


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill in one pass, so that a value is never read as a template. Unknown names stay."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)


@lru_cache(maxsize=4096)
def matches(pattern: str, text: str) -> bool:
    """Whether a text fits a pattern in which `*`, and nothing else, stands for any text.

    `fnmatch` never goes back behind a `*`, so its time is linear in the text.
    """
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(matches(pattern, text) for pattern in patterns)
