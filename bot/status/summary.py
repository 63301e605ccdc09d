"""Summaries of builds, small enough to keep thousands in memory for lists and totals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from sys import intern

from bot.builds import verdicts
from bot.builds.model import Build, BuildState, FollowUpRun, RunRecord, verdict_of
from bot.gate.facts import Job
from bot.gate.reasons import OF_BUILD_JOB, OF_MANIFEST, Code, Reason
from bot.gate.verdict import CellVerdict, Outcome, State, Verdict
from bot.policy.cell import Cell
from bot.retries.model import CellAdvice, Diagnosis
from bot.retries.report import BrokenTarget, broken_targets

THE_BUILD = "the build"
THE_RUN = "the run"
_OF_BUILD = {*OF_BUILD_JOB, *OF_MANIFEST}
_RETRYABLE = {
    Code.BUILD_FAILED,
    Code.BUILD_UNFINISHED,
    Code.TEST_FAILED,
    Code.TEST_UNFINISHED,
    Code.JOB_FAILED,
}
"""The codes of the blocking reasons that re-running a job may clear."""


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why a family, the build or the run blocks a cell: the first such reason in the verdict."""

    cause: str
    """What blocks the cell: a family's name, THE_BUILD or THE_RUN."""
    message: str
    label: str | None
    evidence: str | None
    job_url: str | None = None
    retryable: bool = False


@dataclass(frozen=True, slots=True)
class CellSummary:
    cell: Cell
    state: State
    may_ship: bool
    outcomes: dict[str, Outcome]
    obstacles: tuple[Obstacle, ...]


@dataclass(frozen=True, slots=True)
class BuildSummary:
    id: str
    workflow: str
    subject: str
    state: BuildState
    created_at: datetime
    run_id: int | None
    url: str | None
    attempt: int | None
    verdict: State | None
    headline: str
    error: str | None
    notes: tuple[str, ...]
    """Remarks beyond the verdict: warnings, and why the build was cancelled or not retried."""
    follows: str | None
    follow_up: str | None
    result: str
    """The verdict's state or, without one, `failed`, `cancelled`, `passed` or `pending`."""
    observed_on: str | None
    """The run's branch if wheelgate only observed the run. None if wheelgate dispatched it."""
    ignored_because: str | None
    """Why it does not count towards its channel's state, such as `fork`. None if it counts."""
    cells: tuple[CellSummary, ...]
    planned: tuple[Cell, ...]
    """The cells that wheelgate dispatched the run to build."""
    built: tuple[Cell, ...]
    """The cells for which the run has at least one job."""
    families: dict[tuple[str, str], str]
    """Maps each (platform, family) that was staged or tested to a test job's name, or to ""."""
    commit: str | None
    """The head commit of the pull request or merge group that the build is for, if any."""
    pull: int | None
    broken: tuple[BrokenTarget, ...]
    advice: tuple[CellAdvice, ...]
    is_carrier: bool
    jobs_alone: bool
    failed_jobs: tuple[str, ...]
    """The names of the failed jobs that are not recognised as a build or test job."""

    @property
    def night(self) -> date:
        return self.created_at.astimezone(UTC).date()

    @property
    def is_in_flight(self) -> bool:
        return self.state in ("queued", "sending", "running")


def summarise_build(build: RunRecord) -> BuildSummary:
    verdict, run = verdict_of(build), build.run
    judged = build if isinstance(build, Build) else None
    follow_up = build if isinstance(build, FollowUpRun) else None
    result, headline = _result(build, verdict)
    return BuildSummary(
        id=build.id,
        workflow=intern(build.workflow),
        subject=build.subject,
        state=build.state,
        created_at=build.created_at,
        run_id=build.run_id,
        url=run.url if run else None,
        attempt=run.attempt if run else None,
        verdict=verdict.state if verdict else None,
        headline=headline,
        error=build.error,
        notes=build.notes,
        follows=follow_up.follows if follow_up else None,
        follow_up=follow_up.rule if follow_up else None,
        result=result,
        observed_on=(build.branch or None) if judged and judged.observed else None,
        ignored_because=_ignored_because(build),
        cells=tuple(_cells(verdict, judged.diagnoses)) if judged and verdict else (),
        planned=build.cells,
        built=tuple(cell.cell for cell in verdict.cells if cell.jobs) if verdict else (),
        families=_families(verdict) if verdict else {},
        commit=judged.commit if judged else None,
        pull=judged.pull if judged else None,
        is_carrier=bool(judged and judged.is_carrier),
        jobs_alone=bool(verdict and verdict.jobs_alone),
        failed_jobs=tuple(f.job.name for f in verdict.failed_jobs if f.job) if verdict else (),
        broken=tuple(broken_targets(judged.diagnoses)) if judged else (),
        advice=judged.advice if judged else (),
    )


def jobs_behind(verdict: Verdict, cell: CellVerdict, reason: Reason) -> list[Job]:
    """Find the jobs that caused a reason in a cell's verdict: build, test or other failed jobs."""
    if reason.code == Code.JOB_FAILED:
        jobs = (red.job for red in verdict.failed_jobs if red.job and cell.cell in red.cells)
        return [job for job in jobs if f"'{job.name}'" in reason.message]
    if reason.code in _OF_BUILD:
        return [b.job for b in cell.builds if b.job and b.family == reason.family]
    legs = [leg for own in cell.targets if own.family == reason.family for leg in own.legs]
    meant = [leg for leg in legs if leg.outcome not in ("passed", "bypassed")]
    return [leg.job for leg in meant if leg.job and (leg.outcome != "pending") == reason.blocks]


def _families(verdict: Verdict) -> dict[tuple[str, str], str]:
    found: dict[tuple[str, str], str] = {}
    for cell in verdict.cells:
        staged = {family: "" for manifest in cell.manifests for family in manifest.families}
        tested = {t.family: job.name for t in cell.targets for job in t.jobs if not job.never_ran}
        for family, job_name in (staged | tested | cell.other_tests).items():
            if not found.get(key := (intern(cell.platform), intern(family))):
                found[key] = intern(job_name)
    return found


def _result(build: RunRecord, verdict: Verdict | None) -> tuple[str, str]:
    """Return a build's result, such as `passed` or `cancelled`, and a headline to show for it.

    A successful run without a verdict counts as passed only if it is a follow-up.
    """
    stopped = isinstance(build, Build) and build.commit and build.cancellation
    if stopped and stopped.reason and not (verdict and verdict.state == "passed"):
        return "cancelled", "Cancelled"
    if verdict:
        return verdict.state, verdicts.headline(verdict)
    if build.error or build.state == "dropped":
        return "cancelled" if build.state == "dropped" else "failed", build.error or "Dropped"
    is_follow_up = isinstance(build, FollowUpRun)
    if build.run and (conclusion := build.run.conclusion):
        result = "failed" if conclusion != "success" else "passed" if is_follow_up else "pending"
        return result, f"Ended: {conclusion}"
    if build.state == "finished" and not (build.run or is_follow_up):
        return "passed", "Known from the release store"
    return "pending", build.state.capitalize()


def _ignored_because(build: RunRecord) -> str | None:
    if not isinstance(build, Build):
        return f"follow-up {build.rule}" if isinstance(build, FollowUpRun) else None
    if build.commit:
        return f"pull request {build.pull}" if build.pull else "pull request"
    if build.fork:
        return "fork"
    if build.is_carrier:
        return "another channel's release"
    return "narrowed by a command" if build.request.custom else None


def _cells(verdict: Verdict, diagnoses: Sequence[Diagnosis]) -> Iterator[CellSummary]:
    shipping, found = set(verdict.shipping), {(d.cell, d.family or THE_BUILD): d for d in diagnoses}
    for result in verdict.cells:
        cell, obstacles = result.cell, dict[str, Obstacle]()
        for reason in result.reasons:
            cause = reason.family or (THE_BUILD if reason.code in _OF_BUILD else THE_RUN)
            if reason.blocks and cause not in obstacles:
                known = found.get((cell, cause))
                label, evidence = (known.label, intern(known.evidence)) if known else (None, None)
                url = next((job.html_url for job in jobs_behind(verdict, result, reason)), None)
                message, retryable = intern(reason.message), reason.code in _RETRYABLE
                obstacles[cause] = Obstacle(intern(cause), message, label, evidence, url, retryable)
        outcomes = {intern(target.family): target.outcome for target in result.targets}
        yield CellSummary(cell, result.state, cell in shipping, outcomes, (*obstacles.values(),))
