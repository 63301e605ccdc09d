"""The last check before an onward promotion: the source's receipt, and the suite's run afresh."""

from collections.abc import Sequence

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.builds.reading import read_facts
from bot.errors import BadInput, Refused
from bot.gate.judge import judge
from bot.gate.terms import Terms
from bot.github import actions
from bot.index.ledger import read_yanks
from bot.index.records import publication_of
from bot.releases.clearance import Cleared, Stop, why_not
from bot.releases.explain import removal_notes
from bot.releases.model import OWN_ACTOR, Decision, Promotion
from bot.releases.onward import rules
from bot.releases.onward.judge import judge_receipt
from bot.releases.onward.suite import plan_suite
from bot.releases.stops import stopped, yanked_upstream
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.manifest import Manifest
from bot.wheels.receipt import Receipt, SuiteRecord
from bot.wheels.yanks import placed_files
from bot.words import moment
from bot.work.context import Context


async def clear_onward(
    context: Context, carrier: Build, promotion: Promotion, draft: Receipt | None = None
) -> Cleared | Stop:
    """As `clear`, for a release of another channel. It needs neither staging nor that one's run."""
    current = await policies.required(context, carrier.repository, afresh=False)
    if not draft and (stop := await _suite_under_way(context, promotion)):
        return await stopped(context, current, promotion) or stop
    current = await policies.required(context, carrier.repository)
    if current.info.policy_error and not draft:
        message = f"The policy on the default branch does not load. {current.info.policy_error}"
        return Stop("paused", (message,))
    frozen, today = await policies.frozen_terms(context.db, carrier), carrier.terms(current.policy)
    if today is None or today.channel.release != promotion.store:
        return Stop("refused", ("Today's policy no longer sends this release to that store.",))
    allows = context.config.repositories[carrier.repository].allows
    if not all(allows(each.release or "") for each in (today.channel, today.origin)):
        return Stop("refused", ("A store is no longer among the server config's `stores`.",))
    # Only a yank stops a promotion that has begun.
    if stop := await (yanked_upstream if draft else stopped)(context, current, promotion):
        return stop
    if isinstance(source := await _source(context, today, promotion), Stop):
        return source
    origin = today.origin.destination
    earlier, whole = (judge_receipt(each, source, origin) for each in (frozen, today))
    if reasons := why_not(whole) or why_not(earlier):
        return Stop("refused", (f"Receipt {source.id} does not pass.", *reasons))
    source = rules.own_families(source, today)
    if stop := await context.blocking(_yanked_with_another, source, origin):
        return stop
    verdict = judge_receipt(today, source, origin)
    if isinstance(decision := _decision(context, today, promotion, source, draft), Stop):
        return decision
    released = [manifest for cell in verdict.cells for manifest in cell.manifests]
    suite = await _suite(context, current, promotion, source, released, draft)
    if isinstance(suite, Stop):
        return suite
    receipt = rules.onward_receipt(source, carrier, promotion, decision, current.sha256, suite)
    return Cleared(verdict.cells, frozen, today, receipt)


async def _source(context: Context, today: Terms, promotion: Promotion) -> Receipt | Stop:
    assert promotion.source_id
    try:
        found = await context.blocking(
            publication_of, today.origin.destination, promotion.source_id
        )
    except Refused as error:
        return Stop("refused", (str(error),))
    if found and found.receipt.removal:
        return Stop("refused", tuple(removal_notes(found.receipt)))
    if not (found and found.finished and found.receipt.channel == today.channel.takes_from):
        message = f"Channel {today.channel.takes_from} has no release {promotion.source_id}."
        return Stop("refused", (message,))
    known = await context.db.promotions.first(id=promotion.source_id)
    if known and known.receipt and not rules.is_same_release(known.receipt, found.receipt):
        message = f"Receipt {known.id} has changed in the store since its release. Restore it."
        return Stop("refused", (message,))
    return found.receipt


def _yanked_with_another(source: Receipt, origin: Destination) -> Stop | None:
    """A file stays yanked when a later release brings it again, and a copy would lose the mark."""
    marks = read_yanks(open_store(origin.home)).marks()
    for key, (_, file) in placed_files(source, origin).items():
        if (reason := marks.get(key)) is not None:
            fault = f"{file.name} was yanked with another release: {reason}"
            return Stop(
                "refused", (fault, f"If it is sound, unyank {source.id} and promote again.")
            )
    return None


def _decision(
    context: Context, today: Terms, promotion: Promotion, source: Receipt, draft: Receipt | None
) -> Decision | Stop:
    now = context.now()
    if draft:
        return Decision(actor=draft.actor, reason=draft.reason, at=now)
    if promotion.approval:
        return promotion.approval.replace(at=now)
    if (due := rules.soaked_at(today.channel, source.promoted_at)) is None:
        command = f"promote {source.id} --to {promotion.channel}"
        return Stop("unapproved", (f"The channel has no soak_hours. A maintainer can {command}.",))
    if now < due:
        return Stop("waiting", (f"It soaks in channel {source.channel} until {moment(due)}.",))
    reason = f"It soaked for {today.channel.soak_hours} h in channel {source.channel}."
    return Decision(actor=OWN_ACTOR, reason=reason, at=now)


async def _suite_under_way(context: Context, promotion: Promotion) -> Stop | None:
    """What the database knows against a suite. It spares a promotion that waits any call."""
    suite = await context.db.builds.first(id=promotion.suite_id)
    if suite is None:
        return None
    if suite.error:
        return Stop("refused", (f"Its tests have no run. {suite.error}",))
    run = f"run {suite.run_id}" if suite.run_id else "a run that is yet to start"
    if suite.verdict and suite.verdict.state == "blocked":
        return Stop("testing", (f"Its tests are blocked in {run}.", *why_not(suite.verdict)))
    if suite.state != "finished" or not suite.verdict or suite.verdict.state != "passed":
        return Stop("testing", (f"Its tests are in {run}.",))
    return None


async def _suite(
    context: Context,
    current: InForce,
    promotion: Promotion,
    source: Receipt,
    released: Sequence[Manifest],
    draft: Receipt | None,
) -> SuiteRecord | Stop | None:
    """The record of a suite that passes its frozen policy and today's. None if none is needed."""
    suite = await context.db.builds.first(id=promotion.suite_id)
    needed = bool(current.policy.channels[promotion.channel].workflows)
    if draft and not (suite and suite.run_id):
        return draft.suite
    if suite is None and not needed:
        return None
    if suite is None:
        try:
            new = await plan_suite(context, current, promotion, source, released)
        except BadInput as error:
            return Stop("refused", (str(error),))
        return Stop("testing", ("Its tests are in a run that is yet to start.",), start=new)
    assert suite.run_id
    run = await actions.get_run(await context.github(current.repository), suite.run_id)
    if run is None:
        return Stop("refused", (f"Run {suite.run_id} was deleted, so it proves nothing.",))
    facts = await read_facts(context, current.repository, run)
    frozen = await policies.frozen_terms(context.db, suite)
    verdict = judge(frozen, facts)
    if verdict.state != "passed" or not run.finished:
        undecided = verdict.state != "blocked"
        return Stop("testing", (f"Run {run.id} no longer passes.",), undecided=undecided)
    if needed and not ((today := suite.terms(current.policy)) and judge(today, facts).shipments):
        message = f"Run {run.id} does not pass today's policy. Promote again, for a new run."
        return Stop("refused", (message,))
    return rules.suite_record(suite.replace(run=run), verdict.cells, frozen)
