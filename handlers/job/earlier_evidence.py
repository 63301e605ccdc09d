"""What an earlier `wheelgate evidence` of the same job has written to the same file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.wheels.evidence import Evidence, FailedTest, JUnitReport

MAX_BYTES = 4 * MIB
_GONE = " (since replaced)"


@dataclass(frozen=True)
class EarlierCall:
    files: dict[Path, bool] = field(default_factory=dict)
    """Its reports that can be read again, each with whether it is optional."""
    missing: tuple[str, ...] = ()
    """Its required patterns that matched nothing."""
    lost: tuple[JUnitReport, ...] = ()
    """Its reports with failures that were deleted or overwritten since."""
    failures: tuple[FailedTest, ...] = ()
    """Its failed tests, if a report is lost."""


def earlier_call(out: Path, labels: Mapping[str, object]) -> EarlierCall | None:
    """None unless `out` holds evidence with these labels: the attempt, cell, family and leg."""
    if (written := _modified(out)) is None:
        return None
    try:
        earlier = Evidence.from_json(read_text(out, MAX_BYTES))
    except (BadInput, ValueError):
        return None
    if any(getattr(earlier, key) != value for key, value in labels.items()):
        return None
    files, lost = {}, []
    for report in earlier.reports:
        modified = _modified(Path(report.name))
        if modified is not None and modified <= written:
            files[Path(report.name)] = report.optional
        elif report.failed:
            lost.append(report.replace(name=report.name.removesuffix(_GONE) + _GONE))
    failures = earlier.failures if lost else ()
    return EarlierCall(files, earlier.missing_reports, tuple(lost), failures)


def _modified(path: Path) -> int | None:
    # Path.is_file raises for a name that is too long, or in a folder that is closed.
    return path.stat().st_mtime_ns if os.path.isfile(path) else None  # noqa: PTH113
