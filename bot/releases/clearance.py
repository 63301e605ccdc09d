"""Deciding if a run or receipt may ship: it must pass both its frozen policy and today's.

This module does no I/O. The server reads the inputs in `sources.py`, and `wheelgate gate` reads its
own.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bot.builds.model import Build
from bot.builds.verdicts import grouped_reasons
from bot.gate.facts import RunFacts
from bot.gate.judge import judge
from bot.gate.known_failures import records_behind, unexcused
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.policy.cell import Cell
from bot.releases.caveats import caveats
from bot.releases.model import Decision, PromotionState
from bot.releases.onward.judge import judge_receipt
from bot.releases.onward.rules import own_families
from bot.releases.trust import split_version, stopped_by_a_person
from bot.wheels.receipt import Receipt

if TYPE_CHECKING:
    from bot.index.needs import UnmetNeeds


@dataclass(frozen=True)
class Stop:
    """Why a promotion cannot proceed, and the state that it should move to."""

    state: PromotionState
    details: tuple[str, ...]
    undecided: bool = False
    """True if the promotion may still go ahead, as when its run is being re-run."""
    yank: Decision | None = None
    discard: Decision | None = None
    start: Build | None = None
    """A test run that the promotion waits for, and that the caller must queue."""
    awaited: "UnmetNeeds | None" = field(default=None, compare=False)
    """The unpublished dependencies that the promotion waits for."""
    again_in: float | None = field(default=None, compare=False)
    """The seconds until the promotion is tried again, if that is sooner than usual."""


def refused(*details: str) -> Stop:
    return Stop("refused", details)


@dataclass(frozen=True)
class Cleared:
    """The cells that pass both the frozen policy and today's. Only their files may be released."""

    cells: tuple[CellVerdict, ...]
    warnings: tuple[str, ...] = ()
    doubt: str | None = None
    """Why these cells need a maintainer's approval, or None if they do not."""


@dataclass(frozen=True)
class Clearance:
    """A run or an upstream receipt, judged under both its frozen policy and today's."""

    source: RunFacts | Receipt
    frozen: Terms
    today: Terms
    draft: Receipt | None = None
    """An onward promotion's draft receipt, if it has begun. The families in it always ship."""

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict under the frozen policy."""
        return _judge(self.frozen, self.source)

    @cached_property
    def verdict_today(self) -> Verdict:
        return self.verdict if self.today is self.frozen else _judge(self.today, self.source)

    @property
    def doubt(self) -> str | None:
        """Why the whole run needs a maintainer's approval (a person cancelled it), or None."""
        return None if isinstance(self.source, Receipt) else stopped_by_a_person(self.source)

    def clear(self, wanted: Collection[Cell] | None = None) -> Cleared | Stop:
        """Check that the `wanted` cells may ship together under the frozen policy and today's.

        By default, these are all the cells that the frozen policy lets ship.
        """
        source, today = self.source, self.today
        if isinstance(source, Receipt):
            if reasons := why_not(self.verdict_today) or why_not(self.verdict):
                return refused(f"Receipt {source.id} does not pass.", *reasons)
            own = own_families(source, today, self.draft)
            records = [record for cell in own.cells for record in records_behind(own, cell)]
            for terms in (today, self.frozen):
                if reasons := unexcused(records, terms.policy, terms.day):
                    return refused(f"Receipt {source.id} does not pass.", *reasons)
            return Cleared(_judge(today, own).cells)
        passed = [cell for shipment in self.verdict.shipments for cell in shipment]
        shipping = [cell for cell in passed if wanted is None or cell.cell in wanted]
        if not shipping or len(shipping) < len(wanted or ()):
            return self.withdrawn(wanted or ())
        if not (cells := tuple(cell for cell in shipping if not today.excludes(cell.cell))):
            return refused("Today's policy excludes it.")
        if not {cell.cell for cell in cells} <= set(self.verdict_today.shipping):
            return refused("The run does not pass today's policy.", *why_not(self.verdict_today))
        warnings = caveats(self.verdict_today, cells, today.workflow)
        return Cleared(cells, tuple(warnings), self.doubt or split_version(cells, today))

    def withdrawn(self, cells: Collection[Cell]) -> Stop:
        """Return the Stop that withdraws a promotion whose cells no longer pass with its files."""
        verdict = self.verdict
        own = {cell.state for cell in verdict.cells if cell.cell in cells}
        states = own if verdict.scope == "cell" and cells else {verdict.state}
        message = "The run no longer passes with these files."
        return Stop("withdrawn", (message,), undecided=states == {"pending"})


def _judge(terms: Terms, source: RunFacts | Receipt) -> Verdict:
    if isinstance(source, Receipt):
        return judge_receipt(terms, source, terms.origin.destination)
    return judge(terms, source)


def why_not(verdict: Verdict) -> list[str]:
    """Return up to ten messages that say why a verdict has not passed, blockers first."""
    return [*grouped_reasons(verdict, blocks=True), *grouped_reasons(verdict, blocks=False)][:10]
