"""Promotions, one at a time for each release store."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from structlog.contextvars import bound_contextvars

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.model import Build
from bot.errors import BadInput, Refused
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.index.plan import Plan, prepare
from bot.index.publish import publish
from bot.index.records import receipt_of
from bot.logs import log
from bot.releases import holds
from bot.releases.clearance import Cleared, Stop, clear, contents
from bot.releases.model import OPEN, Promotion, Released
from bot.releases.receipts import promotion_id
from bot.releases.trust import never_promoted
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import READ, ReleaseKey, RunKey
from bot.work.queue import Messages, Transaction, Wake

WAIT_SECONDS = 120
"""How often a promotion that waits looks for its dependency."""
EXPIRY_SECONDS = 3600
"""How often one that needs a maintainer is checked for its age."""

Subscriber = Callable[[Context, Transaction, Released], None]
"""Writes and wakes in the transaction that records a release. Slow work needs a key of its own."""


def promotions_of(context: Context, build: Build, terms: Terms) -> list[Promotion]:
    """A new promotion for each group of cells that a build's verdict lets ship."""
    run, store = build.run, terms.channel.release
    if not (run and store and build.verdict) or never_promoted(build, run, terms):
        return []
    return [
        Promotion(
            id=promotion_id(run.id, cells),
            repository=build.repository,
            channel=build.channel,
            build_id=build.id,
            run_id=run.id,
            store=store,
            cells=tuple(each.cell for each in cells),
            state="queued",
            created_at=context.now(),
        )
        for cells in build.verdict.shipments
    ]


def offer(context: Context, tx: Transaction, build: Build, terms: Terms) -> None:
    """Queue what passes, and withdraw what waited but passes no longer."""
    records = context.db.promotions
    passing = {each.id: each for each in promotions_of(context, build, terms)}

    def reconcile(now: Promotion) -> Promotion:
        if now.id in passing and now.state == "withdrawn":
            return now.replace(state="queued", details=())
        if now.id not in passing and now.state in ("held", "waiting", "unapproved"):
            return now.replace(state="withdrawn", details=("The run no longer passes.",))
        return now

    for known in records.find_in(tx.db, build_id=build.id):
        after = known if reconcile(known) is known else records.change_in(tx, known.id, reconcile)
        if passing.pop(known.id, None) and after.state == "queued":
            tx.wake(Wake(ReleaseKey(after.store)))
    tx.wake(*(Wake(ReleaseKey(new.store)) for new in records.add_in(tx, *passing.values())))


async def release(
    context: Context, key: ReleaseKey, _: Messages, subscribers: Sequence[Subscriber]
) -> float | None:
    """Advance a store's promotions, oldest first. One that fails does not hold up the others."""
    failures: list[Exception] = []
    store, records = key.store, context.db.promotions
    for promotion in reversed(await records.find(store=store, state=(*OPEN, "unapproved"))):
        if not context.config.served(promotion.repository):
            continue
        try:
            with bound_contextvars(run_id=promotion.run_id):
                await _advance(context, promotion, subscribers)
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]
    if await records.count(store=store, state=OPEN):
        return WAIT_SECONDS
    return EXPIRY_SECONDS if await records.count(store=store, state="unapproved") else None


async def _advance(
    context: Context, promotion: Promotion, subscribers: Sequence[Subscriber]
) -> None:
    build = await context.db.builds.get(promotion.build_id)
    frozen = await policies.frozen_terms(context.db, build)
    result: Receipt | Stop | None
    if promotion.state == "unapproved":
        result = _expired(context, promotion, frozen)
    else:
        result = await attempt(
            context, build, promotion, dry_run=context.in_shadow(build.repository)
        )
    if result is None or result == Stop(promotion.state, promotion.details):
        return

    def moved(now: Promotion) -> Promotion:
        if isinstance(result, Receipt):
            return now.replace(state="released", details=(), receipt=result)
        overtaken = now.approval != promotion.approval or not now.may_become(result.state)
        return now if overtaken else now.replace(state=result.state, details=result.details)

    def record(tx: Transaction) -> Promotion:
        after = context.db.promotions.change_in(tx, promotion.id, moved)
        if isinstance(result, Receipt):
            for subscriber in subscribers:
                subscriber(context, tx, Released(build, frozen, result))
        elif result.state == "withdrawn":
            tx.wake(Wake(RunKey(build.repository, promotion.run_id), READ))
        return after

    after = await context.db.work.commit(record, announcements(build))
    log.info("promotion", id=after.id, state=after.state, details=after.details)


async def attempt(
    context: Context, build: Build, promotion: Promotion, *, dry_run: bool
) -> Receipt | Stop:
    """Make every check, then publish. A dry run that would have published ends as `shadow`."""
    frozen = await policies.frozen_terms(context.db, build)
    if not dry_run and context.config.repositories[build.repository].allows(promotion.store):
        # An earlier try may have died just after its last write.
        done = await context.blocking(receipt_of, frozen.channel.destination, promotion.id)
        if done:
            return done
    if stop := _expired(context, promotion, frozen) or await _held(context, build):
        return stop
    cleared = await clear(context, build, promotion)
    if isinstance(cleared, Stop):
        return cleared
    try:
        plan = await _checked_plan(context, cleared)
        if isinstance(plan, Stop):
            return plan
        if dry_run:
            files = sum(map(len, plan.files))
            return Stop("shadow", (f"{files} files would go to {promotion.store}.", *plan.warnings))
        # The checks took a while, and a yank may have come meanwhile.
        if stop := await _held(context, build):
            return stop
        warnings = cleared.receipt.warnings + await _warn_of_newer(context, build, promotion)
        # A retry is recorded before it starts, so all that this reading shows are on record.
        retries = (await context.db.builds.get(build.id)).retries
        receipt = cleared.receipt.replace(warnings=warnings, retries=retries)
        return await context.blocking(publish, plan, receipt)
    except (Refused, BadInput) as error:
        return Stop("refused", (str(error),))


async def _held(context: Context, build: Build) -> Stop | None:
    hold = await holds.hold_of(context.db, build.repository, build.channel)
    if hold is None:
        return None
    return Stop("held", (f"{hold.actor} holds channel {build.channel}: {hold.reason}",))


def _expired(context: Context, promotion: Promotion, frozen: Terms) -> Stop | None:
    days = frozen.channel.staging_days
    if context.now() - promotion.created_at > timedelta(days=days):
        message = f"It waited longer than staging_days ({days}). Start a new build."
        return Stop("expired", (message, *promotion.details))
    return None


async def _checked_plan(context: Context, cleared: Cleared) -> Plan | Stop:
    """The files must satisfy the frozen policy and today's."""
    plan = await _prepare(context, cleared.cells, cleared.today)
    problems = plan.problems
    if not problems and contents(cleared.frozen) != contents(cleared.today):
        problems = (await _prepare(context, cleared.cells, cleared.frozen)).problems
        # Naming a project in keep_released is how a conflict is settled after the fact.
        problems = tuple(each for each in problems if each.code != "conflict")
    if problems:
        conflict = any(each.code == "conflict" for each in problems)
        return Stop("conflict" if conflict else "refused", tuple(p.message for p in problems[:20]))
    return Stop("waiting", plan.waiting[:20]) if plan.waiting else plan


async def _prepare(context: Context, cells: Sequence[CellVerdict], terms: Terms) -> Plan:
    manifests = [cell.manifests for cell in cells]
    return await context.blocking(prepare, manifests, terms.channel.destination, contents(terms))


async def _warn_of_newer(context: Context, build: Build, promotion: Promotion) -> tuple[str, ...]:
    """A warning for each later build of the same cell that is released already."""
    warnings = []
    for other in await context.db.promotions.find(
        repository=build.repository, channel=build.channel, state="released", since=build.created_at
    ):
        if set(other.cells) & set(promotion.cells):
            rival = await context.db.builds.get(other.build_id)
            if rival.workflow == build.workflow and rival.created_at > build.created_at:
                warnings.append(
                    f"This build is older than that of run {other.run_id}, which shipped first. "
                    f"pip takes the higher version; yank {promotion.id} if that is this one."
                )
    return tuple(warnings)
