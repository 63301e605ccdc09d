"""Exports judged runs in the CSV form that `wheelgate replay` reads."""

from collections.abc import Iterator, Sequence
from datetime import UTC

from bot.builds.model import Build
from bot.gate.facts import Job
from bot.gate.reasons import OF_MANIFEST, Code
from bot.gate.verdict import BuildResult, CellVerdict, Outcome
from bot.history.recorded import CONCLUSIONS, JOB_COLUMNS, RUN_COLUMNS, TIME_COLUMNS
from bot.words import stamp


def header(*, with_axes: bool) -> list[str]:
    return [*RUN_COLUMNS, *JOB_COLUMNS, *TIME_COLUMNS, "workflow", *(["axes"] if with_axes else [])]


def rows(build: Build, *, with_axes: bool = False) -> Iterator[list[str]]:
    """Yield a CSV row for each job's latest attempt.

    A job that succeeded on GitHub, but that the gate rejected, is written as a failure.
    """
    night = build.created_at.astimezone(UTC).date().isoformat()
    if build.verdict:
        for cell in build.verdict.cells:
            where = [night, str(build.run_id), cell.platform, cell.python, cell.ref]
            axes = [";".join(map("=".join, cell.cell.axes))] if with_axes else []
            yield from ([*where, *job, build.workflow, *axes] for job in _jobs(cell))


def _jobs(cell: CellVerdict) -> Iterator[list[str]]:
    every = [target.family for target in cell.targets]
    for build in cell.builds:
        held = build.manifest.families if build.manifest else ()
        if families := [build.family] if build.family else held or every:
            yield _row("build", families, _build_outcome(cell, build), build.job)
    for target in cell.targets:
        ran = target.job and target.outcome != "bypassed"
        if ran or target.outcome in ("passed", "pending", "failed"):
            yield _row("test", [target.family], target.outcome, target.job)


def _build_outcome(cell: CellVerdict, build: BuildResult) -> Outcome:
    """Return a build job's outcome for the CSV: "failed" also if, say, its manifest is missing."""
    reasons = [
        reason
        for reason in cell.reasons
        if (reason.family is None and reason.code != Code.NOTHING_TESTED)
        or (reason.family == build.family and reason.code in {*OF_MANIFEST, Code.UNREAD})
        or reason.code in (Code.BYPASS_DOUBTED, Code.OTHER_JOB_RUNNING, Code.JOB_FAILED)
    ]
    if build.outcome != "passed" or not reasons:
        return build.outcome
    return "failed" if any(reason.blocks for reason in reasons) else "pending"


def _row(kind: str, families: Sequence[str], outcome: Outcome, job: Job | None) -> list[str]:
    times = (job.started_at, job.completed_at) if job else (None, None)
    stamps = (stamp(time) if time else "" for time in times)
    return [kind, ";".join(families), _conclusion(outcome, job), *stamps]


def _conclusion(outcome: Outcome, job: Job | None) -> str:
    if outcome == "passed":
        return "success"
    if outcome == "pending":
        return "in_progress" if job and job.status in ("in_progress", "completed") else "queued"
    ending = job.conclusion if job else None
    return ending if ending and ending in CONCLUSIONS and ending != "success" else "failure"
