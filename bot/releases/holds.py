"""Holding a channel, resuming it, and discarding a run.

A hold or discard takes effect in the database, and is then saved in the release store. The command
writes its decision and then looks for promotions in state `publishing`. A promotion enters that
state and then looks for decisions. So either the promotion stops, or the command's reply names it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.builds import policies
from bot.builds.model import Build
from bot.db.database import Database
from bot.errors import BadInput, Refused, WheelgateError
from bot.releases.model import (
    DISCARDABLE,
    PROMOTION_STATES,
    ChannelStore,
    Decision,
    Hold,
    Promotion,
    present_names,
    with_downstream,
)
from bot.releases.onward.suite import tested_by
from bot.releases.reconcile.decisions import (
    HOLDS,
    channel_store,
    discard_record,
    mark_discarded,
    note_discards,
    publish_stops,
    reconcile_decisions,
    record_of,
    refresh_decisions,
)
from bot.work.context import Context
from bot.work.keys import DispatchKey, KnownGoodKey, NewsKey, ReleaseKey
from bot.work.queue import Transaction, Wake
from bot.work.timeout import within

SAVE_SECONDS = 5
"""How long a hold or discard waits for the release store before it replies to the user."""


@dataclass(frozen=True)
class Held:
    """The result of `hold`."""

    earlier: Decision | None
    """The earlier hold, if the channel was already on hold."""
    warnings: list[str]


@dataclass(frozen=True)
class Discarded:
    """The result of `discard`."""

    run_id: int
    promotions: Sequence[Promotion]
    """The promotions that were discarded. Empty if none was waiting."""
    warnings: list[str]


async def hold_of(db: Database, repository: str, channel: str) -> Decision | None:
    return await db.notes.get(HOLDS, repository, channel)


async def hold(
    context: Context,
    repository: str,
    channel: str,
    decision: Decision,
    yanking: Collection[str] = (),
) -> Held:
    """Put a channel on hold, and warn of promotions that are already publishing.

    No warning is given for the promotion ids in `yanking`, which the caller is about to yank.
    """
    db = context.db

    def change(tx: Transaction) -> Hold | None:
        # Again if a resume deletes the note between the two statements.
        while not db.notes.add_in(tx, HOLDS, repository, channel, Hold(**vars(decision))):
            if now := db.notes.get_locked_in(tx, HOLDS, repository, channel):
                again = now.replace(later=(*now.later, decision))
                db.notes.put_in(tx, HOLDS, repository, channel, again)
                return now
        return None

    news = [Wake(NewsKey(repository, channel))] if context.config.receivers else []
    earlier = await db.work.commit(change, news)
    channels = await _with_downstream(context, repository, channel)
    begun = await db.promotions.find(repository=repository, channel=channels, state="publishing")
    warnings = [
        f"Promotion {p.id} has begun, and a hold does not stop it. Yank it if it must not ship."
        for p in begun
        if not (p.yanked or p.id in yanking)
    ]
    return Held(earlier, warnings + await save_decisions(context, repository, channel))


async def resume(context: Context, repository: str, channel: str, decision: Decision) -> bool:
    """Lift a channel's hold, and retry its held promotions. False if it was not on hold."""
    db, place = context.db, await refresh_decisions(context, repository, channel)
    channels = await _with_downstream(context, repository, channel)
    was_held = await hold_of(db, repository, channel) is not None
    if place and was_held:
        await reconcile_decisions(context, place, [record_of(place, "resume", decision)])

    def change(tx: Transaction) -> None:
        if not place:
            db.notes.delete_in(tx, HOLDS, repository, channel)
        held = db.promotions.find_in(tx.db, repository=repository, channel=channels, state="held")
        tx.wake(*(Wake(ReleaseKey(promotion.store)) for promotion in held))

    wakes = await known_good_wakes(context, repository, channel)
    await db.work.commit(change, [*wakes, Wake(DispatchKey(repository))])
    await save_decisions(context, repository, channel)
    return was_held


async def discard(
    context: Context,
    repository: str,
    run_id: int,
    decision: Decision,
    action: Literal["discard", "cancel"] = "discard",
) -> Discarded:
    """Permanently bar a run from promotion in every channel, and from the known-good indexes.

    The action `cancel` bars it only in its own channel: what the run has already released can still
    be fetched, and promoted to onward channels.
    """
    build = await context.db.builds.first(repository=repository, run_id=run_id)
    if build is None:
        raise BadInput(f"wheelgate follows no run {run_id} of {repository}.")
    policy = (await policies.required(context, repository, afresh=False)).policy
    wakes = await known_good_wakes(context, repository, build.channel, run_id)
    records = [
        discard_record(action, repository, name, promotion.run_id, promotion.build_id, decision)
        for promotion in await _promotions_of(context.db, build, action)
        for name in present_names(policy, promotion.channel, promotion.store)
    ]
    if wakes and not (records or build.commit):
        records = [discard_record(action, repository, build.channel, run_id, build.id, decision)]
    if not records:
        raise Refused(f"Run {run_id} has no promotion. To stop a run that is under way, cancel it.")
    await note_discards(context.db, records)
    after = [
        await mark_discarded(context, p, decision) if p.state in DISCARDABLE else p
        for p in await _promotions_of(context.db, build, action)
    ]
    warnings = [
        f"Promotion {p.id} is {PROMOTION_STATES[p.state]}: only a yank takes it back."
        for p in after
        if p.state in ("publishing", "released") and not p.yanked
    ]
    for channel in sorted({record.channel for record in records}):
        warnings += await save_decisions(context, repository, channel)
    await context.wake(*wakes)
    ended = [promotion for promotion in after if promotion.state == "discarded"]
    return Discarded(run_id, ended, list(dict.fromkeys(warnings)))


async def _promotions_of(db: Database, build: Build, action: str) -> list[Promotion]:
    """Return the promotions that discarding or cancelling a build affects.

    Discarding an onward channel's test run affects the unreleased promotions that it tests.
    """
    if action == "cancel":
        return await db.promotions.find(build_id=build.id)
    if build.released:
        return [tested for tested in await tested_by(db, build) if tested.state != "released"]
    assert build.run_id
    found = await db.promotions.of_run(build.repository, build.run_id)
    # A restored database may have dispatched the same build again, as another run.
    of_build = await db.promotions.find(build_id=build.id)
    return found + [promotion for promotion in of_build if promotion.run_id != build.run_id]


async def known_good_wakes(
    context: Context, repository: str, channel: str, run_id: int | None = None
) -> list[Wake]:
    """Return the work-queue wake-up for a channel's known-good indexes, if it has any."""
    current = await policies.in_force(context, repository)
    found = current.policy.channels.get(channel) if current else None
    message = {"run": run_id} if run_id else None
    return [Wake(KnownGoodKey(repository, channel), message)] if found and found.known_good else []


async def _with_downstream(context: Context, repository: str, channel: str) -> list[str]:
    current = await policies.in_force(context, repository)
    return with_downstream(current.policy, channel) if current else [channel]


async def save_decisions(context: Context, repository: str, channel: str) -> list[str]:
    """Save a channel's holds and discards in its release store, and update its onward channels.

    Failures are returned as warnings, since every sweep tries again.
    """

    async def write(place: ChannelStore) -> None:
        await reconcile_decisions(context, place)
        await publish_stops(context, place)

    warnings = []
    for name in await _with_downstream(context, repository, channel):
        try:
            if place := await channel_store(context, repository, name):
                await within(SAVE_SECONDS, place.store, write(place))
        except WheelgateError as error:
            warnings.append(
                "This is in force, but not in the release store yet, so keep the database. "
                f"Until then wheelgate fetch may not see it. {error}"
            )
            if name == channel:
                break  # The later stores copy from this one.
    return warnings
