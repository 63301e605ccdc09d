"""Deciding which cells a test suite covers when it runs on only one Python (`suite_python`)."""

from collections.abc import Sequence

from packaging.version import Version

from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.policy.plan import plan_cell
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord


def in_suite(policy: Policy, channel: Channel, cell: Cell) -> bool:
    """Tell if the channel's test suite must run on this cell. True if `suite_python` is unset."""
    if not channel.suite_python:
        return True
    platforms = {p for name in channel.workflows for p in policy.workflows[name].platforms}
    return cell.python == channel.suite_python and cell.platform in platforms


def uncovered(
    policy: Policy,
    channel: Channel,
    cells: Sequence[CellRecord],
    tested: Sequence[CellRecord],
    *,
    same_run: bool = True,
) -> list[Cell]:
    """List the cells that the test suite skips, and for which no `tested` cell's result counts.

    A result counts only for cells of the same sources and versions. On a platform that the suite
    tests, both cells must come from one run, since runs never combine. A cell of another platform
    may come from another run, but only if it reports its commit.
    """

    def stands_for(leader: CellRecord, cell: CellRecord) -> bool:
        if in_suite(policy, channel, Cell.of(cell.replace(python=leader.python))):
            is_tied = same_run and leader.platform == cell.platform
        else:
            is_tied = same_run or cell.commit is not None
        passed = {t.family for t in (*leader.targets, *cell.targets) if t.outcome == "passed"}
        families = plan_cell(policy, channel, Cell.of(cell)).families
        return is_tied and _is_same_source(leader, cell) and passed.issuperset(families)

    others = (cell for cell in cells if not in_suite(policy, channel, Cell.of(cell)))
    return [Cell.of(cell) for cell in others if not any(stands_for(one, cell) for one in tested)]


def _is_same_source(one: CellRecord, other: CellRecord) -> bool:
    """Whether two cells share a project, and agree on each version and commit that both have."""
    ours, theirs = _versions(one), _versions(other)
    commits = {name.lower(): sha for name, sha in one.sources.items()}
    return (
        (one.ref, one.axes, one.commit) == (other.ref, other.axes, other.commit)
        and all(commits.get(name.lower(), sha) == sha for name, sha in other.sources.items())
        and {ours[name] == theirs[name] for name in ours.keys() & theirs.keys()} == {True}
    )


def _versions(cell: CellRecord) -> dict[str, Version]:
    names = filter(None, (parse_name(file.name) for file in cell.files))
    return {name.project: name.version for name in names}
