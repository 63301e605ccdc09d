"""Yanking and unyanking releases. The store is the source of truth, and the database a copy."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from bot import words
from bot.builds import policies
from bot.builds.recovery.renames import is_own
from bot.errors import BadInput, Refused, Unavailable, WheelgateError
from bot.index import catalog, yanks
from bot.index.decisions import add_decisions, sharing_records, write_stops
from bot.index.fence import Fence, Stale
from bot.index.ledger import Publication, back_up_if_unreadable
from bot.index.pages import tries
from bot.index.records import Renames, find_publications, run_named
from bot.policy.model import Policy
from bot.releases import holds
from bot.releases.clearance import Stop
from bot.releases.explain import removal_notes
from bot.releases.model import (
    BEGUN,
    WAITING,
    ChannelStore,
    Decision,
    Promotion,
    present_names,
    with_downstream,
)
from bot.releases.onward.yanks import refuse_if_yanked_upstream, repeat_onward, rewritten_notes
from bot.releases.publishing import check_draft
from bot.releases.reconcile.decisions import record_of
from bot.releases.reconcile.promotions import copy_yank
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt
from bot.wheels.yanks import YankRecord
from bot.work.context import Context
from bot.work.keys import ReleaseKey, reconciling
from bot.work.queue import Wake

MAX_TOGETHER = 100
MAY_HAVE_BEGUN = (
    "The hold does not stop a promotion that the server has begun, and without the database "
    "this command cannot name one. Look at the dashboard."
)
ALSO_HELD = "Channel {} is on hold too, since a rename leaves open which channel made the release."
PINS_BREAK = (
    "With pages = false a yank takes files out of the store, so a release that pins one of them "
    "no longer installs. wheelgate audit names any such release."
)


@dataclass(frozen=True)
class YankResult:
    receipts: list[Receipt]
    """The releases' receipts, each with the name that its channel has today."""
    records: list[YankRecord]
    notes: list[str]
    """Messages for the user: which files were not yanked and why, and what is left to do."""
    marked: bool
    """False if some files could not be moved, so another tool's pages may still offer them."""
    held: Sequence[str] = ()
    """The channels that a yank put on hold. After a rename, it holds each that may be the one."""

    def holding(self, channels: Iterable[str]) -> "YankResult":
        """Add the held channels, with a note for each that the receipts do not name."""
        held, named = sorted({*channels}), {receipt.channel for receipt in self.receipts}
        notes = [ALSO_HELD.format(name) for name in held if name not in named]
        return replace(self, held=held, notes=self.notes + notes)

    @property
    def outcome(self) -> str:
        """A phrase for messages that says whether the yanked files can still be installed."""
        return "yanked" if self.marked else "recorded as yanked, but still installable"


def yank_in_store(
    destinations: Sequence[Destination],
    names: str,
    decision: Decision,
    *,
    yanked: bool,
    policy: Policy | None = None,
) -> YankResult:
    """Yank or unyank releases directly in the store, without a database.

    A yank also puts the channel on hold in the store, which a server reads before any promotion.
    `policy` tells which channels were renamed.
    """
    renames = partial(present_names, policy) if policy else None
    destination, found = find_publications(destinations, _split(names), renames)
    receipts = [begun.receipt for begun in found]
    others = [where for where in destinations if where != destination]
    if yanked:
        notes, why = _spared_notes(destination, found), _hold(receipts, decision)
        places = {
            ChannelStore(r.repository, name, destination)
            for r in receipts
            for name in (_in_store(policy, r.channel, destination) if policy else [r.channel])
        }
        try:
            # A yank's reason is public.
            add_decisions(destination, [record_of(at, "hold", why) for at in places], cipher=None)
        except Refused as error:
            notes.append(f"{error} Until then nothing is promoted. Then hold the channel.")
        receipts = _find_again(destination, receipts, names, renames)
    else:
        why_not = "so its run must be judged again. Unyank it without --policy."
        faults = {begun.receipt.id: why_not for begun in found if not begun.finished}
        receipts, notes = _restorable(receipts, faults, names)
        refuse_if_yanked_upstream(others, receipts)
    receipts = _as_named_today(policy, destination, receipts) if policy else receipts
    done = _write(destination, others, receipts, decision, yanked, notes)
    return done.holding(at.channel for at in places) if yanked else done


def _in_store(policy: Policy, channel: str, where: Destination) -> list[str]:
    """Return the names that a channel may have today, if they keep their holds in this store."""
    own, *others = present_names(policy, channel, where.store)
    return [own, *sorted(sharing_records(policy, own).intersection(others))]


def hold_for_fetch(policy: Policy, done: YankResult) -> list[str]:
    """Write a yank's hold where `wheelgate fetch` reads it, in its channel and those downstream.

    Returns warnings about what the yank and the hold do not stop.
    """
    warnings = [MAY_HAVE_BEGUN, *rewritten_notes(policy, done.receipts, done.held)]
    stopped = dict.fromkeys(name for own in done.held for name in with_downstream(policy, own))
    for repository in sorted({receipt.repository.lower() for receipt in done.receipts}):
        for name in stopped:
            try:
                write_stops(policy, name, [repository])
            except WheelgateError as error:
                warnings.append(f"wheelgate fetch may not see the hold in {name} yet. {error}")
    return warnings


async def set_yanked(
    context: Context, repository: str, names: str, decision: Decision, *, yanked: bool
) -> YankResult:
    """Yank or unyank releases. A yank first puts the channel on hold, which an unyank leaves on."""
    if context.in_shadow(repository):
        raise Refused(f"{repository} is in shadow mode, so nothing is written to its stores.")
    known = [p for name in _split(names) for p in await _in_database(context, repository, name)]
    policy = (await policies.required(context, repository, afresh=False)).policy
    try:
        destination, found = await _find(context, repository, policy, names, known)
        notes = await context.blocking(_spared_notes, destination, found) if yanked else []
    except BadInput as error:
        if yanked and names.isdigit() and any(c.known_good for c in policy.channels.values()):
            advice = "To take a run that has none out of the known-good indexes, discard it."
            raise BadInput(f"{error} {advice}") from None
        raise
    except Unavailable as error:
        if not (yanked and known):
            raise
        name = present_names(policy, known[0].channel, known[0].store)[0]
        held = await holds.hold(context, repository, name, _hold(known, decision))
        message = [f"{error} Channel {name} is on hold. Repeat the yank.", *held.warnings]
        raise Unavailable(" ".join(message)) from error
    receipts, by_id = [begun.receipt for begun in found], {p.id: p for p in known}
    renames = partial(present_names, policy)
    channels = {name for r in receipts for name in renames(r.channel, destination.store)}
    if yanked:
        why, ids = _hold(receipts, decision), [receipt.id for receipt in receipts]
        for name in sorted(channels):
            notes += (await holds.hold(context, repository, name, why, ids)).warnings
        receipts = await context.blocking(_find_again, destination, receipts, names, renames)
    else:
        drafts = (begun.receipt for begun in found if not begun.finished)
        faults = {receipt.id: await _why_not_finish(context, receipt, by_id) for receipt in drafts}
        receipts, notes = _restorable(receipts, faults, names)
        before = (policy.channels[source] for name in channels for source in policy.upstream(name))
        await context.blocking(refuse_if_yanked_upstream, [c.destination for c in before], receipts)
    onward = {
        name: channel.destination
        for name, channel in policy.channels.items()
        if channel.takes_from and context.may_write(repository, channel.destination.store)
    }
    others = [where for where in onward.values() if where != destination]
    renamed = _as_named_today(policy, destination, receipts)
    done = await context.blocking(_write, destination, others, renamed, decision, yanked, notes)
    for record in (record for record in done.records if record.receipt_id in by_id):
        await copy_yank(context, by_id[record.receipt_id], Decision.of(record) if yanked else None)
    changed = onward | dict.fromkeys(channels, destination)
    wakes = [
        Wake(ReleaseKey(to.store), reconciling(repository, name)) for name, to in changed.items()
    ]
    for channel, run_id in sorted({(receipt.channel, receipt.run_id) for receipt in receipts}):
        known_good = [
            wake
            for name in renames(channel, destination.store)
            for wake in await holds.known_good_wakes(context, repository, name, run_id)
        ]
        wakes += known_good
        if yanked:
            run = repository, channel, run_id
            done.notes.extend(await _discard_advice(context, *run, known_good=bool(known_good)))
    await context.wake(*wakes)
    if yanked:
        done = done.holding(channels)
        done.notes.extend(await context.blocking(rewritten_notes, policy, done.receipts, done.held))
    return done


async def _discard_advice(
    context: Context, repository: str, channel: str, run_id: int, *, known_good: bool
) -> list[str]:
    """Advise discarding a yanked run if its other cells may still ship or stay known-good."""
    build = await context.db.builds.first(repository=repository, run_id=run_id, channel=channel)
    if not (build and build.verdict):
        return []
    notes, waiting = [], await context.db.promotions.count(build_id=build.id, state=WAITING)
    if waiting or any(cell.state == "pending" for cell in build.verdict.cells):
        notes.append(
            f"More of run {run_id} may ship after a resume. To stop that, discard the run."
        )
    blocked = (cell for cell in build.verdict.cells if cell.state != "passed")
    partly_good = any(target.outcome == "passed" for cell in blocked for target in cell.targets)
    if partly_good and known_good:
        notes.append(
            f"The unreleased cells of run {run_id} stay in the known-good indexes of the "
            "families on which they passed. To take those out too, discard the run."
        )
    return notes


def _as_named_today(policy: Policy, where: Destination, receipts: list[Receipt]) -> list[Receipt]:
    """Give each receipt the name that its channel has today. A stored receipt keeps the old one.

    If several channels of the store may be the renamed one, the first is named. All are held.
    """
    return [r.replace(channel=present_names(policy, r.channel, where.store)[0]) for r in receipts]


def _write(
    destination: Destination,
    others: Sequence[Destination],
    receipts: list[Receipt],
    decision: Decision,
    yanked: bool,
    notes: list[str],
) -> YankResult:
    """Write a yank or unyank to the release's store, and repeat a yank in the onward stores.

    If an onward store fails, its next sweep repeats the yank.
    """
    ids = [receipt.id for receipt in receipts]
    records = yanks.set_all_yanked(destination, ids, yanked, **vars(decision))
    unmarked = list(filter(None, (yanks.unmarked_note(destination, record) for record in records)))
    hides = yanked and not catalog.as_recorded(open_store(destination.home), destination).pages
    if hides and any(record.files for record in records):
        notes = [*notes, PINS_BREAK]
    removals = [note for receipt in receipts for note in removal_notes(receipt)]
    notes = unmarked + notes + removals + repeat_onward(others, ids, decision if yanked else None)
    return YankResult(receipts, records, list(dict.fromkeys(notes)), marked=not unmarked)


def _find_again(
    destination: Destination, found: list[Receipt], names: str, renames: Renames | None
) -> list[Receipt]:
    """Search again for the receipts to yank, since a run may have released more before the hold."""
    if {begun.id for begun in found} == {*_split(names)}:
        return found
    with suppress(WheelgateError):  # A damaged fence must not stop a yank.
        for _ in tries(destination.store):
            with suppress(Stale):
                Fence(destination)  # Reading it revokes a claim, or stores its draft.
                break
    return [begun.receipt for begun in find_publications([destination], _split(names), renames)[1]]


def _restorable(
    receipts: Sequence[Receipt], faults: Mapping[str, str | None], names: str
) -> tuple[list[Receipt], list[str]]:
    """Return the receipts that can be unyanked, and a note for each that `faults` rules out.

    Raises Refused if a ruled-out receipt was named by its id, or if no receipt is left.
    """
    notes = {key: f"Promotion {key} never finished, {why}" for key, why in faults.items() if why}
    rest = [receipt for receipt in receipts if receipt.id not in notes]
    if refused := [note for key, note in notes.items() if key in _split(names) or not rest]:
        raise Refused(refused[0])
    return rest, list(notes.values())


def _split(names: str) -> list[str]:
    found = list(dict.fromkeys(names.split(",")))
    if len(found) > MAX_TOGETHER:
        raise BadInput(f"Name at most {MAX_TOGETHER} receipts.")
    return found


def _hold(yanked: Sequence[Receipt | Promotion], yank: Decision) -> Decision:
    return yank.replace(reason=f"Yanked {words.some(r.id for r in yanked)}: {yank.reason}")


async def _in_database(context: Context, repository: str, name: str) -> list[Promotion]:
    """Find the begun or released promotions named by a receipt id, a run id or RUN-CHANNEL."""
    if (run := run_named(name)) is None:
        return []
    run_id, channel = run
    found = await context.db.promotions.of_run(repository, run_id, state=BEGUN)
    if channel is None:
        return [begun for begun in found if not begun.source_id]
    return [begun for begun in found if name == begun.id or channel == begun.channel]


async def _find(
    context: Context, repository: str, policy: Policy, names: str, known: Sequence[Promotion]
) -> tuple[Destination, list[Publication]]:
    """Find the named releases and their store, to yank or unyank them.

    It searches the store of the `known` promotions or, if there are none, all of today's stores.
    """
    stores = {where.store: where for where in policy.destinations}
    if known:
        store = known[0].store
        if not context.may_write(repository, store):
            raise Refused(f"{store} is no longer among the server config's `stores`.")
        build = await context.db.builds.get(known[0].build_id)
        frozen = await policies.frozen_terms(context.db, build)
        stores = {store: stores.get(store) or frozen.channel.destination}
        for receipt in filter(None, (p.receipt for p in known if p.store == store)):
            await context.blocking(back_up_if_unreadable, open_store(stores[store].home), receipt)
    allowed = [where for store, where in stores.items() if context.may_write(repository, store)]
    renames = partial(present_names, policy)
    destination, found = await context.blocking(find_publications, allowed, _split(names), renames)
    for receipt in (begun.receipt for begun in found):
        if not await is_own(context, repository, receipt.repository):
            raise Refused(f"Receipt {receipt.id} is of {receipt.repository}, not of {repository}.")
    return destination, found


async def _why_not_finish(
    context: Context, draft: Receipt, known: Mapping[str, Promotion]
) -> str | None:
    """Return why an unfinished promotion may not resume publishing after an unyank, or None."""
    if (promotion := known.get(draft.id)) is None:
        raise Unavailable(f"The server has yet to read promotion {draft.id}. Try again.")
    build = await context.db.builds.get(promotion.build_id)
    stop = await check_draft(context, build, promotion, draft)
    return f"and cannot now. {stop.details[0]}" if isinstance(stop, Stop) else None


def _spared_notes(destination: Destination, together: Sequence[Publication]) -> list[str]:
    """Name the files that a yank spares, as others published them too. Refuse if it spares all."""
    return [
        f"Spared {name}, which "
        + (f"{words.some(reversed(ids))} also released." if ids else "another pipeline published.")
        for name, ids in yanks.check_yank(destination, together).items()
    ]
