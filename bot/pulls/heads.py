"""Knowing which commit is each pull request's head, whether or not an event told."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import sha256

from bot.builds import policies
from bot.db.notes import Kind
from bot.github import pulls
from bot.github.model import Proposal
from bot.model import Model
from bot.pulls.needs import pull_channels
from bot.pulls.review import report_broken_policy
from bot.work.context import Context
from bot.work.keys import (
    CommitKey,
    PullKey,
    PullsKey,
)
from bot.work.queue import Message, Wake

LAG_SECONDS = 10
"""How soon a pull request is read again when GitHub's API is behind its own event."""
LOOK_BACK = timedelta(days=7)
MAX_HEADS = 500


class KnownPull(Model):
    """A pull request as it was last read."""

    schema_version: int = 1
    heads: tuple[str, ...]
    """The present one is last."""
    head_since: datetime | None = None
    """When the head moved, by GitHub's clock. None if it was never seen to move."""
    open: bool
    digest: str


class KnownGroup(Model):
    schema_version: int = 1
    sha: str


PULLS = Kind("pull", KnownPull, keep_days=120)
GROUPS = Kind("merge-group", KnownGroup, keep_days=7)


def known_pull(before: KnownPull | None, pull: Proposal) -> KnownPull:
    heads, since = (before.heads, before.head_since) if before else ((), None)
    shown = pull.model_dump_json(exclude={"updated_at", "changed_files"})
    return KnownPull(
        heads=(*(head for head in heads[-MAX_HEADS:] if head != pull.sha), pull.sha),
        head_since=pull.updated_at if heads and heads[-1] != pull.sha else since,
        open=pull.open,
        digest=sha256(shown.encode()).hexdigest(),
    )


async def track_pull(context: Context, key: PullKey, messages: Sequence[Message]) -> float | None:
    repository, number = key.repository, str(key.number)
    pull = await pulls.get_pull(await context.github(repository), key.number)
    if pull is None:
        return None
    before = await context.db.notes.get(PULLS, repository, number)
    # Woken first, since a repeat of this turn would no longer know the old head.
    commits = {pull.sha, *(before.heads[-1:] if before else ())}
    await context.wake(*(Wake(CommitKey(repository, c), {"pull": pull.number}) for c in commits))
    await context.db.notes.put(PULLS, repository, number, known_pull(before, pull))
    behind = any(message.get("sha", pull.sha) != pull.sha for message in messages)
    return LAG_SECONDS if behind else None


async def sweep_pulls(context: Context, key: PullsKey, events: Sequence[Message]) -> None:
    """A pull request that nobody touched since the first start is left alone."""
    repository = key.repository
    # The sweep has just read the policy. An event may tell of a push that changed it.
    current = await policies.in_force(context, repository, afresh=bool(events))
    await report_broken_policy(context, repository)
    if current is None:
        return
    github = await context.github(repository)
    known = await context.db.notes.all(PULLS, repository)
    listed = {str(pull.number): pull for pull in await pulls.open_pulls(github)}
    since = max(current.info.first_seen, context.now() - LOOK_BACK)

    def is_news(number: str, pull: Proposal) -> bool:
        if seen := known.get(number):
            return seen.digest != known_pull(seen, pull).digest
        return pull.updated_at is not None and pull.updated_at >= since

    news = [number for number, pull in listed.items() if is_news(number, pull)]
    news += [number for number, seen in known.items() if seen.open and number not in listed]
    await context.db.work.remind(*(Wake(PullKey(repository, int(number))) for number in news))
    if pull_channels(current.policy) or current.policy.readiness:
        await _sweep_groups(context, repository)


async def _sweep_groups(context: Context, repository: str) -> None:
    notes = context.db.notes
    queued = await pulls.queued_groups(await context.github(repository))
    known = {branch: g.sha for branch, g in (await notes.all(GROUPS, repository)).items()}
    for branch, sha in known.items() - queued.items():
        await context.wake(Wake(CommitKey(repository, sha)))
        await notes.delete(GROUPS, repository, branch)
    for branch, sha in queued.items() - known.items():
        await context.wake(Wake(CommitKey(repository, sha), {"queue": branch}))
        await note_group(context, repository, branch, sha)


async def note_group(context: Context, repository: str, branch: str, sha: str) -> None:
    """So that a sweep notices when the group is gone."""
    await context.db.notes.put(GROUPS, repository, branch, KnownGroup(sha=sha))
