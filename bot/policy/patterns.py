"""Finding and filling the `{placeholders}` in a policy's templates."""

from collections.abc import Mapping

from bot.wheels.manifest import PLACEHOLDER

ANY, MATRIX = "any", "matrix"


def placeholders(template: str) -> list[str]:
    return PLACEHOLDER.findall(template)


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill placeholders, leaving unknown ones as they are. Inserted values are not expanded."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
