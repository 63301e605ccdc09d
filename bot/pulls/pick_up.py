"""Recovering a pull request's builds and checks after the database was lost or restored."""

from collections.abc import Sequence

from bot.builds.checks import CheckId, CheckKind, fail_check, read_checks, reconcile_checks
from bot.builds.recovery.copies import copies_in
from bot.builds.recovery.restore import restore_copies
from bot.github import pulls
from bot.github.checks import Check
from bot.github.model import Proposal
from bot.work.context import Context
from bot.work.keys import PullKey
from bot.work.queue import Wake

CLOSED = (
    "This commit is no longer the head of an open pull request or merge group, and wheelgate's "
    "database was lost or restored before it was judged. To have it judged, propose it again."
)


async def _commit_checks(context: Context, repository: str, sha: str) -> list[Check]:
    """List a commit's overall `wheelgate` check and its per-family checks, oldest first."""
    return [
        check
        for check in await read_checks(context, repository, sha)
        if (about := CheckId.parse(check.external_id))
        and about.kind in (CheckKind.ROLLUP, CheckKind.FAMILY)
    ]


async def has_pending_check(context: Context, repository: str, pull: Proposal) -> bool:
    return any(not check.completed for check in await _commit_checks(context, repository, pull.sha))


async def restore_commit(context: Context, repository: str, sha: str) -> list[Check]:
    """Restore a commit's builds and checks to the database from GitHub, and return the checks."""
    found = await _commit_checks(context, repository, sha)
    for check in reversed(found):
        await restore_copies(context, repository, copies_in(check.text))
    await reconcile_checks(context, repository, sha, found)
    return found


async def close_checks(context: Context, repository: str, sha: str, found: Sequence[Check]) -> None:
    """Fail a commit's pending checks, unless an open pull request or merge group is at it."""
    if pending := [check for check in found if not check.completed]:
        github = await context.github(repository)
        numbers = [pull.number for pull in await pulls.open_pulls(github) if pull.sha == sha]
        await context.wake(*(Wake(PullKey(repository, number)) for number in numbers if number))
        if not numbers and sha not in (await pulls.queued_groups(github)).values():
            for check in pending:
                await fail_check(context, repository, check, "Superseded or closed", CLOSED)
