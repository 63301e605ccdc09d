"""Queueing a release for an onward channel: on a maintainer's word, or once it has soaked."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.builds.recovery.renames import is_own
from bot.builds.start import build_id_of
from bot.db.database import Database
from bot.errors import BadInput, Refused
from bot.github import actions
from bot.index.records import find_publications
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.releases.clearance import Stop, why_not
from bot.releases.explain import removal_notes
from bot.releases.model import DISCARDABLE, ChannelStore, Decision, Promotion
from bot.releases.onward import rules
from bot.releases.onward.judge import judge_receipt
from bot.releases.onward.yanks import follow_all_yanks
from bot.releases.publishing import attempt
from bot.releases.reconcile.decisions import discards_of
from bot.releases.stops import stopped
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import ReleaseKey, reconciling
from bot.work.queue import Transaction, Wake


@dataclass(frozen=True)
class ReadyRelease:
    """A release that an onward channel has yet to take."""

    receipt: Receipt
    due: datetime | None
    """When it goes on by itself."""
    obstacles: tuple[str, ...]
    """What the gate has against its receipt."""


async def promote_onward(
    context: Context,
    repository: str,
    name: str,
    to: str,
    decision: Decision,
    *,
    dry_run: bool = False,
) -> Promotion:
    """Approve and queue a release, named by its receipt or run. A refusal stores nothing."""
    current = await policies.required(context, repository)
    channel = pick("channel", to, current.policy.channels)
    if not channel.takes_from:
        raise BadInput(f"Channel {to} has no `from`, so it takes no other channel's releases.")
    origin = current.policy.channels[channel.takes_from].destination
    try:
        _, [found] = await context.blocking(find_publications, [origin], [name])
    except BadInput as error:
        raise BadInput(
            f"{to} takes the releases of channel {channel.takes_from}. {error}"
        ) from None
    receipt = found.receipt
    if not (found.finished and await is_own(context, repository, receipt.repository)):
        raise Refused(f"{receipt.id} is no finished release of {repository}.")
    carrier, new = _new(context, current, to, receipt)
    if obstacles := _obstacles(current.policy, carrier, receipt):
        raise Refused(" ".join([f"{receipt.id} cannot go to {to}.", *obstacles[:3]]))
    assert carrier
    if (stop := await stopped(context, current, new)) and stop.state != "held":
        raise Refused(f"{receipt.id} cannot go to {to}. {stop.details[0]}")
    known = await context.db.promotions.first(id=new.id) or new
    again = known.state in ("refused", "expired", "testing") and await _needs_new_suite(
        context, known
    )

    def approved(now: Promotion) -> Promotion:
        if now.state not in DISCARDABLE:
            return now
        suite_id = build_id_of(now.suite_id, "again") if again else now.suite_id
        return now.replace(
            state="queued", details=(), approval=decision, suite_id=suite_id, created_at=decision.at
        )

    def approve(tx: Transaction) -> Promotion:
        context.db.builds.add_in(tx, carrier)
        context.db.promotions.add_in(tx, new)
        return context.db.promotions.change_in(tx, new.id, approved)

    if not dry_run:
        return await context.db.work.commit(approve, [Wake(ReleaseKey(new.store))])
    if (tried := approved(known)).state != "queued":
        return tried
    result = await attempt(context, carrier, tried, dry_run=True)
    assert isinstance(result, Stop)
    return tried.replace(state=result.state, details=result.details)


async def _needs_new_suite(context: Context, promotion: Promotion) -> bool:
    """True if its suite has ended, and has no run or was judged by another policy."""
    suite = await context.db.builds.first(id=promotion.suite_id)
    if suite is None or not (suite.error or suite.state == "finished"):
        return False
    current = await policies.required(context, promotion.repository, afresh=False)
    if suite.error or suite.policy_sha256 != current.sha256:
        return True
    github = await context.github(promotion.repository)
    return bool(suite.run_id) and await actions.get_run(github, suite.run_id or 0) is None


async def reconcile_onward(context: Context, place: ChannelStore) -> None:
    """Follow the yanks of the channels before this one, and queue what has soaked there."""
    current = await policies.required(context, place.repository, afresh=False)
    channels, upstream = current.policy.channels, current.policy.upstream(place.channel)
    if not upstream:
        return
    before = [channels[name].destination for name in upstream]
    if await context.blocking(follow_all_yanks, place.destination, before):
        await context.wake(
            Wake(ReleaseKey(place.store), reconciling(place.repository, place.channel))
        )
    if channels[place.channel].soak_hours is not None:
        await _take_soaked(context, current, place)


async def _take_soaked(context: Context, current: InForce, place: ChannelStore) -> None:
    """Of several releases of a cell that have soaked, only the newest goes on."""
    now = context.now()
    for each in await _untaken(
        context.db, place.repository, current.policy, place.channel, now, soaked=True
    ):
        carrier, new = _new(context, current, place.channel, each)
        if carrier and not _obstacles(current.policy, carrier, each):
            await context.db.builds.add(carrier)
            await context.db.promotions.add(new)


async def ready_releases(
    db: Database, repository: str, policy: Policy, name: str, now: datetime
) -> list[ReadyRelease]:
    """The recent releases that an onward channel has not taken, each the newest of a cell."""
    channel, found = policy.channels[name], []
    for each in await _untaken(db, repository, policy, name, now, soaked=False):
        carrier = rules.carrier_of("", repository, name, policy, "", each, now)
        obstacles = tuple(_obstacles(policy, carrier, each))
        found.append(ReadyRelease(each, rules.soaked_at(channel, each.promoted_at), obstacles))
    return found


async def _untaken(
    db: Database, repository: str, policy: Policy, name: str, now: datetime, *, soaked: bool
) -> list[Receipt]:
    channel = policy.channels[name]
    soak = timedelta(hours=channel.soak_hours or 0)
    first, last = now - soak - rules.LOOK_BACK, now - soak if soaked else now
    where = {"repository": repository, "channel": channel.takes_from, "state": "released"}
    rows = await db.promotions.columns("id", "released_at", **where, is_yanked=False)
    recent = [row.id for row in rows if first.timestamp() <= row.released_at <= last.timestamp()]
    discards = await discards_of(db, repository, policy.upstream(name))
    discarded = tuple(f"{each.run_id}-" for each in discards)
    recent = [each for each in recent if not each.startswith(discarded)]
    ids = {rules.onward_id(each, name): each for each in recent}
    taken = {ids[row.id] for row in await db.promotions.columns("id", id=list(ids))}
    if taken.issuperset(recent):
        return []
    newest = rules.newest_of_cells(await db.promotions.find(id=recent, newest="released_at"))
    return [each.receipt for each in newest if each.receipt and each.id not in taken]


def _new(
    context: Context, current: InForce, name: str, receipt: Receipt
) -> tuple[Build | None, Promotion]:
    repository, now, onward = current.repository, context.now(), rules.onward_id(receipt.id, name)
    build_id, store = build_id_of(onward), current.policy.channels[name].release
    assert store
    carrier = rules.carrier_of(
        build_id, repository, name, current.policy, current.sha256, receipt, now
    )
    return carrier, Promotion(
        id=onward,
        repository=repository,
        channel=name,
        build_id=build_id,
        run_id=receipt.run_id,
        store=store,
        cells=tuple(map(Cell.of, receipt.cells)),
        state="queued",
        created_at=now,
        source_id=receipt.id,
        suite_id=build_id_of(onward, "suite"),
    )


def _obstacles(policy: Policy, carrier: Build | None, receipt: Receipt) -> list[str]:
    if receipt.removal:
        return removal_notes(receipt)
    if (terms := carrier.terms(policy) if carrier else None) is None:
        return [f"The policy no longer builds with {receipt.workflow}."]
    return why_not(judge_receipt(terms, receipt, terms.origin.destination))
