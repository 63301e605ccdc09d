"""Keeping one issue up to date with a channel's state."""

from datetime import datetime
from hashlib import sha256

from bot.builds import policies
from bot.db.notes import Kind
from bot.github import threads
from bot.model import Model
from bot.status import issue_text as report
from bot.status.board import Board
from bot.status.boards import read_board
from bot.work.context import Context
from bot.work.keys import TrackingIssueKey
from bot.work.queue import Messages


class TrackingIssue(Model):
    number: int
    since: datetime
    digest: str | None = None
    """Of the body that the issue is known to have."""
    told: str | None = None
    """The marker of the last notice that nothing ships."""


ISSUES = Kind("tracking", TrackingIssue)
REOPEN_SECONDS = 60


async def update_issue(context: Context, key: TrackingIssueKey, _: Messages) -> float | None:
    """Update a channel's issue, and comment if it is stale. Sweeps wake it in place of a timer."""
    repository, name = key.repository, key.channel
    current = await policies.in_force(context, repository)
    channel = current.policy.channels.get(name) if current else None
    if not (current and channel and channel.tracking_issue) or context.in_shadow(repository):
        return None
    board = await read_board(context, repository, name, current.policy)
    tracked = await context.db.notes.get(ISSUES, repository, name)
    body = report.body(board, current.info.policy_error, context.now().date())
    tracked = await _write_body(context, board, body, tracked)
    if tracked and board.is_stale(context.now(), tracked.since):
        tracked = await _post_stale_notice(context, board, tracked)
    if tracked is None:
        # The issue was deleted. The next turn opens another.
        await context.db.notes.delete(ISSUES, repository, name)
        return REOPEN_SECONDS
    return None


async def _save(context: Context, board: Board, tracked: TrackingIssue) -> TrackingIssue:
    await context.db.notes.put(ISSUES, board.repository, board.name, tracked)
    return tracked


async def _write_body(
    context: Context, board: Board, body: str, tracked: TrackingIssue | None
) -> TrackingIssue | None:
    digest = sha256(body.encode()).hexdigest()
    if tracked and tracked.digest == digest:
        return tracked
    github = await context.github(board.repository)
    if tracked is None:
        # An earlier turn may have opened it without hearing the answer.
        number = await threads.find_issue(
            github, await context.app.login(), report.marker(board.name)
        )
        if number is None:
            number = await threads.open_issue(github, report.title(board), body)
            opened = TrackingIssue(number=number, since=context.now(), digest=digest)
            return await _save(context, board, opened)
        tracked = TrackingIssue(number=number, since=context.now())
    await _save(context, board, tracked.replace(digest=None))
    if not await threads.change_issue(github, tracked.number, body=body):
        return None
    return await _save(context, board, tracked.replace(digest=digest))


async def _post_stale_notice(
    context: Context, board: Board, tracked: TrackingIssue
) -> TrackingIssue | None:
    marker = report.stale_marker(board)
    if tracked.told == marker:
        return tracked
    github = await context.github(board.repository)
    if not await threads.change_issue(github, tracked.number, state="open"):
        return None
    if not await threads.has_comment(github, tracked.number, await context.app.login(), marker):
        await threads.comment(github, tracked.number, report.stale_notice(board))
    return await _save(context, board, tracked.replace(told=marker))
