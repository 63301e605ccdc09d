"""Re-reading and re-judging a promotion's source before it ships: a run or an upstream receipt."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.builds.reading import read_facts
from bot.errors import BadInput, Refused
from bot.gate.facts import Run
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.github import actions
from bot.index.records import publication_of
from bot.policy.cell import Cell
from bot.releases import latest, trust
from bot.releases.clearance import Clearance, Stop, refused, why_not
from bot.releases.explain import removal_notes
from bot.releases.model import OWN_ACTOR, Decision, Promotion, channels_of
from bot.releases.onward import rules
from bot.releases.onward.candidates import in_suite
from bot.releases.onward.earlier_tests import (
    awaited_candidate,
    suite_of_candidate,
    with_originals,
    yanked_with_another,
)
from bot.releases.onward.suite import plan_suite
from bot.releases.origin import Origin
from bot.releases.receipts import draft_receipt, has_files, promotion_id
from bot.releases.repeats import id_before_rename, repeats_a_release, repeats_a_yank
from bot.releases.stops import stopped, yanked_here_or_upstream
from bot.wheels.receipt import Receipt, SuiteRecord
from bot.words import moment
from bot.work.context import Context


@dataclass(frozen=True)
class Shipment:
    """The cells that may be published, with their frozen and current terms and draft receipt."""

    cells: tuple[CellVerdict, ...]
    frozen: Terms
    today: Terms
    receipt: Receipt


async def clear(
    context: Context, build: Build, promotion: Promotion, draft: Receipt | None = None
) -> Shipment | Stop:
    """Judge a promotion again under its frozen policy and today's, and return what may ship.

    Pass the `draft` receipt of a promotion that has begun publishing: it needs no new approval.
    """
    if not draft and (stop := await _suite_under_way(context, promotion)):
        current = await policies.required(context, build.repository, afresh=False)
        return await stopped(context, current, promotion) or stop
    current = await policies.required(context, build.repository)
    if current.info.policy_error and not draft:
        message = f"The policy on the default branch does not load. {current.info.policy_error}"
        return Stop("paused", (message,))
    frozen = await policies.frozen_terms(context.db, build)
    build = build.replace(channel=promotion.channel)  # It may have been renamed since.
    # A bypass that has ended since stops what waits, but not what has begun.
    day = draft.promoted_at.date() if draft else context.today()
    today = build.terms(current.policy, day)
    if today is None or today.channel.release != promotion.store:
        return refused("Today's policy no longer sends this workflow to that store.")
    pending = _Clearing(context, build, promotion, draft, current, frozen, today)
    return await (pending.of_receipt() if promotion.source_id else pending.of_run())


class FreshRun:
    """A run freshly read from GitHub, with its verdicts under the frozen policy and today's."""

    def __init__(
        self, context: Context, current: InForce, build: Build, run: Run, clearance: Clearance
    ) -> None:
        self.run, self.clearance, self._context, self._build = run, clearance, context, build
        self._origin = Origin(context, build, run, current)
        self._repeats: dict[tuple[Cell, ...], str | None] = {}

    async def why_needs_approval(self, together: Sequence[CellVerdict]) -> str | None:
        """Return why these cells, shipped together, need a maintainer's approval, or None."""
        context, build, clearance = self._context, self._build, self.clearance
        why = await self._origin.why_untrusted(together, (clearance.frozen, clearance.today))
        if why := why or clearance.doubt:
            return why
        if (key := tuple(cell.cell for cell in together)) not in self._repeats:
            where = clearance.today.channel.destination
            self._repeats[key] = await repeats_a_yank(context, build, together, where)
        return self._repeats[key]


async def read_run(
    context: Context, current: InForce, build: Build, run_id: int, frozen: Terms, today: Terms
) -> FreshRun | Stop:
    run = await actions.get_run(await context.github(build.repository), run_id)
    if run is None:
        return refused(f"Run {run_id} was deleted, so it proves nothing.")
    clearance = Clearance(await read_facts(context, build.repository, run), frozen, today)
    return FreshRun(context, current, build, run, clearance)


def why_forbidden(context: Context, build: Build, run: Run | None, *both: Terms) -> str | None:
    """Return why the server's config or a policy forbids releasing this build, even if approved."""
    allows = context.config.repositories[build.repository].allows
    for terms in both:
        source = terms.origin.release if terms.channel.takes_from else terms.channel.staging
        for store in (source, terms.channel.release):
            if store and not allows(store):
                return (
                    f"{store} is no longer under this repository's `stores` in the server config."
                )
        if fault := run and trust.never_promoted(build, run, terms):
            return fault
    return None


@dataclass(frozen=True)
class _Clearing:
    context: Context
    build: Build
    promotion: Promotion
    draft: Receipt | None
    current: InForce
    frozen: Terms
    today: Terms

    async def of_run(self) -> Shipment | Stop:
        context, build, promotion = self.context, self.build, self.promotion
        both = self.frozen, self.today
        found = await read_run(context, self.current, build, promotion.run_id, *both)
        if isinstance(found, Stop):
            return found
        run, clearance = found.run, found.clearance
        if not (cells := _same_files(clearance.verdict, promotion, self.draft)):
            return clearance.withdrawn(promotion.cells)
        if not self.draft and await repeats_a_release(context, build, cells):
            return Stop("withdrawn", ("Another promotion of this run has released these files.",))
        if fault := why_forbidden(context, build, run, *both):
            return refused(fault)
        if isinstance(cleared := clearance.clear([cell.cell for cell in cells]), Stop):
            return cleared
        cells = cleared.cells
        if not (decision := self._approval()):
            why = await found.why_needs_approval(cells) or cleared.doubt
            # One approval covers them all, so the maintainer must see them all.
            surprising = await latest.why_surprising(context.db, build, cells, self.today)
            if whys := [*filter(None, [why]), *surprising]:
                whys[-1] += f" A maintainer can promote run {run.id}."
                return Stop("unapproved", tuple(whys))
            decision = self._own_decision(f"The gate passed {_occasion(build, run)}.")
        sha256 = self.current.sha256
        receipt = draft_receipt(promotion.id, build, run, cells, decision, sha256, self.today)
        if self.draft:  # It has begun, and a yank of its own stops it.
            traced_cells = {
                Cell.of(cell): {"rewritten_from": cell.rewritten_from, "targets": cell.targets}
                for cell in self.draft.cells
                if cell.rewritten_from  # Its targets have the original's known failures too.
            }
            named = (cell.replace(**traced_cells.get(Cell.of(cell), {})) for cell in receipt.cells)
            receipt = receipt.replace(cells=tuple(named))
        elif name := self.today.channel.rewrites:
            traced = await with_originals(context, self.current, name, cells, receipt)
            if isinstance(traced, Stop):
                return traced
            receipt = traced
        return Shipment(cells, *both, receipt.replace(warnings=cleared.warnings))

    async def of_receipt(self) -> Shipment | Stop:
        """Check an onward promotion against its upstream receipt. The build's run is not read."""
        context, promotion, today = self.context, self.promotion, self.today
        if fault := why_forbidden(context, self.build, None, today):
            return refused(fault)
        if self.draft:  # Only a yank stops a promotion that has begun.
            stop = await context.blocking(yanked_here_or_upstream, today.policy, promotion)
        else:
            stop = await stopped(context, self.current, promotion)
        if stop:
            return stop
        if isinstance(source := await self._source(), Stop):
            return source
        if isinstance(cleared := Clearance(source, self.frozen, today, self.draft).clear(), Stop):
            return cleared
        source = rules.own_families(source, today, self.draft)
        if stop := await context.blocking(yanked_with_another, source, today.origin.destination):
            return stop
        if isinstance(decision := self._approval() or self._soaked(source), Stop):
            return decision
        if not self.draft and (twin := await context.blocking(id_before_rename, promotion, today)):
            return refused(f"The store has it already, as {twin}.")
        if isinstance(suite := await self._suite(source, cleared.cells), Stop):
            return suite
        sha256 = self.current.sha256
        receipt = rules.onward_receipt(source, self.build, promotion, decision, sha256, suite)
        return Shipment(cleared.cells, self.frozen, today, receipt)

    def _approval(self) -> Decision | None:
        given = self.draft or self.promotion.approval
        return given and Decision(actor=given.actor, reason=given.reason, at=self.context.now())

    def _own_decision(self, reason: str) -> Decision:
        return Decision(actor=OWN_ACTOR, reason=reason, at=self.context.now())

    def _soaked(self, source: Receipt) -> Decision | Stop:
        channel = self.today.channel
        if (due := rules.soaked_at(channel, source.promoted_at)) is None:
            advice = f"A maintainer can promote {source.id} --to {self.promotion.channel}."
            return Stop("unapproved", (f"The channel has no soak_hours. {advice}",))
        where = f"in channel {channel.takes_from}"
        if self.context.now() < due:
            return Stop("waiting", (f"It soaks {where} until {moment(due)}.",))
        return self._own_decision(f"It soaked for {channel.soak_hours} h {where}.")

    async def _source(self) -> Receipt | Stop:
        source_id, name = self.promotion.source_id or "", self.today.channel.takes_from
        origin = self.today.origin.destination
        try:
            found = await self.context.blocking(publication_of, origin, source_id)
        except Refused as error:
            return refused(str(error))
        if found and found.receipt.removal:
            return refused(*removal_notes(found.receipt))
        others = set(channels_of(self.today.policy, origin.store)) - {name}
        if not (found and found.finished) or found.receipt.channel in others:
            return refused(f"Channel {name} has no release {source_id}.")
        known = await self.context.db.promotions.first(id=source_id)
        if known and known.receipt and not rules.is_same_release(known.receipt, found.receipt):
            return refused(
                f"Receipt {known.id} has changed in the store since its release. Restore it."
            )
        return found.receipt

    async def _suite(
        self, source: Receipt, cells: Sequence[CellVerdict]
    ) -> SuiteRecord | Stop | None:
        """Check that the onward channel's test run passes both its frozen policy and today's.

        Returns the run's record, a Stop if it has not passed, or None if no test run is needed.
        """
        context, needed = self.context, bool(self.today.channel.workflows)
        suite = await context.db.builds.first(id=self.promotion.suite_id)
        if self.draft and not (suite and suite.run_id):
            return self.draft.suite
        if other := await suite_of_candidate(context, self.current, self.build.channel, source):
            return other
        cells = [c for c in cells if in_suite(self.today.policy, self.today.channel, c.cell)]
        if suite is None and not needed:
            return None
        if suite is None:
            try:
                new = await plan_suite(context, self.current, self.promotion)
            except BadInput as error:
                return refused(str(error))
            return Stop("testing", ("Its tests are in a run that is yet to start.",), start=new)
        if not rules.has_tested(suite, (manifest for cell in cells for manifest in cell.manifests)):
            return refused("Its suite did not test these files. Promote again, for a new run.")
        assert suite.run_id
        frozen = await policies.frozen_terms(context.db, suite)
        assert self.today.day
        present = suite.replace(channel=self.build.channel)
        today = present.terms(self.current.policy, self.today.day) if needed else frozen
        found = await read_run(context, self.current, suite, suite.run_id, frozen, today or frozen)
        if isinstance(found, Stop):
            return found
        run, clearance = found.run, found.clearance
        own = self.promotion.cells
        verdict = rules.part_of(clearance.verdict, own)
        if verdict.state != "passed" or not run.finished:
            message = f"Run {run.id} no longer passes."
            return Stop("testing", (message,), undecided=verdict.state != "blocked")
        if not (today and rules.part_of(clearance.verdict_today, own).shipments):
            return refused(
                f"Run {run.id} does not pass today's policy. Promote again, for a new run."
            )
        tested = [cell for cell in verdict.cells if cell.cell in own]
        return rules.suite_record(suite.replace(run=run), tested, frozen)


def _same_files(
    verdict: Verdict, promotion: Promotion, draft: Receipt | None
) -> tuple[CellVerdict, ...] | None:
    """Return a promotion's cells from a new verdict, if they still pass with the same files."""
    same = (c for c in verdict.shipments if promotion_id(promotion.run_id, c) == promotion.id)
    if (found := next(same, None)) or draft is None:
        return found
    # With a new database the run is judged by a later policy, which may group its cells anew.
    cells = tuple(c for shipment in verdict.shipments for c in shipment if has_files(draft, c))
    return cells if len(cells) == len(draft.cells) else None


def _occasion(build: Build, run: Run) -> str:
    if build.observed:
        return f"a {run.event} run by {run.actor}"
    if build.request.actor:
        return f"a run that {build.request.actor} asked for"
    return f"a {build.request.trigger} build"


async def _suite_under_way(context: Context, promotion: Promotion) -> Stop | None:
    """Return a Stop if a promotion's test suite has not passed yet, without asking GitHub."""
    suite = promotion.suite_id and await context.db.builds.first(id=promotion.suite_id)
    if not suite:
        return await awaited_candidate(context, promotion)
    if suite.error:
        return refused(f"Its tests have no run. {suite.error}")
    run = f"run {suite.run_id}" if suite.run_id else "a run that is yet to start"
    verdict = suite.verdict and rules.part_of(suite.verdict, promotion.cells)
    if verdict and verdict.state == "blocked":
        return Stop("testing", (f"Its tests are blocked in {run}.", *why_not(verdict)))
    if suite.state != "finished" or not verdict or verdict.state != "passed":
        return Stop("testing", (f"Its tests are in {run}.",))
    return None
