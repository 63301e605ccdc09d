"""Keeping one issue up to date with a channel's state."""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256

from bot.db.notes import Kind
from bot.db.work import Message
from bot.flows import policies
from bot.flows.boards import read_board
from bot.flows.context import Context
from bot.github import threads
from bot.github import tracking as issues
from bot.model import Model
from bot.report import tracking as report
from bot.report.board import Board


class Tracked(Model):
    number: int
    since: datetime
    digest: str | None = None
    """Of the body that the issue is known to have."""
    told: str | None = None
    """The marker of the last notice that nothing ships."""


TRACKED = Kind("tracking", Tracked)
REOPEN_SECONDS = 60


async def track(context: Context, subject: str, _: Sequence[Message]) -> float | None:
    """Each sweep wakes it, so it needs no alarm to notice that a channel has gone quiet."""
    repository, _colon, name = subject.partition(":")
    current = await policies.in_force(context, repository)
    channel = current.policy.channels.get(name) if current else None
    if not (current and channel and channel.tracking_issue) or context.in_shadow(repository):
        return None
    board = await read_board(context, repository, name, channel)
    tracked = await context.db.notes.get(TRACKED, repository, name)
    body = report.body(board, current.standing.policy_error)
    tracked = await _show(context, board, body, tracked)
    if tracked and board.is_stale(context.now(), tracked.since):
        tracked = await _tell_once(context, board, tracked)
    if tracked is None:
        # The issue was deleted. The next turn opens another.
        await context.db.notes.delete(TRACKED, repository, name)
        return REOPEN_SECONDS
    return None


async def _keep(context: Context, board: Board, tracked: Tracked) -> Tracked:
    await context.db.notes.put(TRACKED, board.repository, board.name, tracked)
    return tracked


async def _show(
    context: Context, board: Board, body: str, tracked: Tracked | None
) -> Tracked | None:
    digest = sha256(body.encode()).hexdigest()
    if tracked and tracked.digest == digest:
        return tracked
    github = await context.github(board.repository)
    if tracked is None:
        # An earlier turn may have opened it without hearing the answer.
        number = await issues.find_issue(
            github, await context.app.login(), report.marker(board.name)
        )
        if number is None:
            number = await issues.open_issue(github, report.title(board), body)
            opened = Tracked(number=number, since=context.now(), digest=digest)
            return await _keep(context, board, opened)
        tracked = Tracked(number=number, since=context.now())
    await _keep(context, board, tracked.replace(digest=None))
    if not await issues.change_issue(github, tracked.number, body=body):
        return None
    return await _keep(context, board, tracked.replace(digest=digest))


async def _tell_once(context: Context, board: Board, tracked: Tracked) -> Tracked | None:
    marker = report.stale_marker(board)
    if tracked.told == marker:
        return tracked
    github = await context.github(board.repository)
    if not await issues.change_issue(github, tracked.number, state="open"):
        return None
    if not await threads.has_comment(github, tracked.number, await context.app.login(), marker):
        await threads.comment(github, tracked.number, report.stale_notice(board))
    return await _keep(context, board, tracked.replace(told=marker))
