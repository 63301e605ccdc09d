"""Reading the state of channels from the database. It never calls GitHub."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from bot.builds import policies
from bot.builds.model import RunRecord
from bot.db.database import Database
from bot.policy.model import Policy
from bot.releases import holds
from bot.releases.model import OPEN, Promotion
from bot.releases.onward.taking import ready_releases
from bot.releases.reconcile.pages import recent_repairs
from bot.retention.flow import latest_report
from bot.status.board import DAYS, Board, set_trials_aside
from bot.status.cache import Summaries
from bot.status.summary import BuildSummary, summarise_build, summarise_promotion
from bot.work.context import Context

MAX_BUILDS = 3000
"""The newest that a board holds."""


@lru_cache(maxsize=1)
def run_summaries(db: Database) -> Summaries[RunRecord, BuildSummary]:
    return Summaries(db.runs, summarise_build)


@lru_cache(maxsize=1)
def _promotion_summaries(db: Database) -> Summaries[Promotion, Promotion]:
    return Summaries(db.promotions, summarise_promotion)


def midnight(night: date) -> datetime:
    return datetime.combine(night, time(), UTC)


async def read_board(
    context: Context, repository: str, name: str, policy: Policy, until: date | None = None
) -> Board:
    """The DAYS nights that end with the channel's latest build, or its latest up to `until`."""
    runs, promoted = run_summaries(context.db), _promotion_summaries(context.db)
    where: dict[str, Any] = {"repository": repository, "channel": name}
    before = midnight(until) + timedelta(days=1) if until else None
    newest = await runs.find(before=before, limit=1, **where)
    since = midnight(newest[0].night if newest else context.now().date()) - timedelta(days=DAYS - 1)
    promotions = await promoted.find(since=since, limit=MAX_BUILDS, **where)
    promotions += await promoted.find(before=since, state=OPEN, **where)
    standing = {"state": "released", "is_yanked": False, "newest": "released_at"}
    last = next(iter(await promoted.find(limit=1, **where, **standing)), None)
    builds = await runs.find(since=since, before=before, limit=MAX_BUILDS, **where)
    if info := await context.db.notes.get(policies.REPOSITORIES, repository):
        builds = set_trials_aside(builds, promotions, info.default_branch)
    last_promoted = (await runs.find(id=last.build_id))[0] if last else None
    is_taking = policy.channels[name].takes_from and not until
    ready = (
        await ready_releases(context.db, repository, policy, name, context.now())
        if is_taking
        else ()
    )
    return Board(
        repository=repository,
        name=name,
        policy=policy,
        builds=builds,
        promotions=promotions,
        last_promotion=last,
        last_promoted=last_promoted,
        last_shipped=await _shipped(context.db, last_promoted.night, where)
        if last_promoted
        else (),
        first_built_at=await context.db.runs.earliest(**where),
        hold=await holds.hold_of(context.db, repository, name),
        repairs=await recent_repairs(context.db, repository, name, context.now()),
        retention=await latest_report(context.db, repository, name, policy),
        ready=ready,
        shadow=context.in_shadow(repository),
    )


async def _shipped(db: Database, night: date, where: dict[str, Any]) -> list[Promotion]:
    """The standing releases of a night's builds."""
    span = {"since": midnight(night), "before": midnight(night) + timedelta(days=1)}
    ids = [row.id for row in await db.runs.columns("id", limit=MAX_BUILDS, **span, **where)]
    return await _promotion_summaries(db).find(build_id=ids, state="released", is_yanked=False)
