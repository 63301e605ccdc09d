"""Parses recorded runs from CSV, which has one row for each job."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TypeVar

from bot.errors import BadInput, suggest
from bot.files import MIB
from bot.history.spreadsheet import Dates, read_rows, whole_number
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.policy.plan import workflows_of
from bot.wheels.manifest import SEGMENT

T = TypeVar("T")

MAX_CSV = 64 * MIB
MAX_FAMILIES = 2000
RUN_COLUMNS = ("night", "run_id", "platform", "python", "ref")
JOB_COLUMNS = ("job", "families", "conclusion")
TIME_COLUMNS = ("started_at", "completed_at")
UNFINISHED = ("in_progress", "queued")
CONCLUSIONS = (
    *("success", "failure", "cancelled", "skipped", "timed_out", "neutral", "action_required"),
    *UNFINISHED,
)

_OPTIONAL_COLUMNS = (*TIME_COLUMNS, "workflow", "axes")
_NO_TIME = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none")


@dataclass(frozen=True, slots=True)
class RecordedJob:
    families: tuple[str, ...]
    conclusion: str
    started_at: datetime | None = None
    completed_at: datetime | None = None
    line: int = field(default=0, compare=False)

    @property
    def done(self) -> bool:
        return self.conclusion not in UNFINISHED


@dataclass
class RecordedCell:
    builds: list[RecordedJob] = field(default_factory=list)
    tests: list[RecordedJob] = field(default_factory=list)


@dataclass
class RecordedRun:
    night: date
    id: int
    workflow: str
    """The workflow's name in the policy."""
    cells: dict[Cell, RecordedCell] = field(default_factory=dict)

    @property
    def jobs(self) -> Iterator[RecordedJob]:
        return (job for cell in self.cells.values() for job in (*cell.builds, *cell.tests))

    @property
    def finished(self) -> bool:
        return all(job.done for job in self.jobs)


def read_runs(text: str, name: str, policy: Policy, channel: Channel) -> list[RecordedRun]:
    """Parse a history CSV into runs, oldest first. A spreadsheet's 3.1 is read as Python 3.10."""
    rows = list(read_rows(text, name, RUN_COLUMNS + JOB_COLUMNS, _OPTIONAL_COLUMNS))
    dates = Dates(row.get(column, "") for _, row in rows for column in ("night", *TIME_COLUMNS))
    reader = _Reader(policy, channel, dates)
    for line, row in rows:
        try:
            reader.add(line, row)
        except ValueError as error:
            raise BadInput(f"{name}:{line}: {str(error).rstrip('.')}.".replace("?.", "?")) from None
    return sorted(reader.runs.values(), key=lambda run: (run.night, run.id))


def _field(row: dict[str, str], column: str, read: Callable[[str], T]) -> T:
    value = row.get(column, "")
    if not value:
        raise ValueError(f"{column} is empty. Fill it in, or delete the row")
    try:
        return read(value)
    except ValueError as error:
        raise ValueError(f"{column} {value[:80]!r} {error}") from None


def _one_of(known: Iterable[str]) -> Callable[[str], str]:
    by_lower = {name.lower(): name for name in known}

    def read(value: str) -> str:
        if found := by_lower.get(value.lower().replace(" ", "_")):
            return found
        raise ValueError(f"is not known here. {suggest(value, by_lower.values())}")

    return read


def _word(value: str) -> str:
    if not re.fullmatch(r"\S{1,255}", value) or not value.isprintable():
        raise ValueError("is not one word of at most 255 characters")
    return value


class _Reader:
    def __init__(self, policy: Policy, channel: Channel, dates: Dates) -> None:
        self.runs: dict[int, RecordedRun] = {}
        self._dates, self._pythons = dates, channel.python
        self._platforms = {n: w.platforms for n, w in workflows_of(policy, channel).items()}
        self._matrix = channel.matrix
        self._seen: set[str] = set()
        self._known = {name.lower(): name for name in policy.families}
        self._platform = _one_of(p for names in self._platforms.values() for p in names)
        self._kind, self._conclusion = _one_of(("build", "test")), _one_of(CONCLUSIONS)

    def add(self, line: int, row: dict[str, str]) -> None:
        python, ref = _field(row, "python", self._python), _field(row, "ref", _word)
        platform = _field(row, "platform", self._platform)
        run = self._run(row, self._workflow(row, platform))
        axes = _field(row, "axes", self._axes) if self._matrix else ()
        cell = run.cells.setdefault(Cell(platform, python, ref, axes), RecordedCell())
        kind = _field(row, "job", self._kind)
        started, completed = (self._time(row, column) for column in TIME_COLUMNS)
        families = _field(row, "families", self._families)
        conclusion = _field(row, "conclusion", self._conclusion)
        job = RecordedJob(families, conclusion, started, completed, line)
        if kind == "test" and len(families) > 1:
            raise ValueError("a test row names one family. Give each a row of its own")
        jobs = cell.builds if kind == "build" else cell.tests
        rival = next((other for other in jobs if set(families) & set(other.families)), None)
        if rival is None:
            jobs.append(job)
        elif rival != job:
            raise ValueError(f"line {rival.line} has this job too. Keep its latest attempt only")

    def _run(self, row: dict[str, str], workflow: str) -> RecordedRun:
        night, number = _field(row, "night", self._dates.read), _field(row, "run_id", whole_number)
        run = self.runs.setdefault(number, RecordedRun(night.date(), number, workflow))
        if (run.night, run.workflow) != (night.date(), workflow):
            raise ValueError(
                f"earlier rows give run {number} the night {run.night} and the workflow "
                f"{run.workflow}. A run has one of each"
            )
        return run

    def _workflow(self, row: dict[str, str], platform: str) -> str:
        names = [name for name, platforms in self._platforms.items() if platform in platforms]
        if len(names) > 1 and not row.get("workflow"):
            raise ValueError(f"{' and '.join(names)} build for {platform}. Add a workflow column")
        return names[0] if len(names) == 1 else _field(row, "workflow", _one_of(names))

    def _time(self, row: dict[str, str], column: str) -> datetime | None:
        absent = row.get(column, "").lower() in _NO_TIME
        return None if absent else _field(row, column, self._dates.read)

    def _python(self, value: str) -> str:
        value = re.sub(r"[Ee]\+?00?$", "", value.replace(",", "."))
        if not re.fullmatch(r"[a-z]*\d[\w.+-]{0,40}", value, re.ASCII):
            raise ValueError("is not a Python version such as 3.12")
        if value in self._pythons or not re.fullmatch(r"\d\.\d+", value):
            return value
        same_number = (known for known in self._pythons if known.rstrip("0") == value.rstrip("0"))
        return next(same_number, value)

    def _axes(self, value: str) -> tuple[tuple[str, str], ...]:
        pairs = (re.fullmatch(f"([^=]+)=({SEGMENT})", part) for part in re.split("[;, ]+", value))
        axes = sorted((pair[1], pair[2]) if pair else ("", "") for pair in pairs)
        if [name for name, _ in axes] != sorted(self._matrix):
            example = ";".join(f"{name}={values[0]}" for name, values in self._matrix.items())
            raise ValueError(f'does not give each axis of the channel once, as in "{example}"')
        return tuple(axes)

    def _families(self, value: str) -> tuple[str, ...]:
        given = map(str.strip, re.split("[;,]", value))
        names = [self._known.get(name.lower(), name) for name in given if name]
        if not names or not all(re.fullmatch(SEGMENT, name) for name in names):
            raise ValueError('is not a list of families such as "A;B"')
        self._seen.update(names)
        if len(self._seen) > MAX_FAMILIES:
            raise ValueError(f"takes the file past the limit of {MAX_FAMILIES:,} families")
        return tuple(dict.fromkeys(names))
