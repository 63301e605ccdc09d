"""Reading a run afresh. Every verdict that decides something starts here."""

from bot.builds.recovery.renames import is_own
from bot.db.notes import Kind
from bot.errors import Unavailable
from bot.gate.facts import Artifact, Ending, Job, Run, RunFacts
from bot.github import actions, artifacts, endings
from bot.github.registration import is_enterprise_server
from bot.github.repository import Repository
from bot.model import Model, Record
from bot.work.context import Context

MAX_NAMES = 3
"""The most names of repositories that a reading asks GitHub about. A fork can write any."""


class Endings(Model):
    jobs: dict[int, Ending | None] = {}


ENDINGS = Kind("endings", Endings, keep_days=35)


class StoredArtifact(Artifact, Record):
    """A copy of an artifact, since GitHub may drop an attempt's artifacts when the next starts."""

    table = "app_artifact"
    repository: str
    run_id: int


async def known_artifacts(context: Context, repository: str, run_id: int) -> list[Artifact]:
    return [*await context.db.records(StoredArtifact).find(repository=repository, run_id=run_id)]


async def read_facts(context: Context, repository: str, run: Run) -> RunFacts:
    """Read a run's jobs, then their artifacts. In that order, none seems missing that is late."""
    github = await context.github(repository)
    jobs = await actions.list_jobs(github, run.id)
    if any(job.run_attempt > run.attempt for job in jobs):
        raise Unavailable(f"Run {run.id} was re-run while it was being read.")
    found = await known_artifacts(context, repository, run.id)
    if any(job.done for job in jobs):
        new = await artifacts.read_new(github, run.id, {each.id for each in found})
        rows = [StoredArtifact(**vars(each), repository=repository, run_id=run.id) for each in new]
        await context.db.records(StoredArtifact).add(*rows)
        found += new
    jobs = await _with_endings(context, github, run, jobs)
    await _learn_former_names(context, repository, run, found)
    return await facts_of(context, repository, run, jobs, found)


async def _learn_former_names(
    context: Context, repository: str, run: Run, found: list[Artifact]
) -> None:
    """A database that is newer than a rename does not know the name that the run's jobs wrote."""
    uploads = filter(None, (each.manifest or each.evidence for each in found))
    names = {each.repository.lower() for each in uploads if each.run_id == run.id} - {repository}
    for name in sorted(names)[:MAX_NAMES]:
        await is_own(context, repository, name)


async def _with_endings(
    context: Context, github: Repository, run: Run, jobs: tuple[Job, ...]
) -> tuple[Job, ...]:
    """Read the annotations of each job that failed or was cancelled, once."""
    if not any(job.failed for job in jobs):
        return jobs
    stored = await context.db.notes.get(ENDINGS, github.name, str(run.id)) or Endings()
    jobs, known = await endings.with_endings(github, run.attempt, jobs, stored.jobs, context.now())
    if known != stored.jobs:
        await context.db.notes.put(ENDINGS, github.name, str(run.id), Endings(jobs=known))
    return jobs


async def facts_of(
    context: Context,
    repository: str,
    run: Run,
    jobs: tuple[Job, ...],
    found: list[Artifact],
    unread: frozenset[int] = frozenset(),
) -> RunFacts:
    return RunFacts(
        jobs=jobs,
        finished=run.finished,
        repository=repository,
        run_id=run.id,
        attempt=run.attempt,
        artifacts=tuple(found),
        unread=unread,
        read_at=context.now(),
        ended_at=run.updated_at if run.finished else None,
        late_artifacts=is_enterprise_server(context.settings.github_url),
        former_names=await context.names.former(repository),
    )
