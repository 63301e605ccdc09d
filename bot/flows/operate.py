"""What a maintainer does to releases, from the command line or a comment."""

from dataclasses import dataclass
from functools import partial

from bot.db.work import Wake
from bot.errors import BadInput, Refused
from bot.flows import holds, keys, policies
from bot.flows.adopt import adopt
from bot.flows.announce import announcements
from bot.flows.clearance import Stop
from bot.flows.context import Context
from bot.flows.reading import read_facts
from bot.flows.release import attempt, promotions_of
from bot.gate.judge import judge
from bot.gate.runs import Decision, Promotion
from bot.gate.trust import never_promoted
from bot.gate.verdict import Verdict
from bot.github import actions
from bot.store import records


@dataclass(frozen=True)
class Asked:
    """The answer to `promote`. Without promotions, the verdict says why."""

    verdict: Verdict
    promotions: list[Promotion]


async def promote(
    context: Context, repository: str, run_id: int, decision: Decision, *, dry_run: bool = False
) -> Asked:
    """Approve and queue what passes now. It stands in for trust in a run, never for the gate."""
    run = await actions.get_run(await context.github(repository), run_id)
    if run is None:
        raise BadInput(f"{repository} has no run {run_id}.")
    build = await adopt(context, repository, run)
    if build is None:
        raise Refused(
            f"No channel dispatched run {run_id}, or observes {run.event} runs of {run.file}."
        )
    terms = await policies.frozen_terms(context.db, build)
    if reason := never_promoted(build, run, terms):
        raise Refused(reason)
    verdict = judge(terms, await read_facts(context, repository, run))
    build = build.replace(run=run, verdict=verdict)
    promotions = []
    for new in promotions_of(context, build, terms):
        known = await context.db.promotions.first(id=new.id)
        promotion = _approved(known or new, decision)
        if dry_run and promotion.state != "released":
            stop = await attempt(context, build, promotion, dry_run=True)
            assert isinstance(stop, Stop)
            promotion = promotion.replace(state=stop.state, details=stop.details)
        elif not dry_run:
            await context.db.promotions.add(promotion)
            promotion = await context.db.promotions.change(new.id, lambda p: _approved(p, decision))
            await context.wake(Wake(keys.release(promotion.store)))
        promotions.append(promotion)
    await context.wake(Wake(keys.run(repository, run_id), keys.READ))
    return Asked(verdict, promotions)


def _approved(promotion: Promotion, decision: Decision) -> Promotion:
    if promotion.state == "released":
        return promotion
    return promotion.replace(state="queued", details=(), approval=decision)


async def released(context: Context, repository: str, name: str) -> Promotion:
    """A released promotion, by its receipt's id or by a run that has only one."""
    find = partial(context.db.promotions.find, repository=repository, state="released")
    found = await find(id=name)
    if not found and name.isascii() and name.isdigit() and len(name) < 19:
        build = await context.db.builds.first(repository=repository, run_id=int(name))
        found = await find(build_id=build.id) if build else []
    if not found:
        raise BadInput(
            f"{repository} has no receipt {name[:60]!r}. `wheelgate why WHEEL` names one."
        )
    if len(found) > 1:
        raise BadInput(f"Run {name} has several receipts: {', '.join(each.id for each in found)}.")
    return found[0]


async def set_yanked(
    context: Context, promotion: Promotion, decision: Decision, *, yanked: bool
) -> Promotion:
    """A yank holds the channel first, so that nothing ships over it. An unyank leaves the hold."""
    repository = promotion.repository
    if context.in_shadow(repository):
        raise Refused(f"{repository} is in shadow mode, so nothing is written to its stores.")
    if not context.config.repositories[repository].allows(promotion.store):
        raise Refused(f"{promotion.store} is no longer among the server config's `stores`.")
    build = await context.db.builds.get(promotion.build_id)
    assert promotion.receipt
    policy = await policies.stored(context.db, promotion.receipt.current_policy_sha256)
    if yanked:
        why = decision.replace(reason=f"Yanked {promotion.id}: {decision.reason}")
        await holds.hold(context.db, repository, promotion.channel, why)
    await context.blocking(
        records.set_yanked,
        policy.channels[promotion.channel].destination,
        promotion.id,
        yanked,
        actor=decision.actor,
        reason=decision.reason,
        at=decision.at,
    )
    promotion = await context.db.promotions.set(promotion.id, yanked=decision if yanked else None)
    await context.wake(*announcements(build))
    return promotion
