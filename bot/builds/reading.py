"""Reading a run afresh. Every verdict that decides something starts here."""

from bot.errors import Unavailable
from bot.gate.facts import Artifact, Job, Run, RunFacts
from bot.github import actions, artifacts
from bot.model import Record
from bot.work.context import Context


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
    return facts_of(repository, run, jobs, found)


def facts_of(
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
    )
