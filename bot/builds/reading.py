"""Reading a run afresh. Every verdict that decides something starts here."""

from bot.db.notes import Kind
from bot.errors import Unavailable
from bot.gate.facts import Artifact, Job, Run, RunFacts
from bot.github import actions, artifacts
from bot.work.context import Context

# Kept because GitHub may drop an attempt's artifacts when the next attempt starts.
ARTIFACTS = Kind("artifact", Artifact, keep_days=120)


async def known_artifacts(context: Context, repository: str, run_id: int) -> list[Artifact]:
    return list((await context.db.notes.all(ARTIFACTS, f"{repository}/{run_id}")).values())


async def read_facts(context: Context, repository: str, run: Run) -> RunFacts:
    """The run is read before its jobs, and those before their artifacts, so nothing seems missing
    that is only late."""
    github = await context.github(repository)
    jobs = await actions.list_jobs(github, run.id)
    if any(job.run_attempt > run.attempt for job in jobs):
        raise Unavailable(f"Run {run.id} was re-run while it was being read.")
    found = await known_artifacts(context, repository, run.id)
    if any(job.done for job in jobs):
        for artifact in await artifacts.read_new(github, run.id, {each.id for each in found}):
            scope = f"{repository}/{run.id}"
            await context.db.notes.put(ARTIFACTS, scope, str(artifact.id), artifact)
            found.append(artifact)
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
