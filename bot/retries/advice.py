"""Suggests `[[known_failure]]` entries to add for chronic failures, or to drop as fixed.

An entry is suggested for 30 days, and only for the targets on which its test fails. Its removal is
suggested once its tests have passed five times in a row. The advice cannot know of tests that a
failure kept from starting, and evidence names at most 50 failures of a job.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from bot.gate.facts import Job, RunFacts
from bot.gate.judge import judge
from bot.gate.verdict import Verdict
from bot.policy.cell import Cell
from bot.policy.model import KnownFailure
from bot.policy.values import TestPattern
from bot.retries.breakage import TargetKey
from bot.retries.causes import Causes
from bot.retries.failures import failures
from bot.retries.model import PASSES_IN_A_ROW, CellAdvice, Diagnosis
from bot.retries.outcomes import JobOutcome, RunOutcomes
from bot.stars import matches
from bot.wheels.evidence import Evidence

ByTarget = Mapping[TargetKey, Sequence[str]]
_PATTERN = TypeAdapter[str](TestPattern)


def advise(
    verdict: Verdict, causes: Causes, diagnoses: Sequence[Diagnosis], passing: ByTarget
) -> tuple[CellAdvice, ...]:
    """Return each cell's suggestions for adding or removing `[[known_failure]]` entries.

    `passing` holds each target's known-failure patterns whose tests now keep passing.
    """
    chronic = _chronic_tests(diagnoses)
    ships = _would_ship(verdict, causes, chronic) if chronic else set()

    def of(cell: Cell, found: ByTarget) -> dict[str, tuple[str, ...]]:
        return {family: tuple(own) for (where, family), own in found.items() if where == cell}

    advice = (
        CellAdvice(
            cell=key, chronic=of(key, chronic), would_ship=key in ships, passing=of(key, passing)
        )
        for key in (judged.cell for judged in verdict.cells)
    )
    return tuple(entry for entry in advice if entry.chronic or entry.would_ship or entry.passing)


def _chronic_tests(diagnoses: Iterable[Diagnosis]) -> ByTarget:
    """Map each target to its chronically failing tests that could be added as known failures."""
    found: dict[TargetKey, set[str]] = defaultdict(set)
    for job in diagnoses:
        for test in job.tests:
            is_due = test.label == "chronic" and test.listable and not test.listed
            if is_due and job.cell and job.family and _is_pattern(test.name):
                found[job.cell, job.family].add(test.name)
    return {key: sorted(names) for key, names in found.items()}


def _is_pattern(name: str) -> bool:
    try:
        _PATTERN.validate_python(name)
    except ValidationError:
        return False
    return True


def _would_ship(verdict: Verdict, causes: Causes, chronic: ByTarget) -> set[Cell]:
    """Find the blocked cells that would ship if the `chronic` tests were known failures.

    The run is judged again, since a red job hides the gate's other objections, and bypassed cells
    wait for tested ones.
    """
    terms, facts = causes.terms, causes.roster.facts
    if not (terms.channel.release and terms.day):
        return set()
    for failure in failures(verdict):
        names = chronic.get((failure.cell, failure.family or ""), ())
        evidence = causes.evidence(failure.place, failure.job)
        if failure.job and evidence and _fails_only_in(names, evidence, failure.job):
            facts = _with_excused(facts, evidence, failure.job)
    entries = (
        KnownFailure.model_construct(
            tests=tuple(tests),
            families=(family,),
            platforms=(cell.platform,),
            python=(cell.python,),
            refs=(cell.ref,),
            matrix={axis: (value,) for axis, value in cell.axes},
            issue="",
            until=terms.day,
        )
        for (cell, family), tests in chronic.items()
    )
    policy = terms.policy.replace(known_failure=(*terms.policy.known_failure, *entries))
    return set(judge(replace(terms, policy=policy), facts).shipping).difference(verdict.shipping)


def _fails_only_in(names: Collection[str], evidence: Evidence, job: Job) -> bool:
    """Whether the tests in `names` account for every failed test, command and step of a leg."""
    statuses = [command.exit_status for command in evidence.commands if command.exit_status != 0]
    steps = sum(step.conclusion == "failure" for step in job.steps or ())
    return (
        0 < evidence.failed == len(evidence.failures)
        and all(test.listable and test.name in names for test in evidence.failures)
        and set(statuses) <= {1}
        and steps <= len(statuses)
        and job.conclusion in ("failure", "success")
        and job.ending is None
    )


def _with_excused(facts: RunFacts, evidence: Evidence, job: Job) -> RunFacts:
    """Return the run's facts as if `job` had succeeded, with its failed tests as known failures."""
    names = (test.name for test in evidence.failures)
    excused = evidence.replace(
        failures=(),
        reports=tuple(
            report.replace(known=(*report.known, *islice(names, report.unexcused)))
            for report in evidence.reports
        ),
        commands=tuple(command.replace(exit_status=0) for command in evidence.commands),
    )
    steps = tuple(
        step.replace(conclusion="success") if step.conclusion == "failure" else step
        for step in job.steps or ()
    )
    # Each later attempt lists the job again, under a new id.
    jobs = tuple(
        listed.replace(conclusion="success", steps=steps)
        if (listed.name, listed.started_at) == (job.name, job.started_at)
        else listed
        for listed in facts.jobs
    )
    artifacts = tuple(
        artifact.replace(evidence=excused) if artifact.evidence is evidence else artifact
        for artifact in facts.artifacts or ()
    )
    return replace(facts, jobs=jobs, artifacts=artifacts, conclusion=None)


def passing_patterns(now: Iterable[RunOutcomes], earlier: Iterable[RunOutcomes]) -> ByTarget:
    """Find each target's known-failure patterns whose tests passed in its last few runs."""
    past: dict[TargetKey, list[list[JobOutcome]]] = defaultdict(list)
    for run in sorted(earlier, key=lambda run: run.order, reverse=True):
        for key, legs in run.targets.items():
            past[key].append(legs)
    found = {key: _passing([legs, *past[key]]) for run in now for key, legs in run.targets.items()}
    return {key: patterns for key, patterns in found.items() if patterns}


def _passing(runs: Sequence[Sequence[JobOutcome]]) -> list[str]:
    """Find the known-failure patterns whose tests passed PASSES_IN_A_ROW times in a row.

    `runs` holds one target's legs in each run, newest first. A run in which none of a pattern's
    tests ran neither extends its streak nor ends it.
    """
    needed = {pattern: PASSES_IN_A_ROW for leg in runs[0] for pattern in leg.listed_passes}
    found = []
    for legs in runs:
        if not needed or any(leg.unlisted for leg in legs):
            break
        failed = {name for leg in legs for name in (*leg.tests, *leg.known, *leg.flaky_tests)}
        passed = {pattern for leg in legs for pattern in leg.listed_passes}
        needed = {
            pattern: left - (pattern in passed)
            for pattern, left in needed.items()
            if pattern not in failed
            and not ("*" in pattern and any(matches(pattern, name) for name in failed))
        }
        found += [pattern for pattern, left in needed.items() if not left]
        needed = {pattern: left for pattern, left in needed.items() if left}
    return sorted(found)
