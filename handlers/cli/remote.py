"""Reads a run from GitHub with the user's GITHUB_TOKEN, for `verdict` and `gate`."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from urllib.parse import urlsplit

from bot.builds.purposes import read_unwanted
from bot.builds.taken_along import mark_taken_along
from bot.errors import BadInput
from bot.gate.facts import Artifact, Run, RunFacts
from bot.github import actions, artifacts, endings
from bot.github.client import Client
from bot.github.errors import GitHubRefused
from bot.github.registration import is_enterprise_server
from bot.github.repository import Repository
from bot.sessions import open_session
from bot.settings import Settings

_GITHUB_COM = ("github.com", "www.github.com", "api.github.com")
_RUN_URL = r"https?://[\w.:-]+/(?:.*/)?([\w.-]+/[\w.-]+)/actions/runs/(\d{1,18})\b"


def parse_run_url(url: str) -> tuple[str, int]:
    found = re.match(_RUN_URL, url, re.ASCII)
    if not found:
        raise BadInput(f"{url!r} is not a run's URL, which ends in OWNER/NAME/actions/runs/ID.")
    return found[1].lower(), int(found[2])


def fetch_facts(url: str, file: str) -> RunFacts:
    """Fetch the jobs and artifacts of the run at `url`, which must be a run of workflow `file`."""
    name, run_id = parse_run_url(url)
    # The token goes to the configured API alone, whatever host the URL names.
    settings, host = Settings(), urlsplit(url).hostname
    if "WHEELGATE_GITHUB_URL" not in settings.environ and host not in _GITHUB_COM:
        raise BadInput(f"{host} is not github.com. Set WHEELGATE_GITHUB_URL to its API root.")

    async def read() -> RunFacts:
        async with open_repository(settings.github_url, name) as repository:
            run = await read_run(repository, run_id)
            if run.file != file:
                raise BadInput(f"Run {run_id} is of {run.file}, but --workflow stands for {file}.")
            return await read_facts(repository, run)

    return asyncio.run(read())


@asynccontextmanager
async def open_repository(api: str, name: str) -> AsyncIterator[Repository]:
    """Open a read-only client for a repository, authenticated with GITHUB_TOKEN."""

    async def authorization(_refused: bool) -> str | None:
        token = os.environ.get("GITHUB_TOKEN", "").strip()
        return f"token {token}" if token else None

    try:
        async with open_session() as session:
            yield Repository(Client(session, api, authorization), name, shadow=True)
    except GitHubRefused as error:
        raise BadInput(f"{error}. Check GITHUB_TOKEN, which needs `actions: read`.") from None


async def read_run(repository: Repository, run_id: int) -> Run:
    if run := await actions.get_run(repository, run_id):
        return run
    raise BadInput(f"{repository.name} has no run {run_id}, or GITHUB_TOKEN cannot see it.")


async def read_facts(repository: Repository, run: Run, known: Sequence[Artifact] = ()) -> RunFacts:
    """Read a run's jobs and artifacts. Artifacts in `known` are not downloaded again."""
    jobs = await actions.list_jobs(repository, run.id)
    known_ids = {artifact.id for artifact in known}
    found = [*known, *await artifacts.read_new(repository, run.id, known_ids)]
    jobs, _ = await endings.with_endings(repository, run.attempt, jobs, {}, datetime.now(UTC))
    unwanted = await read_unwanted(repository, run, range(2, run.attempt + 1), _may_be_wheelgate)
    jobs = mark_taken_along(jobs, unwanted, found)
    return RunFacts(
        *(jobs, run.finished, repository.name, run.id, run.attempt),
        conclusion=run.conclusion,
        artifacts=tuple(found) or None,
        read_at=datetime.now(UTC),
        ended_at=run.updated_at if run.finished else None,
        late_artifacts=is_enterprise_server(repository.api.base_url),
    )


def _may_be_wheelgate(login: str) -> bool:
    """Tell if a login could be wheelgate's: that of any GitHub App except GitHub Actions.

    The command line does not know the name under which wheelgate is registered.
    """
    return login.endswith("[bot]") and login != "github-actions[bot]"
