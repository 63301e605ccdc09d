"""Reading a target's known failures from the job's copy of the policy."""

import sys
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from pathlib import Path

from bot.errors import BadInput
from bot.files import read_text
from bot.wheels.evidence import Evidence
from bot.wheels.known_failures import in_force, is_too_broad, of_target
from bot.words import some
from handlers.job.actions import warn


@dataclass(frozen=True)
class _Entry:
    tests: tuple[str, ...]
    issue: str
    until: date
    families: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    matrix: dict[str, tuple[str, ...]] = field(default_factory=dict)


def listed_patterns(policy: Path, leg: Evidence) -> tuple[str, ...]:
    """The patterns of the entries that hold for a leg's target today."""
    values = {**leg.axes, "platform": leg.platform, "python": leg.python, "ref": leg.ref}
    entries = of_target(_read(policy), values, leg.family)
    holding = in_force(entries, datetime.now(timezone.utc).date())
    for each in entries[len(holding) :]:
        warn(f"the known failure of {some(each.tests)} ended on {each.until}.")
    return tuple(dict.fromkeys(pattern for each in holding for pattern in each.tests))


def _read(policy: Path) -> list[_Entry]:
    """The server checks the whole policy. This checks only what it uses."""
    import dacite

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    hooks = {date: _day, tuple[str, ...]: _texts}
    config = dacite.Config(type_hooks=hooks, strict=True)  # type: ignore[arg-type]
    try:
        tables = tomllib.loads(read_text(policy)).get("known_failure", [])
        if not isinstance(tables, list):
            raise TypeError("write [[known_failure]], with two brackets")
        entries = [dacite.from_dict(_Entry, table, config) for table in tables]
    except (ValueError, TypeError, AttributeError, RecursionError, dacite.DaciteError) as error:
        raise BadInput(f"Cannot read the known failures of {policy}: {error!s:.300}.") from None
    if broad := [pattern for each in entries for pattern in each.tests if is_too_broad(pattern)]:
        raise BadInput(f"{policy}: the known failure {broad[0][:80]!r} could match every test.")
    return entries


def _texts(value: object) -> object:
    """A list as a tuple. An axis may have numbers as its values."""
    if not isinstance(value, list):
        return value
    return tuple(str(each) if isinstance(each, int) else each for each in value)


def _day(value: object) -> object:
    if isinstance(value, datetime):
        raise TypeError("`until` must be a date without a time")
    return value
