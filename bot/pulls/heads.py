"""Tracks the head commit of each pull request and merge group, by webhooks and by polling."""

from datetime import datetime, timedelta
from hashlib import sha256

from bot.builds import policies
from bot.db.notes import Kind
from bot.github import pulls
from bot.github.model import Proposal
from bot.model import Model, Record
from bot.pulls.needs import pull_channels
from bot.pulls.pick_up import has_pending_check
from bot.pulls.review import report_broken_policy
from bot.work.context import Context
from bot.work.keys import RECHECK, CommitKey, PullKey, PullsKey
from bot.work.queue import Messages, Wake

LAG_SECONDS = 10
"""The delay before re-reading a pull request whose API data lags behind its webhook."""
LOOK_BACK = timedelta(days=7)
MAX_HEADS = 500


class KnownPull(Record):
    """A pull request as it was last read."""

    table = "app_pull"
    repository: str
    number: int | None
    heads: tuple[str, ...]
    """The pull request's head commits so far, the current one last."""
    head_since: datetime | None = None
    """When the current head was pushed, by GitHub's clock. None if no push was seen."""
    open: bool
    digest: str


class KnownGroup(Record):
    """A merge group as it was last seen, so that a sweep notices when it is gone."""

    table = "app_merge_group"
    repository: str
    branch: str
    sha: str


class Rechecked(Model):
    """When a repository's open pull requests were last scanned for checks left pending."""

    at: datetime


RECHECKED = Kind("pulls-rechecked", Rechecked)


def known_pull(repository: str, before: KnownPull | None, pull: Proposal) -> KnownPull:
    heads, since = (before.heads, before.head_since) if before else ((), None)
    shown = pull.model_dump_json(exclude={"updated_at", "changed_files"})
    return KnownPull(
        repository=repository,
        number=pull.number,
        heads=(*(head for head in heads[-MAX_HEADS:] if head != pull.sha), pull.sha),
        head_since=pull.updated_at if heads and heads[-1] != pull.sha else since,
        open=pull.open,
        digest=sha256(shown.encode()).hexdigest(),
    )


async def track_pull(context: Context, key: PullKey, messages: Messages) -> float | None:
    repository, records = key.repository, context.db.records(KnownPull)
    pull = await pulls.get_pull(await context.github(repository), key.number)
    if pull is None:
        return None
    before = await records.first(repository=repository, number=key.number)
    commits = {pull.sha, *(before.heads[-1:] if before else ())}
    wakes = (Wake(CommitKey(repository, sha), {"pull": pull.number}) for sha in commits)
    await records.put(known_pull(repository, before, pull), *wakes)
    behind = any(message.get("sha", pull.sha) != pull.sha for message in messages)
    return LAG_SECONDS if behind else None


async def sweep_pulls(context: Context, key: PullsKey, events: Messages) -> None:
    """Poll GitHub, and queue work for the pull requests and merge groups that changed.

    A pull request with no recent activity since wheelgate first saw the repository is ignored.
    After a database loss, recent ones whose check is still pending are queued too.
    """
    repository = key.repository
    # The sweep has just read the policy. An event may tell of a push that changed it.
    current = await policies.in_force(context, repository, afresh=bool(events))
    await report_broken_policy(context, repository)
    if current is None:
        return
    github = await context.github(repository)
    stored = await context.db.records(KnownPull).find(repository=repository)
    known = {pull.number: pull for pull in stored}
    listed = {pull.number: pull for pull in await pulls.open_pulls(github)}
    since = max(current.info.first_seen, context.now() - LOOK_BACK)

    def has_changed(pull: Proposal) -> bool:
        if seen := known.get(pull.number):
            return seen.digest != known_pull(repository, seen, pull).digest
        return pull.updated_at is not None and pull.updated_at >= since

    due = [number for number, pull in listed.items() if has_changed(pull)]
    due += [number for number, seen in known.items() if seen.open and number not in listed]
    recheck = RECHECK in events or await context.db.notes.get(RECHECKED, repository) is None
    if recheck:
        for number, pull in listed.items():
            recent = pull.updated_at is not None and pull.updated_at >= context.now() - LOOK_BACK
            if recent and number not in due and await has_pending_check(context, repository, pull):
                due.append(number)
    await context.db.work.remind(*(Wake(PullKey(repository, number)) for number in due if number))
    if recheck:
        await context.db.notes.put(RECHECKED, repository, "", Rechecked(at=context.now()))
    if pull_channels(current.policy) or current.policy.readiness:
        await _sweep_groups(context, repository)


async def _sweep_groups(context: Context, repository: str) -> None:
    groups = context.db.records(KnownGroup)
    queued = await pulls.queued_groups(await context.github(repository))
    known = {group.branch: group.sha for group in await groups.find(repository=repository)}
    for branch, sha in known.items() - queued.items():
        await groups.delete(Wake(CommitKey(repository, sha)), repository=repository, branch=branch)
    for branch, sha in queued.items() - known.items():
        wake = Wake(CommitKey(repository, sha), {"queue": branch})
        await groups.put(KnownGroup(repository=repository, branch=branch, sha=sha), wake)
