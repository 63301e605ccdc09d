"""Holding a channel's promotions, and letting them go on."""

from bot.db.database import Database
from bot.db.notes import Kind
from bot.releases.model import Decision
from bot.work.keys import ReleaseKey
from bot.work.queue import Transaction, Wake

HOLDS = Kind("hold", Decision)
LOG = Kind("hold-log", Decision)
"""Every hold and resume of a repository's channels, by time, channel and action."""


async def hold_of(db: Database, repository: str, channel: str) -> Decision | None:
    return await db.notes.get(HOLDS, repository, channel)


async def hold(db: Database, repository: str, channel: str, decision: Decision) -> bool:
    """Put a channel on hold. False if it already was."""

    def change(tx: Transaction) -> bool:
        if held := db.notes.add_in(tx, HOLDS, repository, channel, decision):
            db.notes.put_in(tx, LOG, repository, _entry(channel, "hold", decision), decision)
        return held

    return await db.work.commit(change)


async def resume(db: Database, repository: str, channel: str, decision: Decision) -> bool:
    """End a hold, and have what waited judged again. False if the channel was not on hold."""

    def change(tx: Transaction) -> bool:
        if resumed := db.notes.delete_in(tx, HOLDS, repository, channel):
            db.notes.put_in(tx, LOG, repository, _entry(channel, "resume", decision), decision)
        held = db.promotions.find_in(tx.db, repository=repository, channel=channel, state="held")
        tx.wake(*(Wake(ReleaseKey(each.store)) for each in held))
        return resumed

    return await db.work.commit(change)


def _entry(channel: str, action: str, decision: Decision) -> str:
    return f"{decision.at:%Y-%m-%dT%H:%M:%S.%fZ} {channel} {action}"
