"""Holding a channel, resuming it, and discarding a run that waits.

A hold or a discard takes effect in the database, and is then saved in the release store.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.builds import policies
from bot.builds.model import Build
from bot.db.database import Database
from bot.db.notes import Kind
from bot.errors import BadInput, Refused, WheelgateError
from bot.releases.model import DISCARDABLE, PROMOTION_STATES, WAITING, Decision, Hold, Promotion
from bot.releases.reconcile.decisions import (
    HOLDS,
    channel_store,
    mark_discarded,
    reconcile_decisions,
    record_of,
)
from bot.work.context import Context
from bot.work.keys import KnownGoodKey, NewsKey, ReleaseKey
from bot.work.patience import within
from bot.work.queue import Transaction, Wake

SAVE_SECONDS = 5
"""How long the answer to a hold or a discard waits for the store."""

LOG = Kind("hold-log", Decision)
"""Every hold and resume of a repository's channels, by time, channel and action."""


@dataclass(frozen=True)
class Held:
    is_new: bool
    warnings: list[str]


@dataclass(frozen=True)
class Discarded:
    run_id: int
    promotions: Sequence[Promotion]
    """Empty if only the known-good indexes could have had the run."""
    warnings: list[str]


async def hold_of(db: Database, repository: str, channel: str) -> Decision | None:
    return await db.notes.get(HOLDS, repository, channel)


async def hold(context: Context, repository: str, channel: str, decision: Decision) -> Held:
    db = context.db

    def change(tx: Transaction) -> bool:
        if is_new := db.notes.add_in(tx, HOLDS, repository, channel, Hold(**vars(decision))):
            db.notes.put_in(tx, LOG, repository, _entry(channel, "hold", decision), decision)
        elif now := db.notes.get_locked_in(tx, HOLDS, repository, channel):
            again = now.replace(later=(*now.later, decision))
            db.notes.put_in(tx, HOLDS, repository, channel, again)
        return is_new

    news = [Wake(NewsKey(repository, channel))] if context.config.receivers else []
    is_new = await db.work.commit(change, news)
    begun = await db.promotions.find(repository=repository, channel=channel, state="publishing")
    warnings = [
        f"Promotion {each.id} has begun, and a hold does not stop it. Yank it if it must not ship."
        for each in begun
        if not each.yanked
    ]
    return Held(is_new, warnings + await _save(context, repository, channel))


async def resume(context: Context, repository: str, channel: str, decision: Decision) -> bool:
    """End a hold, and have what waited judged again. False if the channel was not on hold."""
    db, place = context.db, await channel_store(context, repository, channel)
    if place:
        await reconcile_decisions(context, place)
    was_held = await hold_of(db, repository, channel) is not None
    if place and was_held:
        await reconcile_decisions(context, place, [record_of(place, "resume", decision)])

    def change(tx: Transaction) -> None:
        if not place:
            db.notes.delete_in(tx, HOLDS, repository, channel)
        if was_held:
            db.notes.put_in(tx, LOG, repository, _entry(channel, "resume", decision), decision)
        held = db.promotions.find_in(tx.db, repository=repository, channel=channel, state="held")
        tx.wake(*(Wake(ReleaseKey(each.store)) for each in held))

    await db.work.commit(change, await known_good_wakes(context, repository, channel))
    return was_held


async def discard(context: Context, repository: str, run_id: int, decision: Decision) -> Discarded:
    """End a run's promotions that have not begun. It ships no more, nor is it known-good."""
    build = await context.db.builds.first(repository=repository, run_id=run_id)
    if build is None:
        raise BadInput(f"wheelgate follows no run {run_id} of {repository}.")
    found = await context.db.promotions.find(build_id=build.id)
    waiting = await context.db.promotions.find(
        repository=repository, state=(*WAITING, "unapproved")
    )
    found += [p for p in waiting if p.source_id and (p.run_id == run_id or p.suite_id == build.id)]
    after = [
        await mark_discarded(context, each, decision) if each.state in DISCARDABLE else each
        for each in found
    ]
    others = [
        f"Promotion {each.id} is {PROMOTION_STATES[each.state]}: only a yank takes it back."
        for each in after
        if each.state in ("publishing", "released") and not each.yanked
    ]
    wakes = await known_good_wakes(context, repository, build.channel, run_id)
    if ended := [each for each in after if each.state == "discarded"]:
        for channel in sorted({each.channel for each in ended}):
            others += await _save(context, repository, channel)
    elif not (wakes and await _log_discard(context, build, decision)):
        advice = " ".join(others) or "To stop a run that is under way, cancel it."
        raise Refused(f"Run {run_id} has no promotion that waits. {advice}")
    await context.wake(*wakes)
    return Discarded(run_id, ended, others)


async def _log_discard(context: Context, build: Build, decision: Decision) -> bool:
    """Discard a run that has no promotion to carry the decision. False if nothing is writable."""
    place = await channel_store(context, build.repository, build.channel)
    if place is None or build.commit:
        return False
    record = record_of(place, "discard", decision).replace(run_id=build.run_id, build_id=build.id)
    await reconcile_decisions(context, place, [record])
    return True


async def known_good_wakes(
    context: Context, repository: str, channel: str, run_id: int | None = None
) -> list[Wake]:
    """What tells a channel's known-good indexes, if it has any, of a decision or a run."""
    current = await policies.in_force(context, repository)
    found = current.policy.channels.get(channel) if current else None
    message = {"run": run_id} if run_id else None
    return [Wake(KnownGoodKey(repository, channel), message)] if found and found.known_good else []


async def _save(context: Context, repository: str, channel: str) -> list[str]:
    """Write a channel's decisions to its store. A failure is a warning: each sweep tries again."""
    try:
        if place := await channel_store(context, repository, channel):
            await within(SAVE_SECONDS, place.store, reconcile_decisions(context, place))
    except WheelgateError as error:
        return [
            f"This is in force, but not in the release store yet, so keep the database. {error}"
        ]
    return []


def _entry(channel: str, action: str, decision: Decision) -> str:
    return f"{decision.at:%Y-%m-%dT%H:%M:%S.%fZ} {channel} {action}"
