"""The policy, channel, workflow and cells that a run is judged by."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from bot.gate.names import Choices, NameMatch, read_name
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_of, legs_of, values_of
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import ANY, fill, placeholders
from bot.policy.plan import PlannedCell, excluded_families, is_tested, plan_cell
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest


@dataclass(frozen=True)
class Terms:
    policy: Policy
    channel: Channel
    workflow: Workflow
    cells: tuple[Cell, ...] = ()
    """The cells that were asked for. Empty for a run that someone else started."""
    ref: str | None = None
    """The one ref of a run that a tag started, or of a dispatched `fan_out` run."""
    partial: bool = False
    """A command asked a `fan_out` run for `cells` alone, and not for the whole matrix."""
    day: date | None = None
    """The day (UTC) on which a bypass must still hold."""
    released: tuple[Manifest, ...] = ()
    """The files of an onward channel's run, which tests them and builds nothing."""

    @property
    def origin(self) -> Channel:
        """The channel whose releases an onward channel takes."""
        return self.policy.channels[self.channel.takes_from or ""]

    def cell(self, python: str, ref: str, more: Mapping[str, str] | None = None) -> Cell:
        """`more` gives the platform and further axes. One that it lacks has its first value."""
        first = {axis: values[0] for axis, values in self.axes.items()}
        values = {**first, **(more or {}), "python": python, "ref": ref}
        return Cell.named(values, self.channel.matrix)

    @cached_property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """The platform and the further axes, with the values that the policy gives them."""
        return {"platform": self.workflow.all_platforms, **self.channel.matrix}

    def place_of(self, evidence: Evidence) -> tuple[tuple[Cell, str], Leg]:
        """The cell, family and leg that evidence names. `--axis` gives both axes and legs' keys."""
        matrix = self.channel.matrix
        leg = {key: value for key, value in evidence.axes.items() if key not in matrix}
        cell = Cell.named(Cell.of(evidence).values, matrix)
        return (cell, evidence.family), leg_of(leg)

    def expect(self, cell: Cell) -> PlannedCell:
        return plan_cell(self.policy, self.channel, cell)

    def excludes(self, cell: Cell) -> bool:
        """True if `[[exclude]]` leaves a cell no family."""
        return bool(excluded_families(self.policy, cell)) and not self.expect(cell).families

    def leaves_out(self, cell: Cell, name: str, staged: Collection[str]) -> bool:
        """True for a family that is excluded and not staged, and for a device of only such."""
        if not self.policy.exclude or name in staged:
            return False
        families = self.policy.families
        owners = {name} & families.keys() or {f for f in families if name in families[f].devices}
        return bool(owners) and owners <= excluded_families(self.policy, cell).difference(staged)

    def legs(self, family: str, cell: Cell | None = None) -> list[Leg]:
        """The test jobs that the policy names for a target. Without `test_matrix` there is one.

        The cell may be left out where the workflow has one platform.
        """
        [platform] = [cell.platform] if cell else self.workflow.all_platforms
        return legs_of(self.workflow.test_matrix, platform, family) or [()]

    def read_build_job(self, name: str) -> NameMatch | None:
        readings = (read_name(self._patterns[0], name, each) for each in self._cell_choices)
        return next(filter(None, readings), None)

    def read_test_job(self, name: str, *, any_digits: bool = False) -> NameMatch | None:
        """The policy's own values are tried first, since they may hold spaces or separators."""
        # The platform's digits are not the pattern's: cu130 is no shard of cu126.
        pattern = self.workflow.test_job if any_digits else self._patterns[1]
        for choices in self._test_choices:
            if found := read_name(pattern, name, choices, any_digits=any_digits):
                return found
        return None

    def is_of_sibling(self, name: str) -> bool:
        """True for a build or test job of one of `siblings`."""
        return any(each.read_build_job(name) or each.read_test_job(name) for each in self.siblings)

    def read_further_leg(self, name: str) -> NameMatch | None:
        """A job that fits `test_job` but for its digits, or another workflow of this build."""
        readings = (each.read_test_job(name, any_digits=True) for each in self._of_same_build)
        return next(filter(None, readings), None)

    def job_name(self, cell: Cell, family: str, leg: Leg | None = None) -> str:
        """The name of a leg's job or, without one, of the family's build job."""
        known = self.policy.families.get(family)
        runner = (known and known.runners.get(cell.platform)) or "runner"
        values = cell.values | dict(leg or ()) | {"family": family, "runner": runner, ANY: ANY}
        return fill(self._patterns[leg is not None], values)

    @cached_property
    def _patterns(self) -> tuple[str, str]:
        platforms = self.workflow.all_platforms
        platform = {} if platforms[1:] else {"platform": platforms[0]}
        return fill(self.workflow.build_job, platform), fill(self.workflow.test_job, platform)

    @cached_property
    def _cell_choices(self) -> list[Choices]:
        """The policy's own values, where text around them could take a part; then any values."""
        platform = (("platform", self.workflow.all_platforms),)
        own = dict(self.axes)
        if ANY in placeholders(self.workflow.build_job + self.workflow.test_job):
            own |= {"python": self.channel.python, "family": tuple(self.policy.families)}
        return list(dict.fromkeys([tuple(own.items()), platform]))

    @cached_property
    def _test_choices(self) -> list[Choices]:
        """A named leg; a further leg of a known family; a named leg of another; anything."""
        legs = tuple(values_of(self.workflow.test_matrix).items())
        family, free = ("family", tuple(self.policy.families)), [(key, ()) for key, _ in legs]
        of_legs = [(family, *legs), (family, *free), legs, ()] if legs else [()]
        return [cell + leg for cell in self._cell_choices for leg in of_legs]

    @cached_property
    def siblings(self) -> list["Terms"]:
        """The workflows that build other wheels in the same file, and so in the same run."""
        return [each for each in self._of_same_file if not self._shares_build(each)]

    @cached_property
    def _of_same_build(self) -> list["Terms"]:
        others = (each for each in self._of_same_file if each.workflow != self.workflow)
        return [self, *filter(self._shares_build, others)]

    @cached_property
    def _of_same_file(self) -> list["Terms"]:
        workflows = (w for w in self.policy.workflows.values() if w.file == self.workflow.file)
        return [Terms(self.policy, self._channel_of(each), each) for each in workflows]

    def _channel_of(self, workflow: Workflow) -> Channel:
        """One that has the axes of a workflow's job names: this run's, if it uses the workflow."""
        channels = [self.channel, *self.policy.channels.values()]
        known = self.policy.workflows
        users = (c for c in channels if any(known[name] is workflow for name in c.workflows))
        return self.channel.replace(matrix=next(users, self.channel).matrix)

    def _shares_build(self, other: "Terms") -> bool:
        own, theirs = self.workflow, other.workflow
        same_platform = not set(own.all_platforms).isdisjoint(theirs.all_platforms)
        return same_platform and own.build_job == theirs.build_job

    def is_tested(self, cell: Cell, family: str) -> bool:
        return is_tested(self.policy, self.channel, cell.platform, family)

    def may_bypass(self, cell: Cell, family: str) -> bool:
        known = self.policy.families.get(family)
        return bool(known and not self.released and known.may_bypass(cell.platform, self.day))
