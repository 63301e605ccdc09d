"""Keeps a channel's tracking issue up to date."""

from datetime import datetime
from functools import partial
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
    """The SHA-256 of the issue's body. None while an edit is unconfirmed."""
    told: str | None = None
    """The hidden marker of the last "nothing has shipped" comment, so that it is posted once."""


ISSUES = Kind("tracking", TrackingIssue)
REOPEN_SECONDS = 60


async def update_issue(context: Context, key: TrackingIssueKey, _: Messages) -> float | None:
    """Update a channel's tracking issue, and comment if nothing has shipped for `stale_hours`.

    It sets no timer for that comment, since the periodic sweep calls it again.
    """
    repository, name = key.repository, key.channel
    current = await policies.in_force(context, repository)
    channel = current.policy.channels.get(name) if current else None
    if not (current and channel and channel.tracking_issue) or context.in_shadow(repository):
        return None
    board = await read_board(context, repository, name, current.policy)
    body = report.body(board, current.info.policy_error, context.today())
    if await _write_issue(context, board, body):
        return None
    # The issue was deleted. The next turn opens another.
    await context.db.notes.delete(ISSUES, repository, name)
    return REOPEN_SECONDS


async def _write_issue(context: Context, board: Board, body: str) -> bool:
    """Open or edit the tracking issue, and post the "nothing has shipped" comment if it is due.

    Return False if the issue has been deleted.
    """
    save = partial(context.db.notes.put, ISSUES, board.repository, board.name)
    tracked = await context.db.notes.get(ISSUES, board.repository, board.name)
    digest, marker = sha256(body.encode()).hexdigest(), report.stale_marker(board)
    since, told = (tracked.since, tracked.told) if tracked else (context.now(), None)
    notice_is_due = board.is_stale(context.now(), since) and told != marker
    if tracked and tracked.digest == digest and not notice_is_due:
        return True
    github = await context.github(board.repository)
    if tracked is None:
        # An earlier turn may have opened it without hearing the answer.
        login = await context.app.login()
        found = await threads.find_issue(github, login, report.marker(board.name))
        title = f"wheelgate: channel {board.name}"[:256]
        number = found or await threads.open_issue(github, title, body)
        tracked = TrackingIssue(number=number, since=since, digest=None if found else digest)
        await save(tracked)
    if tracked.digest != digest:
        await save(tracked.replace(digest=None))
        if not await threads.change_issue(github, tracked.number, body=body):
            return False
        await save(tracked := tracked.replace(digest=digest))
    if notice_is_due:
        if not await threads.change_issue(github, tracked.number, state="open"):
            return False
        if not await threads.has_comment(github, tracked.number, await context.app.login(), marker):
            await threads.comment(github, tracked.number, report.stale_notice(board))
        await save(tracked.replace(told=marker))
    return True
