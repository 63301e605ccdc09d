"""The gate of an onward channel: the upstream receipt must show that each target passed."""

from collections.abc import Iterator

from bot.gate.reasons import Code, Reason
from bot.gate.terms import Terms
from bot.gate.verdict import BuildResult, CellVerdict, Target, Verdict
from bot.policy.cell import Cell
from bot.policy.refs import channel_has
from bot.releases.onward.candidates import in_suite
from bot.wheels.layout import Destination
from bot.wheels.receipt import CellRecord, Receipt
from bot.wheels.released import manifests_of

_MISPLACED = Reason(
    code=Code.MANIFEST_FOREIGN, message="Its files are not where the channel before now keeps them."
)


def judge_receipt(terms: Terms, receipt: Receipt, origin: Destination) -> Verdict:
    """Judge an upstream receipt for an onward channel. All its cells ship, or none does.

    The verdict's manifests point at the files in `origin`, the upstream release store.
    """
    cells = []
    for record in receipt.cells:
        manifests = manifests_of(receipt, record, origin)
        cells.append(
            CellVerdict(
                **Cell.of(record).fields,
                builds=tuple(BuildResult(outcome="passed", manifest=m) for m in manifests),
                targets=tuple(Target(family=t.family, outcome=t.outcome) for t in record.targets),
                reasons=(*_reasons(terms, record), *(() if manifests else [_MISPLACED])),
            )
        )
    empty = Reason(code=Code.NO_CELLS, message="The receipt holds no cell.")
    return Verdict(scope="run", cells=tuple(cells), reasons=() if cells else (empty,))


def _reasons(terms: Terms, record: CellRecord) -> Iterator[Reason]:
    cell, channel = Cell.of(record), terms.channel
    expected = terms.expect(cell).families
    listed = all(value in terms.axes.get(axis, ()) for axis, value in cell.axes)
    listed = listed and cell.python in channel.python
    if not (expected and listed and channel_has(terms.policy, channel, cell.ref)):
        yield Reason(code=Code.NO_CELLS, message=f"The channel has no cell {cell.label}.")
        return
    outcomes = {target.family: target.outcome for target in record.targets}
    for family in expected:
        if family not in outcomes:
            message = f"The release does not hold {family}, which is a target of the channel."
            yield Reason(code=Code.FAMILY_NOT_BUILT, message=message, family=family)
        elif outcomes[family] != "passed" and in_suite(terms.policy, channel, cell):
            message = (
                f"{family} was released untested, and no bypass counts here. "
                "The channel's `families` names those that must have passed."
            )
            yield Reason(code=Code.UNTESTED, message=message, family=family)
