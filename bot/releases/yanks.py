"""Yanking a release, and undoing that. The store decides; the database gets a copy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from bot import words
from bot.builds import policies
from bot.builds.model import Build
from bot.builds.recovery.renames import is_own
from bot.errors import BadInput, Refused, Unavailable, WheelgateError
from bot.index import yanks
from bot.index.decisions import add_decisions
from bot.index.ledger import Publication, stand_in_for
from bot.index.records import find_publications
from bot.index.stops import write_stops
from bot.policy.model import Policy
from bot.releases import holds
from bot.releases.advice import discard_advice
from bot.releases.clearance import Stop
from bot.releases.explain import removal_notes
from bot.releases.model import BEGUN, ChannelStore, Decision, Promotion, present_names, with_later
from bot.releases.onward.yanks import follow, refuse_if_yanked_upstream
from bot.releases.publishing import check_draft
from bot.releases.reconcile.decisions import record_of
from bot.releases.reconcile.promotions import copy_yank
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import ReleaseKey, reconciling
from bot.work.queue import Wake

MAX_TOGETHER = 100
MAY_HAVE_BEGUN = (
    "The hold does not stop a promotion that the server has begun, and without the database "
    "this command cannot name one. Look at the dashboard."
)


@dataclass(frozen=True)
class YankResult:
    receipts: list[Receipt]
    notes: list[str]
    """Which files were spared and why, and what is left to do."""
    marked: bool = True
    """False if another tool writes the pages, so that only the store's record has changed."""

    @property
    def outcome(self) -> str:
        """What a yanked receipt now is."""
        return "yanked" if self.marked else "recorded as yanked, but still installable"


def yank_in_store(
    destinations: Sequence[Destination], names: str, decision: Decision, *, yanked: bool
) -> YankResult:
    """Yank or unyank with no database. A server reads the hold before it promotes anything."""
    destination, found = find_publications(destinations, _split(names))
    spared = yanks.check_yank(destination, found) if yanked else {}
    notes, unmarked = _spared_notes(spared), list[str]()
    for each in found:
        place = ChannelStore(each.receipt.repository, each.receipt.channel, destination)
        if yanked:
            hold = record_of(place, "hold", _hold(each.receipt.id, decision))
            try:
                add_decisions(destination, [hold], cipher=None)  # A yank's reason is public.
            except Refused as error:
                notes.append(f"{error} Until then nothing is promoted. Then hold the channel.")
        elif not each.finished:
            raise Refused(
                f"Promotion {each.receipt.id} never finished, so its run must be judged again. "
                "Unyank it without --policy."
            )
    others = [each for each in destinations if each != destination]
    for each in () if yanked else found:
        refuse_if_yanked_upstream(others, each.receipt)
    for each in found:
        record = yanks.set_yanked(destination, each.receipt.id, yanked, **vars(decision))
        unmarked += filter(None, [yanks.unmarked_note(destination, record)])
        notes += removal_notes(each.receipt)
        notes += follow(others, each.receipt.id, decision if yanked else None)
    return YankResult([each.receipt for each in found], unmarked + notes, marked=not unmarked)


def tell_later_channels(policy: Policy, yanked: Sequence[Receipt]) -> list[str]:
    """Let `fetch` see the hold of `yank_in_store` from later channels, and say what it misses."""
    warnings = [MAY_HAVE_BEGUN]
    for repository, channel in sorted({(r.repository.lower(), r.channel) for r in yanked}):
        for name in with_later(policy, channel)[1:]:
            try:
                write_stops(policy, name, [repository])
            except WheelgateError as error:
                warnings.append(f"wheelgate fetch may not see the hold in {name} yet. {error}")
    return warnings


async def set_yanked(
    context: Context, repository: str, names: str, decision: Decision, *, yanked: bool
) -> YankResult:
    """Yank or unyank. A yank first holds the channel, so nothing ships. An unyank keeps that."""
    if context.in_shadow(repository):
        raise Refused(f"{repository} is in shadow mode, so nothing is written to its stores.")
    known = [p for name in _split(names) for p in await _in_database(context, repository, name)]
    try:
        destination, found = await _find(context, repository, _split(names), known)
        spared = await context.blocking(yanks.check_yank, destination, found) if yanked else {}
    except BadInput as error:
        if yanked and not known and await _may_be_known_good(context, repository, names):
            advice = "To take a run that has none out of the known-good indexes, discard it."
            raise BadInput(f"{error} {advice}") from None
        raise
    except Unavailable as error:
        if not (yanked and known):
            raise
        first, why = known[0], _hold(known[0].id, decision)
        held = await _hold_channels(context, repository, first.channel, first.store, why, ())
        name, warnings = next(iter(held.items()))
        message = " ".join([f"{error} Channel {name} is on hold. Repeat the yank.", *warnings])
        raise Unavailable(message) from error
    by_id, ids = {each.id: each for each in known}, [each.receipt.id for each in found]
    receipts, notes = [each.receipt for each in found], _spared_notes(spared)
    for each in found:
        if yanked:
            channel, why = each.receipt.channel, _hold(each.receipt.id, decision)
            held = await _hold_channels(context, repository, channel, destination.store, why, ids)
            notes += [line for lines in held.values() for line in lines if line not in notes]
        elif not each.finished:
            await _require_pass(context, each.receipt, by_id.get(each.receipt.id))
    policy = (await policies.required(context, repository, afresh=False)).policy
    for receipt in () if yanked else receipts:
        before = [policy.channels[name].destination for name in policy.upstream(receipt.channel)]
        await context.blocking(refuse_if_yanked_upstream, before, receipt)
    unmarked: list[str] = []
    for receipt in receipts:
        write = partial(yanks.set_yanked, destination, receipt.id, yanked, **vars(decision))
        record = await context.blocking(write)
        unmarked += filter(None, [await context.blocking(yanks.unmarked_note, destination, record)])
        if receipt.id in by_id:
            await copy_yank(context, by_id[receipt.id], Decision.of(record) if yanked else None)
        copy = reconciling(repository, receipt.channel)
        wakes = await holds.known_good_wakes(context, repository, receipt.channel, receipt.run_id)
        await context.wake(Wake(ReleaseKey(destination.store), copy), *wakes)
        notes += removal_notes(receipt)
        notes += await _follow(context, repository, policy, receipt, decision if yanked else None)
    notes += await discard_advice(context, repository, receipts) if yanked else []
    return YankResult(receipts, unmarked + notes, marked=not unmarked)


async def _follow(
    context: Context, repository: str, policy: Policy, receipt: Receipt, yank: Decision | None
) -> list[str]:
    """Take a yank into the onward channels. What fails here, their next sweep does."""
    onward = {
        name: channel.destination
        for name, channel in policy.channels.items()
        if channel.takes_from and context.may_write(repository, channel.destination.store)
    }
    notes = await context.blocking(follow, list(onward.values()), receipt.id, yank)
    await context.wake(
        *(Wake(ReleaseKey(d.store), reconciling(repository, n)) for n, d in onward.items())
    )
    return notes


async def _may_be_known_good(context: Context, repository: str, name: str) -> bool:
    build = await _build_named(context, repository, name)
    return bool(build and await holds.known_good_wakes(context, repository, build.channel))


async def _build_named(context: Context, repository: str, name: str) -> Build | None:
    if not (name.isascii() and name.isdigit() and len(name) < 19):
        return None
    return await context.db.builds.first(repository=repository, run_id=int(name))


def _split(names: str) -> list[str]:
    found = list(dict.fromkeys(names.split(",")))
    if len(found) > MAX_TOGETHER:
        raise BadInput(f"Name at most {MAX_TOGETHER} receipts.")
    return found


def _hold(receipt_id: str, yank: Decision) -> Decision:
    return yank.replace(reason=f"Yanked {receipt_id}: {yank.reason}")


async def _hold_channels(
    context: Context, repository: str, channel: str, store: str, why: Decision, ids: Collection[str]
) -> dict[str, list[str]]:
    """Hold a channel under its present names for a yank of `ids`. Returns each name's warnings."""
    policy = (await policies.required(context, repository, afresh=False)).policy
    return {
        name: (await holds.hold(context, repository, name, why, ids)).warnings
        for name in present_names(policy, channel, store)
    }


async def _in_database(context: Context, repository: str, name: str) -> list[Promotion]:
    build = await _build_named(context, repository, name)
    which = {"build_id": build.id} if build else {"id": name}
    return await context.db.promotions.find(repository=repository, state=BEGUN, **which)


async def _find(
    context: Context, repository: str, names: Sequence[str], known: Sequence[Promotion]
) -> tuple[Destination, list[Publication]]:
    """Look in the store that the database names, if it does, and in those of today's policy."""
    current = await policies.required(context, repository, afresh=False)
    stores = {each.store: each for each in current.policy.destinations}
    for each in known:
        if not context.may_write(repository, each.store):
            raise Refused(f"{each.store} is no longer among the server config's `stores`.")
        build = await context.db.builds.get(each.build_id)
        frozen = await policies.frozen_terms(context.db, build)
        stores = {each.store: stores.get(each.store) or frozen.channel.destination}
        if each.receipt:
            await context.blocking(stand_in_for, open_store(stores[each.store].home), each.receipt)
    allowed = [each for store, each in stores.items() if context.may_write(repository, store)]
    destination, found = await context.blocking(find_publications, allowed, names)
    for receipt in (each.receipt for each in found):
        if not await is_own(context, repository, receipt.repository):
            raise Refused(f"Receipt {receipt.id} is of {receipt.repository}, not of {repository}.")
    return destination, found


async def _require_pass(context: Context, draft: Receipt, promotion: Promotion | None) -> None:
    """Unyanking a promotion that never finished lets it finish, so it is checked again."""
    if promotion is None:
        raise Unavailable(f"The server has yet to read promotion {draft.id}. Try again.")
    build = await context.db.builds.get(promotion.build_id)
    if isinstance(stop := await check_draft(context, build, promotion, draft), Stop):
        raise Refused(f"Promotion {draft.id} never finished, and cannot now. {stop.details[0]}")


def _spared_notes(spared: dict[str, list[str]]) -> list[str]:
    return [
        f"Spared {name}, which "
        + (f"{words.some(reversed(ids))} also released." if ids else "another pipeline published.")
        for name, ids in spared.items()
    ]
