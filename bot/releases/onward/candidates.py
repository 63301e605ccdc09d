"""Decides which cells of a release candidate a suite on one Python covers (`suite_python`)."""

from collections.abc import Sequence

from packaging.version import Version

from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.policy.plan import plan_cell
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord


def in_suite(policy: Policy, channel: Channel, cell: Cell) -> bool:
    """Whether the channel's suite must test this cell itself. Without `suite_python`, all are."""
    if not channel.suite_python:
        return True
    platforms = {each for name in channel.workflows for each in policy.workflows[name].platforms}
    return cell.python == channel.suite_python and cell.platform in platforms


def unvouched(
    policy: Policy,
    channel: Channel,
    cells: Sequence[CellRecord],
    tested: Sequence[CellRecord],
    *,
    same_run: bool = True,
) -> list[Cell]:
    """List the cells outside the suite that no `tested` cell of the same candidate covers.

    On a platform of the suite, the tested cell must be of the same run, since runs never combine.
    Another platform may have a run of its own, which only a reported commit ties to the candidate.
    """

    def stands_for(leader: CellRecord, cell: CellRecord) -> bool:
        if in_suite(policy, channel, Cell.of(cell.replace(python=leader.python))):
            is_tied = same_run and leader.platform == cell.platform
        else:
            is_tied = same_run or cell.commit is not None
        passed = {x.family for x in (*leader.targets, *cell.targets) if x.outcome == "passed"}
        families = plan_cell(policy, channel, Cell.of(cell)).families
        return is_tied and _is_same_source(leader, cell) and passed.issuperset(families)

    others = (each for each in cells if not in_suite(policy, channel, Cell.of(each)))
    return [Cell.of(cell) for cell in others if not any(stands_for(x, cell) for x in tested)]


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
    return {each.project: each.version for each in names}
