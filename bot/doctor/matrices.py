"""Expands a workflow job's matrix, and warns where `fail-fast` would cancel the matrix's jobs."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from bot.doctor.definition import Definition, JobDefinition
from bot.doctor.expressions import Unknown
from bot.doctor.finding import Finding
from bot.policy.legs import MAX_LEGS

_ASSUMED_VALUES = 3
"""How many values to assume for a matrix list that is computed at run time.

Three jobs are enough to show a concurrency conflict: one runs, one waits, and the third cancels the
waiting one.
"""


def rows_of(job: JobDefinition) -> list[Any]:
    """Return the `matrix` context of each instance of a job, or `[{}]` if it has no matrix."""
    matrix = job.strategy.matrix
    if not isinstance(matrix, dict):
        return _values("matrix", matrix) if matrix else [{}]
    axes = {k: _values(k, v) for k, v in matrix.items() if k not in ("include", "exclude")}
    if not axes:
        return _values("matrix", matrix.get("include", []))[:MAX_LEGS] or [{}]
    combinations = islice(product(*axes.values()), MAX_LEGS)
    rows = [dict(zip(axes, values, strict=True)) for values in combinations]
    for excluded in _tables(matrix.get("exclude")):
        rows = [row for row in rows if any(row.get(k) != v for k, v in excluded.items())]
    added = []
    for included in _tables(matrix.get("include")):
        fitting = [row for row in rows if all(row[k] == included.get(k, row[k]) for k in axes)]
        for row in fitting:
            row.update(included)
        added += [] if fitting else [included]
    return rows + added or [{}]


def _values(name: str, listed: Any) -> list[Any]:
    if isinstance(listed, list):
        return listed
    return [Unknown(f"<{name} {number}>") for number in range(_ASSUMED_VALUES)]


def _tables(listed: Any) -> list[dict[str, Any]]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def fail_fast_findings(file: str, definition: Definition) -> Iterator[Finding]:
    for name, job in definition.jobs.items():
        setting = job.strategy.fail_fast
        literal = re.sub(r"^\$\{\{\s*|\s*\}\}$", "", setting.strip()).lower()
        if literal == "false" or not _has_siblings(job):
            continue
        cost = "one failed or lost job cancels the rest of its matrix, whose results are then lost"
        remedy = f"Write `fail-fast: false` under jobs.{name}.strategy."
        if literal in ("", "true"):
            how = "" if literal else " by default"
            message = f"Job '{name}' has fail-fast on{how}, so {cost}."
            yield Finding("warning", "fail_fast", file, message, remedy)
        else:
            message = f"Job '{name}' has `fail-fast: {setting}`, which only a run can tell. "
            yield Finding("skipped", "fail_fast_unknown", file, f"{message}If on, {cost}.", remedy)


def _has_siblings(job: JobDefinition) -> bool:
    matrix = job.strategy.matrix
    may_grow = isinstance(matrix, dict) and isinstance(matrix.get("include"), str)
    return may_grow or len(rows_of(job)) > 1
