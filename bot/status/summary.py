"""A build and a promotion, cut down to what lists and totals need."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from sys import intern

from bot.builds import verdicts
from bot.builds.model import Build, BuildState
from bot.builds.tracking.check import subject
from bot.gate.reasons import OF_BUILD_JOB, OF_MANIFEST
from bot.gate.terms import CellKey
from bot.gate.verdict import CellVerdict, Outcome, State
from bot.releases.model import Decision, Promotion, PromotionState
from bot.retries.model import Diagnosis

THE_BUILD = "the build"
THE_RUN = "the run"


@dataclass(frozen=True, slots=True)
class Obstacle:
    cause: str
    """A family, THE_BUILD or THE_RUN."""
    message: str
    label: str | None
    evidence: str | None


@dataclass(frozen=True, slots=True)
class CellSummary:
    platform: str
    python: str
    ref: str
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
    """What the verdict does not show: warnings, and why it was cancelled or is not retried."""
    follows: str | None
    follow_up: str | None
    conclusion: str | None
    """Its run's own, which counts only for a follow-up."""
    observed_on: str | None
    """The branch, if someone else started the run."""
    aside: str | None
    """Why it says nothing about its channel's state, if that is so."""
    cells: tuple[CellSummary, ...]

    @property
    def night(self) -> date:
        return self.created_at.astimezone(UTC).date()

    @property
    def result(self) -> str:
        """Its verdict, or else one of `failed`, `passed` (a follow-up only) and `pending`."""
        if self.verdict:
            return self.verdict
        if self.error or self.conclusion not in (None, "success"):
            return "failed"
        return "passed" if self.follows and self.conclusion else "pending"


@dataclass(frozen=True, slots=True)
class PromotionSummary:
    id: str
    build_id: str
    run_id: int
    state: PromotionState
    at: datetime
    """When it was released, or else queued."""
    platform: str | None
    cells: tuple[CellKey, ...]
    details: tuple[str, ...]
    yanked: Decision | None


def summarise_build(build: Build) -> BuildSummary:
    verdict, run = build.verdict, build.run
    shipping = {cell.label for cells in verdict.shipments for cell in cells} if verdict else ()
    return BuildSummary(
        id=build.id,
        workflow=intern(build.workflow),
        subject=subject(build),
        state=build.state,
        created_at=build.created_at,
        run_id=build.run_id,
        url=run.url if run else None,
        attempt=run.attempt if run else None,
        verdict=verdict.state if verdict else None,
        headline=verdicts.headline(verdict) if verdict else _without_verdict(build),
        error=build.error,
        notes=notes_of(build),
        follows=build.follows,
        follow_up=build.follow_up,
        conclusion=run.conclusion if run else None,
        observed_on=(build.branch or None) if build.observed else None,
        aside=_aside(build),
        cells=tuple(
            _cell(cell, cell.label in shipping, build.diagnoses)
            for cell in (verdict.cells if verdict else ())
        ),
    )


def notes_of(build: Build) -> tuple[str, ...]:
    """A run that was cancelled may be run again, and pass."""
    passed = build.verdict and build.verdict.state == "passed"
    stopped = () if passed or build.error else (build.cancelled, build.not_retried)
    return (*filter(None, stopped), *build.warnings)


def _without_verdict(build: Build) -> str:
    ending = build.run.conclusion if build.run else None
    return build.error or (f"Ended: {ending}" if ending else build.state.capitalize())


def _aside(build: Build) -> str | None:
    if build.follows:
        return f"follow-up {build.follow_up or ''}".strip()
    if build.commit:
        return f"pull request {build.pull}" if build.pull else "pull request"
    if build.fork:
        return "fork"
    return "narrowed by a command" if build.custom else None


def _cell(cell: CellVerdict, may_ship: bool, diagnoses: Sequence[Diagnosis]) -> CellSummary:
    found = {d.family or THE_BUILD: d for d in diagnoses if d.cell == (cell.python, cell.ref)}
    obstacles: dict[str, Obstacle] = {}
    for reason in cell.reasons:
        of_build = reason.code in OF_BUILD_JOB | OF_MANIFEST
        cause = reason.family or (THE_BUILD if of_build else THE_RUN)
        if reason.blocks and cause not in obstacles:
            known = found.get(cause)
            label, evidence = (known.label, intern(known.evidence)) if known else (None, None)
            obstacles[cause] = Obstacle(intern(cause), intern(reason.message), label, evidence)
    outcomes = {intern(target.family): target.outcome for target in cell.targets}
    return CellSummary(
        cell.platform, cell.python, cell.ref, cell.state, may_ship, outcomes, (*obstacles.values(),)
    )


def summarise_promotion(promotion: Promotion) -> PromotionSummary:
    receipt = promotion.receipt
    return PromotionSummary(
        id=promotion.id,
        build_id=promotion.build_id,
        run_id=promotion.run_id,
        state=promotion.state,
        at=receipt.promoted_at if receipt else promotion.created_at,
        platform=receipt.cells[0].platform if receipt else None,
        cells=promotion.cells,
        details=promotion.details,
        yanked=promotion.yanked,
    )
