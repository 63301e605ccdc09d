"""A suite on one Python that stands for a whole candidate: one commit and version of a ref."""

from collections.abc import Sequence

from packaging.version import Version

from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.policy.plan import plan_cell
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord


def in_suite(policy: Policy, channel: Channel, cell: Cell) -> bool:
    """Whether a cell must pass by itself. With `suite_python`, the others follow one that has."""
    if not channel.suite_python:
        return True
    platforms = {each for name in channel.workflows for each in policy.workflows[name].platforms}
    return cell.python == channel.suite_python and cell.platform in platforms


def unvouched(
    policy: Policy, channel: Channel, cells: Sequence[CellRecord], tested: Sequence[CellRecord]
) -> list[Cell]:
    """The cells outside the suite for which none of the `tested` ones stands."""

    def stands_for(leader: CellRecord, cell: CellRecord) -> bool:
        own = Cell.of(cell.replace(python=leader.python))
        if in_suite(policy, channel, own) and leader.platform != cell.platform:
            return False
        ours, theirs = _versions(cell), _versions(leader)
        passed = {x.family for x in (*leader.targets, *cell.targets) if x.outcome == "passed"}
        return (
            (leader.ref, leader.axes, leader.commit) == (cell.ref, cell.axes, cell.commit)
            and {ours[name] == theirs[name] for name in ours.keys() & theirs.keys()} == {True}
            and passed.issuperset(plan_cell(policy, channel, Cell.of(cell)).families)
        )

    others = (each for each in cells if not in_suite(policy, channel, Cell.of(each)))
    return [Cell.of(cell) for cell in others if not any(stands_for(x, cell) for x in tested)]


def _versions(cell: CellRecord) -> dict[str, Version]:
    names = filter(None, (parse_name(file.name) for file in cell.files))
    return {each.project: each.version for each in names}
