"""Loading each repository's current policy, and the policies frozen for its runs."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bot.builds.model import RunRecord
from bot.db.database import Database
from bot.db.notes import Kind
from bot.errors import BadInput
from bot.files import read_text
from bot.gate.terms import Terms
from bot.github import git
from bot.logs import log
from bot.model import Model
from bot.policy.load import DEFAULT_PATH, load_frozen, policy_hash
from bot.policy.model import Policy
from bot.work.context import Context


class PolicyText(Model):
    text: str


class RepositoryInfo(Model):
    """A repository's details and the state of its policy, as they were last read."""

    default_branch: str
    private: bool
    url: str
    first_seen: datetime
    policy_sha256: str | None = None
    """The hash of the last policy that was valid."""
    policy_error: str | None = None
    """Why the policy that is now on the default branch is invalid, if it is."""


TEXTS = Kind("policy", PolicyText)
REPOSITORIES = Kind("repository", RepositoryInfo)


@dataclass(frozen=True)
class InForce:
    """The policy in force: the last valid one on a repository's default branch."""

    repository: str
    policy: Policy
    sha256: str
    info: RepositoryInfo


async def stored(db: Database, sha256: str) -> Policy:
    found = await db.notes.get(TEXTS, sha256)
    if found is None:
        raise LookupError(f"policy {sha256} is not stored")
    return load_frozen(found.text)


async def frozen_terms(db: Database, build: RunRecord) -> Terms:
    terms = build.terms(await stored(db, build.policy_sha256), build.day)
    assert terms, "a build is made from its own policy"
    return terms


async def in_force(context: Context, repository: str, *, afresh: bool = False) -> InForce | None:
    """Return the default branch's last valid policy. None if there has never been one."""
    info = await context.db.notes.get(REPOSITORIES, repository)
    if info is None or afresh:
        info = await _refresh(context, repository)
    if info.policy_sha256 is None:
        return None
    policy = await stored(context.db, info.policy_sha256)
    return InForce(repository, policy, info.policy_sha256, info)


async def required(context: Context, repository: str, *, afresh: bool = True) -> InForce:
    """Like `in_force`, but raises BadInput if there is no policy."""
    if current := await in_force(context, repository, afresh=afresh):
        return current
    info = await context.db.notes.get(REPOSITORIES, repository)
    raise BadInput(f"{repository} has no valid policy. {info and info.policy_error}")


async def _refresh(context: Context, repository: str) -> RepositoryInfo:
    # This comes first, since it may bring the notes of a former name.
    about = await context.names.confirm(repository)
    before = await context.db.notes.get(REPOSITORIES, repository)
    config, github = context.config.repositories[repository], await context.github(repository)
    now = context.now().replace(microsecond=0)
    info = RepositoryInfo(
        default_branch=about["default_branch"],
        private=about["private"],
        url=about["html_url"],
        first_seen=min(before.first_seen, now) if before else now,
        policy_sha256=before.policy_sha256 if before else None,
    )
    try:
        if config.policy:
            text: str | None = read_text(Path(config.policy))
        else:
            text = await git.read_file(github, DEFAULT_PATH)
        if text is None:
            raise BadInput(f"The default branch has no {DEFAULT_PATH}.")
        name = Path(config.policy).name if config.policy else DEFAULT_PATH
        await asyncio.to_thread(config.checked_policy, text, name)
        info = info.replace(policy_sha256=policy_hash(text))
        if info != before:
            await context.db.notes.put(TEXTS, policy_hash(text), "", PolicyText(text=text))
    except BadInput as error:
        info = info.replace(policy_error=str(error))
    if info != before:
        log.info("policy read", sha256=info.policy_sha256, error=info.policy_error)
        await context.db.notes.put(REPOSITORIES, repository, "", info)
    return info
