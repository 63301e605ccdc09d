"""Queueing releases for an onward channel, on a maintainer's command or after `soak_hours`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.builds.recovery.renames import is_own
from bot.builds.start import build_id_of
from bot.db.database import Database
from bot.errors import BadInput, Refused
from bot.gate.reasons import Code
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.index.ledger import Publication, run_of
from bot.index.records import find_publications
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.releases.clearance import Stop, why_not
from bot.releases.explain import removal_notes
from bot.releases.model import BEGUN, DISCARDABLE, ChannelStore, Decision, Promotion
from bot.releases.onward import rules
from bot.releases.onward.judge import judge_receipt
from bot.releases.onward.suite import choose_suites
from bot.releases.onward.yanks import catch_up
from bot.releases.publishing import attempt
from bot.releases.reconcile.decisions import discards_of
from bot.releases.reconcile.promotions import has_copied
from bot.releases.renames import onward_ids
from bot.releases.stops import stopped
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import ReleaseKey, reconciling
from bot.work.queue import Transaction, Wake


@dataclass(frozen=True)
class ReadyRelease:
    """An upstream release that has not been promoted to an onward channel yet."""

    receipt: Receipt
    due: datetime | None
    """When the release will be promoted automatically. None if that needs a maintainer."""
    obstacles: tuple[str, ...]
    """Why the onward channel's gate would refuse the release. Empty if it would not."""


async def promote_onward(
    context: Context,
    repository: str,
    name: str,
    to: str,
    decision: Decision,
    *,
    dry_run: bool = False,
) -> list[Promotion]:
    """Approve and queue releases for the onward channel `to`. `name` is a receipt or run id.

    For a run, the receipts with cells of that channel are taken. A release that cannot be promoted
    is returned as refused, and is not stored. Raises Refused if none can be promoted.
    """
    current = await policies.required(context, repository)
    channel = pick("channel", to, current.policy.channels)
    if not channel.takes_from:
        raise BadInput(f"Channel {to} has no `from`, so it takes no other channel's releases.")
    origin = current.policy.channels[channel.takes_from].destination
    try:
        _, found = await context.blocking(find_publications, [origin], [name])
    except BadInput as error:
        raise BadInput(
            f"{to} takes the releases of channel {channel.takes_from}. {error}"
        ) from None
    found = [source for source in found if _has_cells(current.policy, to, source.receipt)] or found
    going, refused = [], []
    for source in found:
        [new] = await _new(context, current, to, [source.receipt])
        if why := await _why_refused(context, current, source, new):
            refused.append(new.replace(state="refused", details=tuple(why[:3])))
        else:
            going.append(source.receipt)
    if not going:
        raise Refused(" ".join([f"{refused[0].source_id} cannot go to {to}.", *refused[0].details]))
    return await _queue(context, current, to, going, decision, dry_run=dry_run) + refused


async def _why_refused(
    context: Context, current: InForce, source: Publication, new: Promotion
) -> Sequence[str]:
    if not (source.finished and await is_own(context, new.repository, source.receipt.repository)):
        return [f"It is no finished release of {new.repository}."]
    if obstacles := _obstacles(current.policy, new.channel, source.receipt):
        return obstacles
    stop = await stopped(context, current, new)
    return stop.details if stop and stop.state != "held" else ()


async def _queue(
    context: Context,
    current: InForce,
    name: str,
    receipts: Sequence[Receipt],
    approval: Decision | None = None,
    *,
    dry_run: bool = False,
) -> list[Promotion]:
    """Queue onward promotions for one run's receipts in one transaction, to share a test suite.

    A dry run stores nothing, and returns each promotion in the state that it would reach.
    """
    records, new = context.db.promotions, await _new(context, current, name, receipts)
    carriers = [
        rules.carrier_of(current.policy, current.sha256, *pair)
        for pair in zip(new, receipts, strict=True)
    ]
    known = [await records.first(id=promotion.id) or promotion for promotion in new]
    suite_ids = await choose_suites(context, current, known, receipts)

    def queued(now: Promotion) -> Promotion:
        if now.state not in DISCARDABLE:
            return now
        now = now.replace(suite_id=suite_ids.get(now.id, now.suite_id))
        if approval is None:
            return now
        return now.replace(state="queued", details=(), approval=approval, created_at=approval.at)

    def store(tx: Transaction) -> list[Promotion]:
        context.db.builds.add_in(tx, *carriers)
        records.add_in(tx, *new)
        return [records.change_in(tx, promotion.id, queued) for promotion in new]

    if dry_run:
        pairs = zip(carriers, map(queued, known), strict=True)
        return [await after_dry_run(context, *pair) for pair in pairs]
    return await context.db.work.commit(store, [Wake(ReleaseKey(new[0].store))])


async def after_dry_run(context: Context, build: Build, promotion: Promotion) -> Promotion:
    """Dry-run a queued promotion, and return it in the state that it would reach."""
    if promotion.state != "queued":
        return promotion
    stop = await attempt(context, build, promotion, dry_run=True)
    assert isinstance(stop, Stop)
    return promotion.replace(state=stop.state, details=stop.details)


async def reconcile_onward(context: Context, place: ChannelStore) -> None:
    """Repeat upstream yanks in an onward channel, and queue releases whose soak time is over."""
    current = await policies.required(context, place.repository, afresh=False)
    db, policy, name = context.db, current.policy, place.channel
    if not (before := [policy.channels[up].destination for up in policy.upstream(name)]):
        return
    live = await db.promotions.columns("id", store=place.store, state=BEGUN, is_yanked=False)
    if await context.blocking(catch_up, place.destination, before, [row.id for row in live]):
        await context.wake(Wake(ReleaseKey(place.store), reconciling(place.repository, name)))
    # While a new database has only some receipts, an old release may look like the newest, and
    # part of a run like the whole.
    source = ChannelStore(place.repository, policy.upstream(name)[0], before[0])
    if policy.channels[name].soak_hours is None or not await has_copied(db, source):
        return
    runs: dict[int, list[Receipt]] = defaultdict(list)
    due = await _not_yet_promoted(db, place.repository, policy, name, context.now(), soaked=True)
    for receipt, _ in due:
        if not _obstacles(policy, name, receipt):
            runs[receipt.run_id].append(receipt)
    has_suite = policy.channels[name].workflows  # One run of it tests all of a run's releases.
    for run_id, receipts in sorted(runs.items()):
        if not (has_suite and await _will_release_more(db, place.repository, run_id)):
            await _queue(context, current, name, receipts)


async def _will_release_more(db: Database, repository: str, run_id: int) -> bool:
    """Whether a run has cells that are being built, tested or published."""
    build = await db.builds.first(repository=repository, run_id=run_id)
    if build is None or build.verdict is None:
        return False
    if any(cell.state == "pending" for cell in build.verdict.cells):
        return True
    return bool(await db.promotions.count(build_id=build.id, state=("queued", "publishing")))


async def ready_releases(
    db: Database, repository: str, policy: Policy, name: str, now: datetime
) -> list[ReadyRelease]:
    """List the recent upstream releases that await promotion to the onward channel `name`.

    A release is listed only if it is the newest for at least one of its cells.
    """
    found = await _not_yet_promoted(db, repository, policy, name, now, soaked=False)
    due = partial(rules.soaked_at, policy.channels[name])
    return [
        ReadyRelease(receipt, due(since), tuple(_obstacles(policy, name, receipt)))
        for receipt, since in found
    ]


async def _not_yet_promoted(
    db: Database, repository: str, policy: Policy, name: str, now: datetime, *, soaked: bool
) -> list[tuple[Receipt, datetime]]:
    """List each cell's newest upstream release that is not promoted yet, with its soak's start.

    `soaked` leaves out those that are still soaking. If the channel runs a test suite, all releases
    of one run start soaking with the last of them.
    """
    channel = policy.channels[name]
    soak = timedelta(hours=channel.soak_hours or 0)
    first, last = now - soak - rules.LOOK_BACK, now - soak if soaked else now
    where = {"repository": repository, "channel": channel.takes_from, "state": "released"}
    rows = await db.promotions.columns("id", "released_at", **where, is_yanked=False)
    since = {row.id: datetime.fromtimestamp(row.released_at, UTC) for row in rows}
    if channel.workflows:
        ends = {run_of(source): since[source] for source in sorted(since, key=since.__getitem__)}
        since = {source: ends[run_of(source)] for source in since}
    discards = await discards_of(db, repository, policy.upstream(name))
    discarded = {discard.run_id for discard in discards}
    recent = [id_ for id_ in since if first <= since[id_] <= last and run_of(id_) not in discarded]
    ids = {new: old for old, new in (await onward_ids(db, repository, name, recent)).items()}
    taken = {ids[row.id] for row in await db.promotions.columns("id", id=list(ids))}
    if taken.issuperset(recent):
        return []
    newest = rules.newest_of_cells(await db.promotions.find(id=recent, newest="released_at"))
    return [(p.receipt, since[p.id]) for p in newest if p.receipt and p.id not in taken]


async def _new(
    context: Context, current: InForce, name: str, receipts: Sequence[Receipt]
) -> list[Promotion]:
    ids = await onward_ids(context.db, current.repository, name, [r.id for r in receipts])
    return [
        Promotion(
            id=ids[receipt.id],
            repository=current.repository,
            channel=name,
            build_id=build_id_of(ids[receipt.id]),
            run_id=receipt.run_id,
            store=current.policy.channels[name].destination.store,
            cells=tuple(map(Cell.of, receipt.cells)),
            state="queued",
            created_at=context.now(),
            source_id=receipt.id,
        )
        for receipt in receipts
    ]


def _verdict(policy: Policy, name: str, receipt: Receipt) -> Verdict | None:
    """Judge a receipt at onward channel `name`. None if the policy lacks the receipt's workflow."""
    if (key := rules.workflow_of(policy, name, receipt)) is None:
        return None
    terms = Terms(policy, policy.channels[name], policy.workflows[key])
    return judge_receipt(terms, receipt, terms.origin.destination)


def _has_cells(policy: Policy, name: str, receipt: Receipt) -> bool:
    """Tell if any of a receipt's cells belongs to channel `name`. True if it cannot be judged."""
    verdict = _verdict(policy, name, receipt)
    return not verdict or any(
        Code.NO_CELLS not in {reason.code for reason in cell.reasons} for cell in verdict.cells
    )


def _obstacles(policy: Policy, name: str, receipt: Receipt) -> list[str]:
    if receipt.removal:
        return removal_notes(receipt)
    if verdict := _verdict(policy, name, receipt):
        return why_not(verdict)
    return [f"The policy no longer builds with {receipt.workflow}."]
