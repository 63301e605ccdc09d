"""Reading the state of channels from the database. It never calls GitHub."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from weakref import WeakKeyDictionary

from bot.builds import policies
from bot.builds.model import Build
from bot.db import schema
from bot.db.database import Database
from bot.db.summaries import Summaries
from bot.policy.model import Channel
from bot.releases import holds
from bot.releases.model import OPEN, Promotion
from bot.status.board import DAYS, Board, set_trials_aside
from bot.status.summary import BuildSummary, PromotionSummary, summarise_build, summarise_promotion
from bot.work.context import Context

MAX_BUILDS = 3000
"""The newest that a board holds."""

_RECENT_RELEASES = 100


@dataclass(frozen=True)
class Shelf:
    builds: Summaries[Build, BuildSummary]
    promotions: Summaries[Promotion, PromotionSummary]


_SHELVES: WeakKeyDictionary[Database, Shelf] = WeakKeyDictionary()


def shelf_of(db: Database) -> Shelf:
    """The summaries that this process keeps of a database."""
    if db not in _SHELVES:
        _SHELVES[db] = Shelf(
            Summaries(db.connections, schema.build, Build, summarise_build),
            Summaries(db.connections, schema.promotion, Promotion, summarise_promotion),
        )
    return _SHELVES[db]


def midnight(night: date) -> datetime:
    return datetime.combine(night, time(), UTC)


async def read_board(
    context: Context, repository: str, name: str, channel: Channel, until: date | None = None
) -> Board:
    """The DAYS nights that end with the channel's latest build, or its latest up to `until`."""
    shelf = shelf_of(context.db)
    where: dict[str, Any] = {"repository": repository, "channel": name}
    before = midnight(until) + timedelta(days=1) if until else None
    newest = await shelf.builds.find(before=before, limit=1, **where)
    since = midnight(newest[0].night if newest else context.now().date()) - timedelta(days=DAYS - 1)
    promotions = await shelf.promotions.find(since=since, limit=MAX_BUILDS, **where)
    promotions += await shelf.promotions.find(before=since, state=OPEN, **where)
    last = await _last_promotion(shelf, where)
    builds = await shelf.builds.find(since=since, before=before, limit=MAX_BUILDS, **where)
    if info := await context.db.notes.get(policies.REPOSITORIES, repository):
        builds = set_trials_aside(builds, promotions, info.default_branch)
    return Board(
        repository=repository,
        name=name,
        channel=channel,
        builds=builds,
        promotions=promotions,
        last_promotion=last,
        last_promoted=(await shelf.builds.find(id=last.build_id))[0] if last else None,
        first_built_at=await shelf.builds.earliest(**where),
        hold=await holds.hold_of(context.db, repository, name),
        shadow=context.in_shadow(repository),
    )


async def follow_ups_of(db: Database, build: Build) -> list[BuildSummary]:
    """Those that were queued within DAYS of it, oldest first."""
    later = await shelf_of(db).builds.find(
        repository=build.repository,
        channel=build.channel,
        since=build.created_at,
        before=build.created_at + timedelta(days=DAYS),
    )
    return [each for each in reversed(later) if each.follows == build.id]


async def _last_promotion(shelf: Shelf, where: dict[str, Any]) -> PromotionSummary | None:
    """They are stored in the order in which they were queued, and may ship in another."""
    for limit in (_RECENT_RELEASES, MAX_BUILDS):
        released = await shelf.promotions.find(state="released", limit=limit, **where)
        if standing := [each for each in released if not each.yanked]:
            return max(standing, key=lambda each: each.at)
    return None
