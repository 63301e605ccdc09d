"""Legs: the test jobs of one target, such as its shards or suites."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from bot.policy.values import BadValue, Name

MAX_LEGS = 256
"""GitHub's limit on one matrix."""
FAMILIES, PLATFORMS, TEST_PYTHON = "families", "platforms", "test_python"

Leg = tuple[tuple[str, str], ...]
"""A leg's keys and values, sorted. It is empty for a target with a single test job."""
LegTable = Mapping[str, Sequence[str]]


def _as_text(value: Any) -> Any:
    if isinstance(value, bool | float):
        raise BadValue(f"write {str(value).lower()} in quotes, as the job's name shows it.")
    if isinstance(value, str) and not (value.strip() and value.isprintable() and len(value) < 100):
        raise BadValue(f"{value[:80]!r} cannot stand in a job's name.")
    if isinstance(value, str) and " / " in value:
        raise BadValue(f"{value!r} spans two levels of a job's name. Give each level a key.")
    return str(value) if isinstance(value, int) else value


_Values = Annotated[tuple[Annotated[str, BeforeValidator(_as_text)], ...], Field(min_length=1)]
_Names = Annotated[tuple[Annotated[Name, BeforeValidator(_as_text)], ...], Field(min_length=1)]
_LIST = {"type": "array", "items": {"type": ["string", "integer"]}, "minItems": 1}
_TABLE = {"type": "object", "additionalProperties": _LIST}
Matrix = Annotated[dict[Name, _Names], WithJsonSchema(_TABLE)]
TestMatrix = Annotated[
    tuple[dict[Name, _Values], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, dict) else value),
    WithJsonSchema({"anyOf": [_TABLE, {"type": "array", "items": _TABLE}]}),
]


def leg_of(axes: Mapping[str, str]) -> Leg:
    return tuple(sorted(axes.items()))


def leg_label(leg: Leg) -> str:
    return " ".join(f"{key}={value}" for key, value in leg)


def axes_of(table: LegTable) -> dict[str, Sequence[str]]:
    return {key: values for key, values in table.items() if key not in (FAMILIES, PLATFORMS)}


def tables_of(matrix: Iterable[LegTable], platform: str, family: str) -> list[LegTable]:
    return [
        axes_of(table)
        for table in matrix
        if family in table.get(FAMILIES, [family]) and platform in table.get(PLATFORMS, [platform])
    ]


def legs_of(matrix: Iterable[LegTable], platform: str, family: str) -> list[Leg]:
    """A family's legs on a platform, in the policy's order."""
    tables = tables_of(matrix, platform, family)
    legs = (dict(zip(axes, row, strict=True)) for axes in tables for row in product(*axes.values()))
    return list(dict.fromkeys(map(leg_of, legs)))


def values_of(matrix: Iterable[LegTable]) -> dict[str, tuple[str, ...]]:
    """Map each key of a matrix's tables to all of its values, without duplicates."""
    found: dict[str, tuple[str, ...]] = {}
    for table in matrix:
        for key, values in axes_of(table).items():
            found[key] = tuple(dict.fromkeys([*found.get(key, ()), *values]))
    return found
