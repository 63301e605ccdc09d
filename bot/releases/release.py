"""Promotions, one at a time for each release store."""

from collections.abc import Sequence
from datetime import timedelta

import structlog

from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.model import Build
from bot.errors import BadInput, Refused
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.index.publish import Plan, prepare, publish
from bot.index.records import receipt_of
from bot.releases import holds
from bot.releases.clearance import Cleared, Stop, clear, contents
from bot.releases.model import OPEN, Promotion
from bot.releases.receipts import promotion_id
from bot.releases.trust import never_promoted
from bot.retries.history import remember_release
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import (
    READ,
    FollowUpKey,
    ReleaseKey,
    RunKey,
)
from bot.work.queue import Message, Wake

WAIT_SECONDS = 120
"""How often a promotion that waits looks for its dependency."""
EXPIRY_SECONDS = 3600
"""How often one that needs a maintainer is checked for its age."""

log = structlog.get_logger()


def promotions_of(context: Context, build: Build, terms: Terms) -> list[Promotion]:
    """What a build's verdict lets ship."""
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
            cells=tuple((cell.python, cell.ref) for cell in cells),
            state="queued",
            created_at=context.now(),
        )
        for cells in build.verdict.shipments
    ]


async def offer(context: Context, build: Build, terms: Terms) -> None:
    """Queue what passes, and withdraw what waited but passes no longer."""
    records = context.db.promotions
    passing = {each.id: each for each in promotions_of(context, build, terms)}
    known = {each.id: each.state for each in await records.find(build_id=build.id)}
    for name, state in known.items():
        if name in passing and state == "withdrawn":
            await records.set(name, state="queued", details=())
        elif name not in passing and state in ("held", "waiting", "unapproved"):
            await records.change(name, _withdrawn)
    if new := [each for name, each in passing.items() if name not in known]:
        await records.add(*new)
    due = [p for name, p in passing.items() if known.get(name) in (None, "queued", "withdrawn")]
    await context.wake(*(Wake(ReleaseKey(each.store)) for each in due))


def _withdrawn(promotion: Promotion) -> Promotion:
    if promotion.state == "released":
        return promotion
    return promotion.replace(state="withdrawn", details=("The run no longer passes.",))


async def release(context: Context, key: ReleaseKey, _: Sequence[Message]) -> float | None:
    """Oldest first. One that fails does not keep the others back."""
    failures: list[Exception] = []
    store, records = key.store, context.db.promotions
    for promotion in reversed(await records.find(store=store, state=(*OPEN, "unapproved"))):
        if not context.config.served(promotion.repository):
            continue
        try:
            with structlog.contextvars.bound_contextvars(run_id=promotion.run_id):
                await _advance(context, promotion)
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]
    if await records.count(store=store, state=OPEN):
        return WAIT_SECONDS
    return EXPIRY_SECONDS if await records.count(store=store, state="unapproved") else None


async def _advance(context: Context, promotion: Promotion) -> None:
    build = await context.db.builds.get(promotion.build_id)
    result: Receipt | Stop | None
    if promotion.state == "unapproved":
        result = _expired(context, promotion, await policies.frozen_terms(context.db, build))
    else:
        shadow = context.in_shadow(build.repository)
        result = await attempt(context, build, promotion, dry_run=shadow)
    if result is None:
        return
    followers = []
    if isinstance(result, Receipt):
        changes = {"state": "released", "details": (), "receipt": result}
        await remember_release(context.db, build, result)
        if (await policies.frozen_terms(context.db, build)).channel.follow_ups:
            followers = [FollowUpKey(build.repository, build.id)]
    else:
        changes = {"state": result.state, "details": result.details}
    if promotion.replace(**changes) == promotion:
        return

    def record(now: Promotion) -> Promotion:
        approved_meanwhile = now.approval != promotion.approval
        return now if approved_meanwhile and isinstance(result, Stop) else now.replace(**changes)

    # The alarm is set first, so that a crash after the record still leaves the check to be written.
    alarms = [Wake(key, delay=WAIT_SECONDS) for key in followers]
    await context.wake(*announcements(build, urgent=False), *alarms)
    await context.db.promotions.change(promotion.id, record)
    log.info("promotion", id=promotion.id, state=changes["state"], details=changes["details"])
    wakes = announcements(build) + [Wake(key) for key in followers]
    if changes["state"] == "withdrawn":
        wakes.append(Wake(RunKey(build.repository, promotion.run_id), READ))
    await context.wake(*wakes)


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
        warnings = await _overtaken(context, build, promotion)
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


async def _overtaken(context: Context, build: Build, promotion: Promotion) -> tuple[str, ...]:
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
