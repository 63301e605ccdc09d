"""What a verdict of the gate means for the known-good indexes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from bot.gate.facts import Run
from bot.gate.reasons import Code
from bot.gate.verdict import BuildResult, CellVerdict, State, Target, Verdict, state_of
from bot.known_good.model import Entry
from bot.policy.cell import Cell

_OF_WHOLE_CELL = (Code.JOB_AMBIGUOUS, Code.EVIDENCE_AMBIGUOUS)
"""Reason codes that block all of a cell's families, since it is unknown which one they concern."""
_OF_RELEASE = (Code.RUN_PENDING, Code.OTHER_JOB_RUNNING)
"""Reason codes that delay a release, but not a known-good entry.

If a job that is still running fails, the entry is removed then.
"""


@dataclass(frozen=True)
class PassedTarget:
    """A target that passed, with its cell and the build that it tested."""

    cell: CellVerdict
    family: str
    build: BuildResult

    @property
    def identity(self) -> tuple[Cell, str, str]:
        location = self.build.manifest.location if self.build.manifest else ""
        return self.cell.cell, self.family, location


def target_state(cell: CellVerdict, target: Target) -> State:
    """Work out one target's state, ignoring reasons that concern only other families."""
    reasons = (reason for reason in cell.reasons if reason.code not in _OF_RELEASE)
    ours = (r for r in reasons if r.family in (None, target.family) or r.code in _OF_WHOLE_CELL)
    state = state_of(ours)
    if target.outcome == "passed" or state == "blocked":
        return state
    return "pending" if target.outcome == "pending" else "blocked"


def passed_targets(verdict: Verdict | None) -> Iterator[PassedTarget]:
    if verdict is None or verdict.jobs_alone:
        return
    for cell in verdict.cells:
        for target in (target for target in cell.targets if target_state(cell, target) == "passed"):
            build = next(result for result in cell.builds if result.family in (None, target.family))
            if build.manifest and target.family in build.manifest.families:
                yield PassedTarget(cell, target.family, build)


def built_at(build: BuildResult, run: Run) -> datetime:
    """Return when a build began, which is before any of its files was staged."""
    return (build.job and build.job.started_at) or run.created_at


def has_lapsed(entry: Entry, verdict: Verdict) -> bool:
    """Whether a newer verdict withdraws an entry. A re-run does not count until it fails."""
    cell = next((cell for cell in verdict.cells if cell.cell == entry.cell), None)
    target = cell and next((t for t in cell.targets if t.family == entry.family), None)
    if not (cell and target):
        return verdict.state != "pending"
    state = target_state(cell, target)
    jobs = [job for leg in target.legs for job in leg.executions]
    faults = {r.code for r in cell.reasons if r.blocks and r.family in (None, entry.family)}
    same = all(job.run_attempt <= entry.run_attempt for job in jobs)
    if jobs and same and faults == {Code.EVIDENCE_MISSING}:
        return False  # It was admitted before evidence was required, and stays until it expires.
    # A retry may be under way before the failure of the last one was seen.
    failed = any(job.failed and job.run_attempt > entry.run_attempt for job in jobs)
    return state == "blocked" or (state == "pending" and failed)


def is_news(before: Verdict | None, after: Verdict) -> bool:
    """Whether a run's new verdict may change a known-good index."""
    was, now = ({target.identity for target in passed_targets(v)} for v in (before, after))
    return was != now or _blocked(before) != _blocked(after)


def _blocked(verdict: Verdict | None) -> set[tuple[Cell, str, int]]:
    """Collect the targets that are blocked or had failed jobs, each with its count of failures."""
    return {
        (cell.cell, target.family, failures)
        for cell in (verdict.cells if verdict else ())
        for target in cell.targets
        if (failures := sum(job.failed for leg in target.legs for job in leg.executions))
        or target_state(cell, target) == "blocked"
    }
