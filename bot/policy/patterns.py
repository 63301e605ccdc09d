"""Text with `{placeholders}` or `*` in it."""

import re
from collections.abc import Mapping

from bot.stars import matches as matches
from bot.stars import matches_any as matches_any

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
ANY, MATRIX = "any", "matrix"


def placeholders(template: str) -> list[str]:
    return PLACEHOLDER.findall(template)


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill placeholders in one pass, so a value is never read as a template. Unknown ones stay."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
