"""Reads a channel's state from the database, without calling GitHub."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from bot.builds import policies
from bot.builds.model import RunRecord
from bot.db.database import Database
from bot.policy.model import Policy
from bot.releases import holds
from bot.releases.model import OPEN, Promotion
from bot.releases.onward.queueing import ready_releases
from bot.releases.reconcile.pages import recent_repairs
from bot.retention.flow import latest_report
from bot.status.board import DAYS, Board, by_build, ignore_other_branches
from bot.status.cache import Summaries
from bot.status.night import CountedCell, count_cells
from bot.status.summary import BuildSummary, summarise_build
from bot.work.context import Context

MAX_BUILDS = 3000
"""The most builds that are read for one channel's status. The newest are kept."""


@lru_cache(maxsize=1)
def run_summaries(db: Database) -> Summaries[RunRecord, BuildSummary]:
    return Summaries(db.runs, summarise_build)


@lru_cache(maxsize=1)
def _promotion_summaries(db: Database) -> Summaries[Promotion, Promotion]:
    """Return the cache of promotions, whose receipts are stripped of cells to save memory."""
    return Summaries(
        db.promotions, lambda p: p.replace(receipt=p.receipt and p.receipt.replace(cells=()))
    )


def _midnight(night: date) -> datetime:
    return datetime.combine(night, time(), UTC)


async def read_board(
    context: Context, repository: str, name: str, policy: Policy, until: date | None = None
) -> Board:
    """Read a channel's status for the DAYS nights that end with its latest build.

    With `until`, builds after that date are ignored.
    """
    db, now = context.db, context.now()
    runs, promoted = run_summaries(db), _promotion_summaries(db)
    where: dict[str, Any] = {"repository": repository, "channel": name}
    before = _midnight(until) + timedelta(days=1) if until else None
    newest = await runs.find(before=before, limit=1, **where)
    since = _midnight(newest[0].night if newest else now.date()) - timedelta(days=DAYS - 1)
    promotions = await promoted.find(since=since, limit=MAX_BUILDS, **where)
    promotions += await promoted.find(before=since, state=OPEN, **where)
    standing = {"state": "released", "is_yanked": False, "newest": "released_at"}
    last = next(iter(await promoted.find(limit=1, **where, **standing)), None)
    builds = await runs.find(since=since, before=before, limit=MAX_BUILDS, **where)
    if info := await db.notes.get(policies.REPOSITORIES, repository):
        builds = ignore_other_branches(builds, promotions, info.default_branch)
    last_promoted = (await runs.find(id=last.build_id))[0] if last else None
    shipped = await _shipped(db, policy, last_promoted.night, where) if last_promoted else ()
    is_taking = policy.channels[name].takes_from and not until
    return Board(
        repository=repository,
        name=name,
        policy=policy,
        builds=builds,
        promotions=promotions,
        last_promotion=last,
        last_promoted=last_promoted,
        last_shipped=shipped,
        first_built_at=await db.runs.earliest(**where),
        hold=await holds.hold_of(db, repository, name),
        repairs=await recent_repairs(db, repository, name, now),
        retention=await latest_report(db, repository, name, policy),
        ready=await ready_releases(db, repository, policy, name, now) if is_taking else (),
        shadow=context.in_shadow(repository),
    )


async def _shipped(
    db: Database, policy: Policy, night: date, where: dict[str, Any]
) -> list[CountedCell]:
    """Read the cells released from one night's builds, even if it is over DAYS nights ago."""
    span = {"since": _midnight(night), "before": _midnight(night + timedelta(days=1))}
    builds = await run_summaries(db).find(limit=MAX_BUILDS, **span, **where)
    promotions = await _promotion_summaries(db).find(build_id=[b.id for b in builds], **where)
    return [c for c in count_cells(policy, builds, by_build(promotions)) if c.fate == "shipped"]
