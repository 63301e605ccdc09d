"""Reading a run's jobs and artifacts from GitHub, as the facts that the gate judges."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from bot.builds.model import Build
from bot.builds.recovery.renames import is_own
from bot.builds.taken_along import Unwanted, mark_taken_along
from bot.db.notes import Kind
from bot.errors import Unavailable
from bot.gate.facts import Artifact, Ending, Job, Run, RunFacts, Step
from bot.github import actions, artifacts, endings
from bot.github.registration import is_enterprise_server
from bot.github.repository import Repository
from bot.model import Model, Record
from bot.stars import matches_any
from bot.work.context import Context

MAX_NAMES = 3
"""The most repository names from a run's records to look up, since a fork can list many."""


class Endings(Model):
    """Why each failed job of a run ended, according to its annotations, by job id."""

    jobs: dict[int, Ending | None] = {}


ENDINGS = Kind("endings", Endings, keep_days=35)


class OtherAttempts(Model):
    """Maps each attempt that a build's retry log lacks to the jobs it re-ran as a side effect."""

    unwanted: dict[int, tuple[str, ...] | None] = {}


OTHER_ATTEMPTS = Kind("other-attempts", OtherAttempts, keep_days=35)


class StoredArtifact(Artifact, Record):
    """A copy of an artifact, since GitHub may drop an attempt's artifacts when the next starts."""

    table = "app_artifact"
    repository: str
    run_id: int
    others: tuple[Artifact, ...] = ()
    """The artifact's further records, if it holds more than one."""


async def known_artifacts(context: Context, repository: str, run_id: int) -> list[Artifact]:
    rows = await context.db.records(StoredArtifact).find(repository=repository, run_id=run_id)
    return [record for row in rows if not row.error for record in (row, *row.others)]


def _rows(found: list[Artifact], repository: str, run_id: int) -> Iterator[StoredArtifact]:
    """Group manifests and evidence into one database row for each artifact.

    Unreadable artifacts get no row, so they are downloaded again next time.
    """
    readable = (record for record in found if not record.error)
    for _, (first, *others) in groupby(readable, attrgetter("id")):
        yield StoredArtifact(
            **vars(first), repository=repository, run_id=run_id, others=tuple(others)
        )


async def read_facts(context: Context, repository: str, run: Run) -> RunFacts:
    """Read a run's jobs and then its artifacts, so that every finished job's uploads are seen."""
    github = await context.github(repository)
    jobs = await actions.list_jobs(github, run.id)
    if any(job.run_attempt > run.attempt for job in jobs):
        raise Unavailable(f"Run {run.id} was re-run while it was being read.")
    found = await known_artifacts(context, repository, run.id)
    if any(job.done for job in jobs):
        new = await artifacts.read_new(github, run.id, {record.id for record in found})
        await context.db.records(StoredArtifact).add(*_rows(new, repository, run.id))
        found += new
    jobs = await _with_endings(context, github, run, jobs)
    return RunFacts(
        jobs=mark_taken_along(jobs, await _unwanted(context, repository, run), found),
        finished=run.finished,
        repository=repository,
        run_id=run.id,
        attempt=run.attempt,
        conclusion=run.conclusion,
        artifacts=tuple(found),
        shadow=context.in_shadow(repository),
        read_at=context.now(),
        ended_at=run.updated_at if run.finished else None,
        late_artifacts=is_enterprise_server(context.settings.github_url),
        former_names=await _former_names(context, repository, run, found),
    )


async def _unwanted(context: Context, repository: str, run: Run) -> Unwanted:
    """Map each re-run attempt to the failed jobs it re-ran as a side effect, or None if unknown."""
    if run.attempt == 1:
        return {}
    build = await context.db.runs.first(repository=repository, run_id=run.id)
    others = await context.db.notes.get(OTHER_ATTEMPTS, repository, str(run.id)) or OtherAttempts()
    logged = build.retry_log.unwanted if isinstance(build, Build) else {}
    return {**dict.fromkeys(range(2, run.attempt + 1)), **others.unwanted, **logged}


async def _former_names(
    context: Context, repository: str, run: Run, found: list[Artifact]
) -> tuple[str, ...]:
    """Return the repository's former names, after looking up any unknown name in the records."""
    uploads = filter(None, (record.manifest or record.evidence for record in found))
    names = {upload.repository.lower() for upload in uploads if upload.run_id == run.id}
    for name in sorted(names - {repository})[:MAX_NAMES]:
        await is_own(context, repository, name)
    return await context.names.former(repository)


async def _with_endings(
    context: Context, github: Repository, run: Run, jobs: tuple[Job, ...]
) -> tuple[Job, ...]:
    """Add to each failed or cancelled job why it ended, from its annotations. These are cached."""
    if not any(job.failed for job in jobs):
        return jobs
    stored = await context.db.notes.get(ENDINGS, github.name, str(run.id)) or Endings()
    jobs, known = await endings.with_endings(github, run.attempt, jobs, stored.jobs, context.now())
    if known != stored.jobs:
        await context.db.notes.put(ENDINGS, github.name, str(run.id), Endings(jobs=known))
    return jobs


def without_steps(job: Job) -> Job:
    """Drop a job's steps. An empty list is kept, since it shows that the job never ran."""
    return job.replace(steps=None) if job.steps else job


def without_idle_steps(jobs: Sequence[Job], test_steps: tuple[str, ...]) -> tuple[Job, ...]:
    """Drop the steps of successful jobs that the gate ignores, to save memory on large runs.

    The first step, the test steps, and any failed or unfinished steps are kept.
    """
    names = {step.name for job in jobs if job.succeeded for step in job.steps or ()}
    tests = {name for name in names if matches_any(test_steps, name)}

    def is_needed(step: Step) -> bool:
        return step.conclusion not in ("success", "skipped") or step.name in tests

    def shortened(job: Job) -> Job:
        if not (job.succeeded and job.steps):
            return job
        return job.replace(steps=(job.steps[0], *filter(is_needed, job.steps[1:])))

    return tuple(map(shortened, jobs))
