"""Translates a press of a check's button, or of GitHub's Re-run, into a slash command."""

from bot.builds.checks import CheckId, CheckKind, checks_of
from bot.builds.model import RunRecord
from bot.pulls.commits import COMMITS, ProposedCommit
from bot.releases.report import PROMOTE
from bot.tracking.check import RETRY
from bot.work.context import Context
from bot.work.keys import READ, CommitKey, PullsKey
from bot.work.queue import Wake
from handlers.commands.call import Call


async def as_command(context: Context, repository: str, call: Call) -> tuple[Call, list[str]]:
    """Return `call` and the slash command that its button stands for, in a list of one or none.

    The returned `call` has the pull request's number added, if the check belongs to one.
    """
    assert call.sha
    if call.text not in (RETRY.identifier, PROMOTE.identifier):
        return call, []
    check = CheckId.parse(call.check or CheckKind.ROLLUP)
    if check and check.kind == CheckKind.BUILD:
        return call, [call.text]
    has_builds = bool(await pressed_builds(context, repository, call))
    # Also read the commit again, which starts any builds that it still lacks.
    await context.wake(Wake(CommitKey(repository, call.sha), READ), Wake(PullsKey(repository)))
    if not (has_builds and check and check.kind in (CheckKind.ROLLUP, CheckKind.FAMILY)):
        return call, []
    line = f"{call.text} {check.subject}".strip()
    commit = await context.db.notes.get(COMMITS, repository, call.sha) or ProposedCommit()
    if number := next((pull.number for pull in commit.proposals if pull.number), None):
        return call.replace(issue=number, on_pull=True), [f"{line} commit={call.sha}"]
    return call, [line]


async def pressed_builds(context: Context, repository: str, call: Call) -> list[RunRecord]:
    """Find the builds that a button press refers to: one check's, or all those of the commit."""
    assert call.sha
    pressed = CheckId.parse(call.check)
    checks = [pressed] if call.check else await checks_of(context, repository, call.sha)
    ids = [check.subject for check in checks if check and check.kind == CheckKind.BUILD]
    found = await context.db.runs.find(repository=repository, id=ids, follows=None)
    if not (pressed and ids):
        found += await context.db.builds.find(repository=repository, commit=call.sha)
    return found
