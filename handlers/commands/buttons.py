"""A button, or GitHub's Re-run, as the command that it stands for."""

from bot.builds.model import Build
from bot.builds.tracking.check import RETRY
from bot.pulls.commits import COMMITS, ProposedCommit, checks_of
from bot.pulls.rollup_checks import FAMILY_ID, ROLLUP_ID
from bot.releases.report import PROMOTE
from bot.work.context import Context
from bot.work.keys import (
    READ,
    CommitKey,
    PullsKey,
)
from bot.work.queue import Wake
from handlers.commands.call import Call

_BUILD_ID = "build:"


async def as_command(context: Context, repository: str, call: Call) -> tuple[Call, list[str]]:
    """The call with its pull request filled in, and its command's line, if it stands for one."""
    assert call.sha
    if call.text not in (RETRY.identifier, PROMOTE.identifier):
        return call, []
    if call.check.startswith(_BUILD_ID):
        return call, [call.text]
    has_builds = bool(await builds_behind(context, repository, call))
    # A Re-run also has the commit read again, which starts whatever it still lacks.
    await context.wake(Wake(CommitKey(repository, call.sha), READ), Wake(PullsKey(repository)))
    if not (has_builds and (call.check in ("", ROLLUP_ID) or call.check.startswith(FAMILY_ID))):
        return call, []
    line = call.text
    if call.check.startswith(FAMILY_ID):
        line += f" {call.check.removeprefix(FAMILY_ID)}"
    commit = await context.db.notes.get(COMMITS, repository, call.sha) or ProposedCommit()
    if number := next((each.number for each in commit.proposals if each.number), None):
        return call.replace(issue=number, on_pull=True), [f"{line} commit={call.sha}"]
    return call, [line]


async def builds_behind(context: Context, repository: str, call: Call) -> list[Build]:
    """The builds that a check shows, or that all checks of its commit do."""
    assert call.sha
    checks = [call.check] if call.check else await checks_of(context, repository, call.sha)
    ids = [check.removeprefix(_BUILD_ID) for check in checks if check.startswith(_BUILD_ID)]
    found = list(await context.db.builds.find(repository=repository, id=ids))
    if not call.check.startswith(_BUILD_ID):
        found += await context.db.builds.find(repository=repository, commit=call.sha)
    return [build for build in found if not build.follows]
