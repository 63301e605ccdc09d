"""Reading a run afresh. Every verdict that decides something starts here."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from bot.builds.checks import read_checks
from bot.builds.model import Build
from bot.builds.recovery.copies import copies_in
from bot.builds.recovery.renames import is_own
from bot.builds.taken_along import Unwanted, joint_reruns, mark_taken_along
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


class OtherAttempts(Model):
    """What was found out about the attempts that a build's retry log lacks."""

    unwanted: dict[int, tuple[str, ...] | None] = {}


OTHER_ATTEMPTS = Kind("other-attempts", OtherAttempts, keep_days=35)


class StoredArtifact(Artifact, Record):
    """A copy of an artifact, since GitHub may drop an attempt's artifacts when the next starts."""

    table = "app_artifact"
    repository: str
    run_id: int
    others: tuple[Artifact, ...] = ()
    """Its records after the first."""


async def known_artifacts(context: Context, repository: str, run_id: int) -> list[Artifact]:
    rows = await context.db.records(StoredArtifact).find(repository=repository, run_id=run_id)
    return [each for row in rows if not row.error for each in (row, *row.others)]


def _rows(found: list[Artifact], repository: str, run_id: int) -> Iterator[StoredArtifact]:
    """Unreadable artifacts are not kept, so one that is deleted no longer blocks."""
    for _, (first, *others) in groupby((x for x in found if not x.error), attrgetter("id")):
        yield StoredArtifact(
            **vars(first), repository=repository, run_id=run_id, others=tuple(others)
        )


async def read_facts(context: Context, repository: str, run: Run) -> RunFacts:
    """Read a run's jobs, then their artifacts. In that order, none seems missing that is late."""
    github = await context.github(repository)
    jobs = await actions.list_jobs(github, run.id)
    if any(job.run_attempt > run.attempt for job in jobs):
        raise Unavailable(f"Run {run.id} was re-run while it was being read.")
    found = await known_artifacts(context, repository, run.id)
    if any(job.done for job in jobs):
        new = await artifacts.read_new(github, run.id, {each.id for each in found})
        await context.db.records(StoredArtifact).add(*_rows(new, repository, run.id))
        found += new
    jobs = await _with_endings(context, github, run, jobs)
    await _learn_former_names(context, repository, run, found)
    await _learn_other_attempts(context, github, run, jobs)
    return await facts_of(context, repository, run, jobs, found)


async def _unwanted(context: Context, repository: str, run: Run) -> Unwanted:
    if run.attempt == 1:
        return {}
    build = await context.db.runs.first(repository=repository, run_id=run.id)
    others = await context.db.notes.get(OTHER_ATTEMPTS, repository, str(run.id)) or OtherAttempts()
    return {**others.unwanted, **(build.retry_log.unwanted if isinstance(build, Build) else {})}


async def _learn_other_attempts(
    context: Context, github: Repository, run: Run, jobs: tuple[Job, ...]
) -> None:
    """Find out what each joint re-run without a record was meant for.

    Someone else's is meant for all its jobs. The App's own lost its record with the database:
    then the copy in the check tells, or nothing does.
    """
    known = await _unwanted(context, github.name, run)
    if not (attempts := [n for n in joint_reruns(jobs, run.attempt) if n not in known]):
        return
    stored = await context.db.notes.get(OTHER_ATTEMPTS, github.name, str(run.id))
    found, login = dict(stored.unwanted if stored else {}), await context.app.login()
    for attempt in attempts:
        starter = await actions.attempt_starter(github, run.id, attempt)
        found[attempt] = None if starter in (None, login) else ()
    if lost := [attempt for attempt in attempts if found[attempt] is None]:
        for check in await read_checks(context, github.name, run.head_sha):
            for copy in copies_in(check.text):
                if isinstance(copy, Build) and copy.run_id == run.id:
                    found |= {n: jobs for n, jobs in copy.retry_log.unwanted.items() if n in lost}
    note = OtherAttempts(unwanted=found)
    await context.db.notes.put(OTHER_ATTEMPTS, github.name, str(run.id), note)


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
) -> RunFacts:
    return RunFacts(
        jobs=mark_taken_along(jobs, await _unwanted(context, repository, run)),
        finished=run.finished,
        repository=repository,
        run_id=run.id,
        attempt=run.attempt,
        artifacts=tuple(found),
        shadow=context.in_shadow(repository),
        read_at=context.now(),
        ended_at=run.updated_at if run.finished else None,
        late_artifacts=is_enterprise_server(context.settings.github_url),
        former_names=await context.names.former(repository),
    )
