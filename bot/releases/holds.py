"""Holding a channel's promotions, and letting them go on."""

from bot.db.database import Database
from bot.db.notes import Kind
from bot.releases.model import Decision
from bot.work.keys import (
    ReleaseKey,
)
from bot.work.queue import Wake

HOLDS = Kind("hold", Decision)
LOG = Kind("hold-log", Decision)
"""Every hold and resume of a repository's channels, by time, channel and action."""


async def hold_of(db: Database, repository: str, channel: str) -> Decision | None:
    return await db.notes.get(HOLDS, repository, channel)


async def hold(db: Database, repository: str, channel: str, decision: Decision) -> bool:
    """False if the channel was on hold already."""
    held = await db.notes.add(HOLDS, repository, channel, decision)
    if held:
        await _record(db, repository, channel, "hold", decision)
    return held


async def resume(db: Database, repository: str, channel: str, decision: Decision) -> bool:
    """False if the channel was not on hold. What waited is judged again before it ships."""
    resumed = await db.notes.delete(HOLDS, repository, channel)
    if resumed:
        await _record(db, repository, channel, "resume", decision)
    waiting = await db.promotions.find(repository=repository, channel=channel, state="held")
    await db.work.wake(*(Wake(ReleaseKey(each.store)) for each in waiting))
    return resumed


async def _record(
    db: Database, repository: str, channel: str, action: str, decision: Decision
) -> None:
    name = f"{decision.at:%Y-%m-%dT%H:%M:%S.%fZ} {channel} {action}"
    await db.notes.put(LOG, repository, name, decision)
