"""Makes up the job names, times, steps and manifests that the gate needs and a CSV lacks."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta

from bot.gate.facts import Artifact, Job, RunFacts, Step
from bot.gate.terms import Terms
from bot.history.recorded import RecordedCell, RecordedJob, RecordedRun
from bot.policy.cell import Cell
from bot.policy.legs import Leg, values_of
from bot.policy.patterns import fill
from bot.wheels.manifest import ARTIFACT_PREFIX, Manifest, run_prefix

_REPOSITORY = "recorded/runs"
_UNTIMED = timedelta(hours=1)
"""The duration assumed for a job whose end time is not in the CSV."""


@dataclass(frozen=True)
class RestoredJob:
    """A job from a history CSV, with the name, times and steps that the CSV lacks filled in."""

    cell: Cell
    is_build: bool
    record: RecordedJob
    families: tuple[str, ...]
    name: str
    started_at: datetime
    completed_at: datetime
    steps: dict[str, str]
    leg: Leg = ()


def with_job_names(terms: Terms) -> Terms:
    """Return `terms` with default `build_job` and `test_job` patterns, if the workflow has none.

    A history CSV has no job names, so they are generated from these patterns.
    """
    if terms.names_jobs:
        return terms
    cell, leg = ["python", "ref", *terms.axes], ["family", *values_of(terms.workflow.test_matrix)]
    levels = {"build": cell + ["family"] * terms.builds_per_family, "test": cell + leg}
    patterns = {
        f"{kind}_job": " / ".join([kind, *(f"{{{key}}}" for key in keys)])
        for kind, keys in levels.items()
    }
    return replace(terms, workflow=terms.workflow.replace(**patterns))


def restored_jobs(run: RecordedRun, terms: Terms) -> Iterator[RestoredJob]:
    """Yield a recorded run's jobs: for each cell, its builds and then its tests."""
    midnight = datetime.combine(run.night, time(), UTC)
    for cell, jobs in run.cells.items():
        built: dict[str, datetime] = {}
        for build in jobs.builds:
            start, end = _build_times(build, jobs, midnight)
            built |= dict.fromkeys(build.families, end)
            apart = terms.builds_per_family
            for families in [(family,) for family in build.families] if apart else [build.families]:
                name = terms.job_name(cell, families[0])
                steps = {"Set up job": "success", "Build": build.conclusion}
                yield RestoredJob(cell, True, build, families, name, start, end, steps)
        for test in jobs.tests:
            start = test.started_at or built.get(test.families[0], midnight)
            end = max(test.completed_at or start + _UNTIMED, start)
            steps = steps_of_test(terms, test.conclusion)
            # The CSV has one row for a target, so all of its legs get that row's conclusion.
            for leg in terms.legs(test.families[0], cell):
                name = terms.job_name(cell, test.families[0], leg)
                yield RestoredJob(cell, False, test, test.families, name, start, end, steps, leg)


def _build_times(
    build: RecordedJob, cell: RecordedCell, midnight: datetime
) -> tuple[datetime, datetime]:
    """Return a build job's start and end, making up missing times so that it precedes its tests."""
    starts = [t.started_at for t in cell.tests if t.started_at and t.families[0] in build.families]
    start = build.started_at or midnight
    end = build.completed_at or min([start + _UNTIMED, *starts])
    return min(start, end), end


def steps_of_test(terms: Terms, conclusion: str) -> dict[str, str]:
    """Make up a test job's steps: all succeed but the last, which has the job's conclusion."""
    names = [pattern.replace("*", "") for pattern in terms.workflow.test_steps] or ["Run tests"]
    return dict.fromkeys(["Set up job", *names], "success") | {names[-1]: conclusion}


def restored_facts(run: RecordedRun, terms: Terms, dropped: Collection[str] = ()) -> RunFacts:
    """Convert a recorded run to the gate's input, without the tests of `dropped` families."""
    jobs, artifacts = [], []
    for number, job in enumerate(restored_jobs(run, terms)):
        if not job.is_build and job.families[0] in dropped:
            continue
        jobs.append(_job(number, job))
        if job.is_build and job.record.conclusion == "success":
            manifest, at = _manifest(run, terms, job), job.completed_at
            artifact = Artifact(id=number, name=ARTIFACT_PREFIX, created_at=at, manifest=manifest)
            artifacts.append(artifact)
    return RunFacts(
        tuple(jobs), run.finished, _REPOSITORY, run.id, artifacts=tuple(artifacts), shadow=True
    )


def _job(number: int, job: RestoredJob) -> Job:
    done, conclusion = job.record.done, job.record.conclusion
    return Job(
        id=number,
        name=job.name,
        status="completed" if done else conclusion,
        conclusion=conclusion if done else None,
        started_at=job.started_at,
        completed_at=job.completed_at if done else None,
        steps=tuple(Step(name=name, conclusion=end) for name, end in job.steps.items() if done),
    )


def _manifest(run: RecordedRun, terms: Terms, build: RestoredJob) -> Manifest:
    staging = fill(terms.channel.staging or "", build.cell.values | {"family": build.families[0]})
    return Manifest(
        repository=_REPOSITORY,
        run_id=run.id,
        run_attempt=1,
        **build.cell.fields,
        families=build.families,
        location=run_prefix(staging, _REPOSITORY, run.id),
        files=(),
    )
