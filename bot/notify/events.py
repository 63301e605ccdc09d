"""Builds the events to announce. The same occurrence always gets the same event id."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from bot import words
from bot.builds.model import Build
from bot.config import EventType
from bot.markdown import plain
from bot.model import Model
from bot.policy.cell import Cell
from bot.releases.explain import is_untested
from bot.releases.model import PROMOTION_STATES, Decision, Promotion
from bot.status.board import Board
from bot.status.summary import summarise_build
from bot.wheels.receipt import Receipt

MAX_DETAILS = 5


class ChannelEvent(Model):
    id: str
    type: EventType
    at: datetime
    repository: str
    channel: str
    summary: str
    details: tuple[str, ...] = ()
    facts: dict[str, Any] = {}
    """The fields that are particular to the event's type, such as `run_id`."""


def _event(
    kind: EventType,
    repository: str,
    channel: str,
    identity: object,
    at: datetime,
    summary: str,
    details: Iterable[str] = (),
    **facts: Any,
) -> ChannelEvent:
    """Build an event. Its id does not depend on the repository's name, which may change."""
    digest = hashlib.sha256(ascii((kind, channel, identity)).encode()).hexdigest()
    lines = list(dict.fromkeys(map(plain, details)))
    if more := lines[MAX_DETAILS:]:
        lines[MAX_DETAILS:] = [f"And {len(more)} more."]
    return ChannelEvent(
        id=f"msg_{digest[:32]}",
        type=kind,
        at=at,
        repository=repository,
        channel=channel,
        summary=plain(summary, 800),
        details=tuple(lines),
        facts=facts,
    )


def released(repository: str, receipt: Receipt) -> ChannelEvent:
    files = len({file.name for file in receipt.files})
    what = f"{words.count(files, 'file')} of {words.count(len(receipt.cells), 'cell')}"
    targets = (target for cell in receipt.cells if not is_untested(cell) for target in cell.targets)
    bypassed = sorted({target.family for target in targets if target.outcome == "bypassed"})
    untested = [f"Not tested on {words.some(bypassed, 10)}."] if bypassed else []
    if cells := words.some(
        (Cell.of(cell).label for cell in receipt.cells if is_untested(cell)), 10
    ):
        untested.append(f"Not tested at all: {cells}.")
    return _event(
        *("released", repository, receipt.channel, receipt.id, receipt.promoted_at),
        f"Released {receipt.id}: {what}.",
        [*untested, *receipt.warnings],
        receipt=receipt.id,
        run_id=receipt.run_id,
        run_url=receipt.run_url,
    )


def _identity(decision: Decision) -> tuple[object, ...]:
    return decision.actor, decision.reason, decision.at.timestamp()


def yanked(promotion: Promotion, yank: Decision) -> ChannelEvent:
    return _event(
        *("yanked", promotion.repository, promotion.channel, (promotion.id, _identity(yank))),
        yank.at,
        f"{yank.actor} yanked {promotion.id}: {yank.reason}",
        receipt=promotion.id,
        actor=yank.actor,
        reason=yank.reason,
    )


def held(repository: str, channel: str, hold: Decision) -> ChannelEvent:
    return _event(
        *("held", repository, channel, _identity(hold), hold.at),
        f"{hold.actor} put the channel on hold: {hold.reason}",
        actor=hold.actor,
        reason=hold.reason,
    )


def blocked(build: Build) -> ChannelEvent | None:
    """Build the event for a blocked run. None if it is unfinished, not blocked or being re-run."""
    run, summary = build.run, summarise_build(build)
    if not run or build.state != "finished" or summary.verdict != "blocked" or build.rerun_unseen:
        return None
    # One line for each family, whatever the number of its cells and jobs.
    causes = {item.cause: item.message for cell in summary.cells for item in cell.obstacles}
    return _event(
        *("blocked", build.repository, build.channel, run.id, run.updated_at),
        f"Run {run.id}, {build.subject}: {summary.headline}",
        [*causes.values(), *summary.notes],
        run_id=run.id,
        run_url=run.url,
    )


def of_board(board: Board, now: datetime) -> Iterator[ChannelEvent]:
    """Yield an event for each run that passed but cannot ship, and one if the channel is stale."""
    urls = {build.run_id: build.url for build in board.builds}
    for waiting in (p for p in board.waiting if p.state in ("refused", "conflict")):
        yield _event(
            *("blocked", board.repository, board.name, waiting.run_id, waiting.created_at),
            f"Run {waiting.run_id} passed, and its promotion is {PROMOTION_STATES[waiting.state]}.",
            waiting.details,
            run_id=waiting.run_id,
            run_url=urls.get(waiting.run_id),
        )
    if board.quiet_since and board.is_stale(now):
        hours, last = board.channel.stale_hours, board.last_promotion
        hold = [f"{board.hold.actor} holds it: {board.hold.reason}"] if board.hold else []
        yield _event(
            *("stale", board.repository, board.name, last.id if last else board.repository),
            board.quiet_since + timedelta(hours=hours),
            f"Nothing has shipped for {words.count(hours, 'hour')}.",
            [*hold, *(blocker.message for blocker in board.blockers)],
            receipt=last.id if last else None,
        )
