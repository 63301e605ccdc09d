"""The last check before a promotion: a fresh reading, judged under two policies."""

from dataclasses import dataclass, field, replace

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.reading import read_facts
from bot.builds.verdicts import grouped_reasons
from bot.gate.facts import Run
from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.github import actions
from bot.index.needs import Awaited
from bot.index.pins import contents_of
from bot.releases import latest, trust
from bot.releases.caveats import caveats
from bot.releases.model import OWN_ACTOR, Decision, Promotion, PromotionState
from bot.releases.origin import Origin
from bot.releases.receipts import draft_receipt, has_files, promotion_id
from bot.releases.repeats import repeats_a_release, repeats_a_yank
from bot.releases.whole_version import split_version
from bot.wheels.contents import Contents
from bot.wheels.receipt import Receipt
from bot.work.context import Context


@dataclass(frozen=True)
class Stop:
    state: PromotionState
    details: tuple[str, ...]
    undecided: bool = False
    """The run does not pass now, but has not failed either."""
    yank: Decision | None = None
    discard: Decision | None = None
    start: Build | None = None
    """The run that it waits for, if that is yet to be queued."""
    awaited: Awaited | None = field(default=None, compare=False)
    """The dependencies that it waits for."""
    again_in: float | None = field(default=None, compare=False)
    """The seconds after which to look again, if that is sooner than usual."""


@dataclass(frozen=True)
class Cleared:
    cells: tuple[CellVerdict, ...]
    frozen: Terms
    today: Terms
    receipt: Receipt


async def clear(
    context: Context, build: Build, promotion: Promotion, draft: Receipt | None = None
) -> Cleared | Stop:
    """Judge a promotion's run afresh, under both policies. Publishing needs its Cleared.

    The `draft` of a promotion that has begun stands for its approval.
    """
    repository = build.repository
    run = await actions.get_run(await context.github(repository), promotion.run_id)
    if run is None:
        return Stop("refused", (f"Run {promotion.run_id} was deleted, so it proves nothing.",))
    facts = await read_facts(context, repository, run)
    frozen = await policies.frozen_terms(context.db, build)
    verdict = judge(frozen, facts)
    if (cells := _shipment(verdict, promotion, draft)) is None:
        ours = (each for each in verdict.cells if each.cell in promotion.cells)
        states = {verdict.state} if verdict.scope == "run" else {each.state for each in ours}
        message = "The run no longer passes with these files."
        return Stop("withdrawn", (message,), undecided=states == {"pending"})

    if not draft and await repeats_a_release(context, build, cells):
        return Stop("withdrawn", ("Another promotion of this run has released these files.",))

    current = await policies.required(context, repository)
    if current.info.policy_error and not draft:
        message = f"The policy on the default branch does not load. {current.info.policy_error}"
        return Stop("paused", (message,))
    today = build.terms(current.policy)
    if today is None or today.channel.release != promotion.store:
        return Stop("refused", ("Today's policy no longer sends this workflow to that store.",))
    # A bypass that has ended since stops what waits, but not what has begun.
    today = replace(today, day=(draft.promoted_at if draft else context.now()).date())
    if fault := why_forbidden(context, build, run, frozen) or trust.never_promoted(
        build, run, today
    ):
        return Stop("refused", (fault,))
    if not (cells := tuple(each for each in cells if not today.excludes(each.cell))):
        return Stop("refused", ("Today's policy excludes it.",))
    verdict = judge(today, facts)
    if not {each.cell for each in cells} <= set(verdict.shipping):
        return Stop("refused", ("The run does not pass today's policy.", *why_not(verdict)))

    decision = promotion.approval
    if draft:
        decision = Decision(actor=draft.actor, reason=draft.reason, at=draft.promoted_at)
    elif decision is None:
        why = await Origin(context, build, run, current).why_untrusted(cells, (frozen, today))
        why = why or trust.stopped_by_a_person(facts) or split_version(cells, today)
        why = why or await repeats_a_yank(context, build, cells, today.channel.destination)
        why = why or await latest.lost_tests(context.db, build, cells)
        if why := why or await latest.strands_users(context.db, build, cells, today):
            return Stop("unapproved", (f"{why} A maintainer can promote run {run.id}.",))
        decision = _automatic_decision(context, build, run)
    decision = decision.replace(at=context.now())
    receipt = draft_receipt(promotion.id, build, run, cells, decision, current.sha256, today)
    warnings = caveats(verdict, cells, today.workflow)
    return Cleared(cells, frozen, today, receipt.replace(warnings=tuple(warnings)))


def _shipment(
    verdict: Verdict, promotion: Promotion, draft: Receipt | None
) -> tuple[CellVerdict, ...] | None:
    """A promotion's cells, if they still pass with its files."""
    same = (c for c in verdict.shipments if promotion_id(promotion.run_id, c) == promotion.id)
    if (found := next(same, None)) or draft is None:
        return found
    # With a new database the run is judged by a later policy, which may group its cells anew.
    cells = tuple(c for shipment in verdict.shipments for c in shipment if has_files(draft, c))
    return cells if len(cells) == len(draft.cells) else None


def why_forbidden(context: Context, build: Build, run: Run, terms: Terms) -> str | None:
    allows = context.config.repositories[build.repository].allows
    for store in (terms.channel.staging, terms.channel.release):
        if store and not allows(store):
            return f"{store} is no longer under this repository's `stores` in the server config."
    return trust.never_promoted(build, run, terms)


def why_not(verdict: Verdict) -> list[str]:
    return [*grouped_reasons(verdict, blocks=True), *grouped_reasons(verdict, blocks=False)][:10]


def _automatic_decision(context: Context, build: Build, run: Run) -> Decision:
    if build.observed:
        origin = f"a {run.event} run by {run.actor}"
    elif build.request.actor:
        origin = f"a run that {build.request.actor} asked for"
    else:
        origin = f"a {build.request.trigger} build"
    return Decision(actor=OWN_ACTOR, reason=f"The gate passed {origin}.", at=context.now())


def contents(terms: Terms) -> Contents:
    """An onward channel takes the same bytes, so it keeps no others."""
    found = contents_of(terms.policy, terms.workflow)
    return replace(found, keep_released=()) if terms.channel.takes_from else found
