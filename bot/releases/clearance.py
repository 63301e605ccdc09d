"""The last check before a promotion: a fresh reading, judged under two policies."""

from dataclasses import dataclass

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.reading import read_facts
from bot.builds.verdicts import grouped_reasons
from bot.gate.facts import Run
from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.github import actions, git
from bot.releases import trust
from bot.releases.caveats import caveats
from bot.releases.latest import last_releases
from bot.releases.model import Decision, Promotion, PromotionState
from bot.releases.receipts import draft_receipt, promotion_id
from bot.wheels.contents import Contents
from bot.wheels.receipt import Receipt
from bot.work.context import Context


@dataclass(frozen=True)
class Stop:
    state: PromotionState
    details: tuple[str, ...]


@dataclass(frozen=True)
class Cleared:
    cells: tuple[CellVerdict, ...]
    frozen: Terms
    today: Terms
    receipt: Receipt


async def clear(context: Context, build: Build, promotion: Promotion) -> Cleared | Stop:
    """Judge a promotion's run afresh, under both policies. Publishing needs its Cleared."""
    repository = build.repository
    github = await context.github(repository)
    run = await actions.get_run(github, promotion.run_id)
    if run is None:
        return Stop("refused", (f"Run {promotion.run_id} was deleted, so it proves nothing.",))
    facts = await read_facts(context, repository, run)
    frozen = await policies.frozen_terms(context.db, build)
    verdict = judge(frozen, facts)
    if (cells := _shipment(verdict, promotion)) is None:
        return Stop("withdrawn", ("The run no longer passes with these files.",))

    current = await policies.required(context, repository)
    today = build.terms(current.policy)
    if today is None or today.channel.release != promotion.store:
        return Stop("refused", ("Today's policy no longer sends this workflow to that store.",))
    if fault := _why_forbidden(context, build, run, frozen):
        return Stop("refused", (fault,))
    verdict = judge(today, facts)
    if not {each.cell for each in cells} <= set(verdict.shipping):
        return Stop("refused", ("The run does not pass today's policy.", *_why_not(verdict)))

    decision = promotion.approval
    if decision is None:
        branch = current.info.default_branch
        on_default = run.head_branch == branch and (
            run.event == "schedule" or await git.is_on_branch(github, run.head_sha, branch)
        )
        refs = [cell.ref for cell in cells]
        for terms in (frozen, today):
            if why := trust.needs_approval(build, run, terms, refs, on_default_branch=on_default):
                return Stop("unapproved", (f"{why} A maintainer can promote run {run.id}.",))
        decision = _automatic_decision(context, build, run)
    receipt = draft_receipt(build, run, cells, decision.replace(at=context.now()), current.sha256)
    releases = await last_releases(context.db, build, [each.cell for each in cells])
    warnings = caveats(verdict, cells, today.workflow, releases)
    return Cleared(cells, frozen, today, receipt.replace(warnings=tuple(warnings)))


def _shipment(verdict: Verdict, promotion: Promotion) -> tuple[CellVerdict, ...] | None:
    same = (c for c in verdict.shipments if promotion_id(promotion.run_id, c) == promotion.id)
    return next(same, None)


def _why_forbidden(context: Context, build: Build, run: Run, terms: Terms) -> str | None:
    allows = context.config.repositories[build.repository].allows
    for store in (terms.channel.staging, terms.channel.release):
        if store and not allows(store):
            return f"{store} is no longer under this repository's `stores` in the server config."
    return trust.never_promoted(build, run, terms)


def _why_not(verdict: Verdict) -> list[str]:
    return [*grouped_reasons(verdict, blocks=True), *grouped_reasons(verdict, blocks=False)][:10]


def _automatic_decision(context: Context, build: Build, run: Run) -> Decision:
    if build.observed:
        origin = f"a {run.event} run by {run.actor}"
    elif build.request.actor:
        origin = f"a run that {build.request.actor} asked for"
    else:
        origin = f"a {build.request.trigger} build"
    return Decision(actor="wheelgate", reason=f"The gate passed {origin}.", at=context.now())


def contents(terms: Terms) -> Contents:
    workflow = terms.workflow
    return Contents(
        packages=workflow.packages,
        owns=workflow.owns,
        device_extra=workflow.device_extra,
        devices={name: family.devices for name, family in terms.policy.families.items()},
        keep_released=workflow.keep_released,
        external=workflow.external,
    )
