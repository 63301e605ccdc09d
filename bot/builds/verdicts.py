"""Rendering a verdict as Markdown and as JSON."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

from bot import markdown as md
from bot import words
from bot.gate.reasons import OF_BUILD_JOB, Code, Reason
from bot.gate.verdict import BuildResult, CellVerdict, OtherJob, Outcome, Target, Verdict
from bot.wheels.upload import ONLY_FAMILY

LISTED_JOBS = 30
LISTED_ENTRIES, NAMED_TESTS = 20, 5


def mark(result: Target | BuildResult) -> str:
    """Format an outcome with its symbol, linked to its job."""
    label = md.link(status(result), result.job.html_url if result.job else None)
    return f"{SYMBOLS[result.outcome]} {label}"


def matrix(cells: Sequence[CellVerdict]) -> str:
    """Render a Markdown table of outcomes, with a row for each cell and a column for each family.

    Families that are bypassed in every cell are listed below the table. So are known failures,
    since a pass that excuses failed tests proves less.
    """
    targets = [target for cell in cells for target in cell.targets]
    shown = dict.fromkeys(target.family for target in targets if _is_shown(target))
    bypassed = dict.fromkeys(target.family for target in targets if target.family not in shown)

    def row(cell: CellVerdict) -> list[str]:
        marks = {target.family: mark(target) for target in cell.targets}
        builds = (f"{mark(build)} {md.text(build.family or '')}".strip() for build in cell.builds)
        return [md.code(cell.label), "<br>".join(builds), *(marks.get(name, "") for name in shown)]

    return md.paragraphs(
        md.table(["Cell", "Build", *map(md.text, shown)], map(row, cells)) if cells else None,
        f"Bypassed, so built but not tested: {md.text(', '.join(bypassed))}." if bypassed else None,
        _known_failures(cells),
    )


def _known_failures(cells: Sequence[CellVerdict]) -> str:
    """Render the known failures: a line for each family and policy entry, naming a few tests."""
    found: dict[tuple[str, str, date], list[tuple[str, tuple[str, ...]]]] = {}
    for cell in cells:
        for target in cell.targets:
            for known in target.known_failures:
                key = target.family, known.issue, known.until
                found.setdefault(key, []).append((md.code(cell.label), known.tests))
    lines = []
    for (family, issue, until), places in found.items():
        names = (md.code(name, 200) for _, tests in places for name in tests)
        where = f" In {words.some(label for label, _ in places)}." if cells[1:] else ""
        entry = f"{md.text(family)}, until {until}, {md.link(md.text(issue), issue)}"
        lines.append(f"{entry}: {words.some(names, NAMED_TESTS)}.{where}")
    if more := len(lines[LISTED_ENTRIES:]):
        lines[LISTED_ENTRIES:] = [f"and {more:,} more"]
    return md.section("Known failures", md.bullets(lines))


def _is_shown(target: Target) -> bool:
    return target.outcome != "bypassed" or any(leg.outcome == "passed" for leg in target.legs)


def reasons(verdict: Verdict, *, blocks: bool) -> str:
    def line(message: str, cells: list[CellVerdict]) -> str:
        where = words.some(md.code(cell.label) for cell in cells)
        return md.text(message) + (f" In {where}." if cells and len(verdict.cells) > 1 else "")

    groups = grouped_reasons(verdict, blocks=blocks)
    heading = "Blockers" if blocks else "Waiting for"
    return md.section(heading, md.bullets(line(*group) for group in groups.items()))


def failed_jobs(verdict: Verdict) -> str:
    """List, with links, the failed jobs that belong to no known build or leg."""

    def line(other: OtherJob) -> str:
        assert other.job
        holds = words.some(md.code(cell.label) for cell in other.cells)
        holds = "every cell" if len(other.cells) == len(verdict.cells) else holds
        link = md.link(md.text(other.job.name, 300), other.job.html_url)
        return f"{link} holds {holds}." if other.cells and verdict.cells[1:] else link

    listed = [line(other) for other in verdict.failed_jobs[:LISTED_JOBS]]
    if more := len(verdict.failed_jobs) - len(listed):
        listed.append(f"and {more:,} more")
    return md.section("Failed jobs", md.bullets(listed))


def job_names(verdict: Verdict) -> str:
    if not needs_job_names(verdict):
        return ""
    names = md.bullets(md.text(name, 300) for name in verdict.other_jobs)
    advice = "Given the run's job list, `wheelgate verdict` proposes patterns that fit."
    return md.section("Jobs that match no pattern", md.paragraphs(names, advice))


def as_json(verdict: Verdict) -> dict[str, Any]:
    """Convert a verdict to the public JSON that `wheelgate verdict --json` prints."""
    shipping = set(verdict.shipping)
    return {
        "state": verdict.state,
        "scope": verdict.scope,
        "reasons": [reason.model_dump() for reason in verdict.reasons],
        "jobs_alone": verdict.jobs_alone,
        "failed_jobs": [other.job.name for other in verdict.failed_jobs if other.job],
        "other_failed": verdict.other_failed,
        "cells": [
            {
                **cell.cell.fields,
                "state": cell.state,
                "may_ship": cell.cell in shipping,
                "targets": {target.family: target.outcome for target in cell.targets},
                "legs": {
                    target.family: [{"axes": x.axes, "outcome": x.outcome} for x in target.legs]
                    for target in cell.targets
                    if any(leg.axes for leg in target.legs)
                },
                "known_failures": {
                    target.family: [item.model_dump(mode="json") for item in target.known_failures]
                    for target in cell.targets
                    if target.known_failures
                },
                "retries": {
                    t.family: len(t.executions) - 1 for t in cell.targets if t.executions[1:]
                },
                "reasons": [reason.model_dump() for reason in cell.reasons],
            }
            for cell in verdict.cells
        ],
    }


SYMBOLS: dict[Outcome, str] = {
    "passed": "✅",
    "failed": "❌",
    "pending": "⏳",
    "missing": "❓",
    "untested": "🚫",
    "bypassed": "⏭️",
}


def status(result: Target | BuildResult) -> str:
    """Describe an outcome briefly, such as `passed on try 2` or `failed, 3 of 4 legs passed`."""
    job, word = result.job, str(result.outcome)
    if job and result.outcome == "pending" and not job.done:
        word = "running" if job.status == "in_progress" else "queued"
    elif job and result.outcome == "pending" and job.succeeded:
        word = "ended"
    elif job and result.outcome == "failed" and job.conclusion == "cancelled":
        word = "cancelled"
    tries = len(result.executions)
    word = f"{word} on try {tries}" if tries > 1 else word
    if isinstance(result, BuildResult) or len(result.legs) < 2 or result.outcome == "untested":
        return word
    passed, legs = sum(leg.outcome == "passed" for leg in result.legs), len(result.legs)
    if passed == legs:
        return f"{word}, {legs} legs"
    return f"{word}, {passed} of {legs} legs passed" if result.jobs else word


def headline(verdict: Verdict) -> str:
    cells = verdict.cells
    outcomes = Counter(target.outcome for cell in cells for target in cell.targets)
    if verdict.state == "passed":
        bypassed = f", {outcomes['bypassed']} bypassed" if outcomes["bypassed"] else ""
        return f"Passed: {words.count(outcomes['passed'], 'target')} passed{bypassed}"
    if verdict.state == "pending":
        tested = outcomes.total() - outcomes["bypassed"]
        return f"Pending: {outcomes['passed']} of {words.count(tested, 'target')} passed so far"
    causes = Counter(culprit(why) for cell in cells for why in cell.reasons if why.blocks)
    names = words.some(name for name, _ in causes.most_common()) or "the run's jobs"
    if len(cells) <= 1:
        return f"Blocked by {names}"
    blocked = sum(cell.state == "blocked" for cell in cells)
    return f"Blocked: {blocked} of {len(cells)} cells, by {names}"


def culprit(reason: Reason) -> str:
    """Name what a reason blames, for a check's title: a family, "the build" or the like."""
    if reason.family and reason.family != ONLY_FAMILY:
        return reason.family
    if reason.code == Code.JOB_FAILED:
        return "a failed job"
    return "the build" if reason.code in OF_BUILD_JOB else reason.code.replace("_", " ")


def grouped_reasons(verdict: Verdict, *, blocks: bool) -> dict[str, list[CellVerdict]]:
    """Group reasons by message, each with its cells. A reason about the whole run has no cells."""
    groups: dict[str, list[CellVerdict]] = {
        reason.message: [] for reason in verdict.reasons if reason.blocks == blocks
    }
    for cell in verdict.cells:
        for reason in cell.reasons:
            if reason.blocks == blocks and reason not in verdict.reasons:
                groups.setdefault(reason.message, []).append(cell)
    return groups


def needs_job_names(verdict: Verdict) -> bool:
    """True if a job pattern may be wrong, so that listing the unmatched job names would help."""
    reasons = [*verdict.reasons, *(reason for cell in verdict.cells for reason in cell.reasons)]
    suspect = any(
        reason.code in (Code.TEST_MISSING, Code.BUILD_MISSING, Code.NO_CELLS) for reason in reasons
    )
    return suspect and bool(verdict.other_jobs)
