"""A run named by its URL, read with the user's own token."""

import asyncio
import os
import re
from datetime import UTC, datetime
from urllib.parse import urlsplit

from bot.builds.purposes import read_unwanted
from bot.builds.taken_along import mark_taken_along
from bot.errors import BadInput
from bot.gate.facts import RunFacts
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
    """Read a run from GitHub. Without any of wheelgate's artifacts, its jobs alone are judged."""
    name, run_id = parse_run_url(url)
    # The token goes to the configured API alone, whatever host the URL names.
    settings, host = Settings(), urlsplit(url).hostname
    if "WHEELGATE_GITHUB_URL" not in settings.environ and host not in _GITHUB_COM:
        raise BadInput(f"{host} is not github.com. Set WHEELGATE_GITHUB_URL to its API root.")
    try:
        return asyncio.run(_fetch(settings.github_url, name, run_id, file))
    except GitHubRefused as error:
        raise BadInput(f"{error}. Check GITHUB_TOKEN.") from None


async def _fetch(api: str, name: str, run_id: int, file: str) -> RunFacts:
    async def authorization(_refused: bool) -> str | None:
        token = os.environ.get("GITHUB_TOKEN", "").strip()
        return f"token {token}" if token else None

    async with open_session() as session:
        repository = Repository(Client(session, api, authorization), name, shadow=True)
        run = await actions.get_run(repository, run_id)
        if run is None:
            raise BadInput(f"{name} has no run {run_id}, or GITHUB_TOKEN cannot see it.")
        if run.file != file:
            raise BadInput(f"Run {run_id} is of {run.file}, but --workflow stands for {file}.")
        jobs = await actions.list_jobs(repository, run_id)
        found = await artifacts.read_new(repository, run_id, ())
        jobs, _ = await endings.with_endings(repository, run.attempt, jobs, {}, datetime.now(UTC))
        reruns = range(2, run.attempt + 1)
        unwanted = await read_unwanted(repository, run, reruns, _may_be_wheelgate)
    return RunFacts(
        *(mark_taken_along(jobs, unwanted, found), run.finished, name, run_id, run.attempt),
        conclusion=run.conclusion,
        artifacts=tuple(found) or None,
        read_at=datetime.now(UTC),
        ended_at=run.updated_at if run.finished else None,
        late_artifacts=is_enterprise_server(api),
    )


def _may_be_wheelgate(login: str) -> bool:
    """True for any App but Actions itself, since the command does not know wheelgate's login."""
    return login.endswith("[bot]") and login != "github-actions[bot]"
