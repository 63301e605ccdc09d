"""The one clearance: a run or a receipt, judged under its frozen policy and under today's.

It does no I/O. `sources.py` reads what it needs for the server, and `wheelgate gate` for itself.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bot.builds.model import Build
from bot.builds.verdicts import grouped_reasons
from bot.gate.facts import RunFacts
from bot.gate.judge import judge
from bot.gate.known_failures import TargetEntries, names_in
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.policy.cell import Cell
from bot.releases.caveats import caveats
from bot.releases.model import Decision, PromotionState
from bot.releases.onward.judge import judge_receipt
from bot.releases.onward.rules import own_families
from bot.releases.trust import stopped_by_a_person
from bot.releases.whole_version import split_version
from bot.wheels.receipt import CellRecord, Receipt

if TYPE_CHECKING:
    from bot.index.needs import Awaited


@dataclass(frozen=True)
class Stop:
    """Why a promotion does not go on, and the state that it takes."""

    state: PromotionState
    details: tuple[str, ...]
    undecided: bool = False
    """The run does not pass now, but has not failed either."""
    yank: Decision | None = None
    discard: Decision | None = None
    start: Build | None = None
    """The run that it waits for, if that is yet to be queued."""
    awaited: "Awaited | None" = field(default=None, compare=False)
    """The dependencies that it waits for."""
    again_in: float | None = field(default=None, compare=False)
    """The seconds after which to look again, if that is sooner than usual."""


def refused(*details: str) -> Stop:
    return Stop("refused", details)


@dataclass(frozen=True)
class Cleared:
    """Cells that pass both policies. Their manifests name the only files that may move."""

    cells: tuple[CellVerdict, ...]
    warnings: tuple[str, ...] = ()
    doubt: str | None = None
    """Why they ship only on a maintainer's word."""


@dataclass(frozen=True)
class Clearance:
    source: RunFacts | Receipt
    frozen: Terms
    today: Terms
    draft: Receipt | None = None
    """Of an onward promotion that has begun, which keeps its families."""

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict under the frozen policy."""
        return _judge(self.frozen, self.source)

    @cached_property
    def verdict_today(self) -> Verdict:
        return self.verdict if self.today is self.frozen else _judge(self.today, self.source)

    @property
    def doubt(self) -> str | None:
        """Why no part of the source goes anywhere without a maintainer."""
        return None if isinstance(self.source, Receipt) else stopped_by_a_person(self.source)

    def clear(self, wanted: Collection[Cell] | None = None) -> Cleared | Stop:
        """Clear some cells together, or by default all that the frozen policy lets ship."""
        source, today = self.source, self.today
        if isinstance(source, Receipt):
            if reasons := why_not(self.verdict_today) or why_not(self.verdict):
                return refused(f"Receipt {source.id} does not pass.", *reasons)
            own = own_families(source, today, self.draft)
            records = [record for cell in own.cells for record in records_behind(own, cell)]
            if reasons := unexcused(records, today) or unexcused(records, self.frozen):
                return refused(f"Receipt {source.id} does not pass.", *reasons)
            return Cleared(_judge(today, own).cells)
        passed = [cell for shipment in self.verdict.shipments for cell in shipment]
        shipping = [each for each in passed if wanted is None or each.cell in wanted]
        if not shipping or len(shipping) < len(wanted or ()):
            return self.withdrawn(wanted or ())
        if not (cells := tuple(each for each in shipping if not today.excludes(each.cell))):
            return refused("Today's policy excludes it.")
        if not {each.cell for each in cells} <= set(self.verdict_today.shipping):
            return refused("The run does not pass today's policy.", *why_not(self.verdict_today))
        warnings = caveats(self.verdict_today, cells, today.workflow)
        return Cleared(cells, tuple(warnings), self.doubt or split_version(cells, today))

    def withdrawn(self, cells: Collection[Cell]) -> Stop:
        """The stop for cells that do not pass with the files that were to ship."""
        verdict = self.verdict
        own = {each.state for each in verdict.cells if each.cell in cells}
        states = own if verdict.scope == "cell" and cells else {verdict.state}
        message = "The run no longer passes with these files."
        return Stop("withdrawn", (message,), undecided=states == {"pending"})


def _judge(terms: Terms, source: RunFacts | Receipt) -> Verdict:
    if isinstance(source, Receipt):
        return judge_receipt(terms, source, terms.origin.destination)
    return judge(terms, source)


def records_behind(receipt: Receipt, record: CellRecord) -> Iterator[CellRecord]:
    """List the test results that a released cell rests on: its own, and those of each suite since.

    A suite that did not test the cell stood for it with the ref's cells that it did test.
    """
    cell, families = Cell.of(record), {target.family for target in record.targets}
    yield record
    for suite in filter(None, (*(origin.suite for origin in receipt.origins), receipt.suite)):
        if own := next((tested for tested in suite.cells if Cell.of(tested) == cell), None):
            yield own.replace(targets=tuple(t for t in own.targets if t.family in families))
        else:
            yield from (tested for tested in suite.cells if tested.ref == cell.ref)


def unexcused(records: Iterable[CellRecord], terms: Terms) -> list[str]:
    """Name the first known failures of these records that the terms do not list on their day."""
    found: list[str] = []
    for record in records:
        for target in (target for target in record.targets if target.known_failures):
            entries = TargetEntries(terms, Cell.of(record), target.family)
            found += entries.objections(names_in(target.known_failures))
    return list(dict.fromkeys(found))[:10]


def why_not(verdict: Verdict) -> list[str]:
    """The first reasons against a verdict, the blocking ones first."""
    return [*grouped_reasons(verdict, blocks=True), *grouped_reasons(verdict, blocks=False)][:10]
