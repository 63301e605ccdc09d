"""The policy, channel, workflow and cells that a run is judged by."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from bot.policy.cell import Cell
from bot.policy.job_names import Choices, NameMatch, read_name
from bot.policy.legs import Leg, leg_label, leg_of, legs_of, values_of
from bot.policy.model import Bypass, Channel, Policy, Workflow
from bot.policy.patterns import ANY, fill, placeholders
from bot.policy.plan import PlannedCell, builds_per_family, excluded_families, is_tested, plan_cell
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest


class Place(NamedTuple):
    """Identifies a build or a test leg.

    For a build, `leg` is None, and so is `family` unless each family is built separately.
    """

    cell: Cell
    family: str | None
    leg: Leg | None

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.cell.label, self.family, leg_label(self.leg or ()))))


@dataclass(frozen=True)
class Terms:
    policy: Policy
    channel: Channel
    workflow: Workflow
    cells: tuple[Cell, ...] = ()
    """The cells that were asked for. Empty for a run that someone else started."""
    ref: str | None = None
    """The run's only ref, if a tag started it or it is a dispatched `fan_out` run."""
    partial: bool = False
    """True if a command asked a `fan_out` run to build only `cells`, not the whole matrix."""
    day: date | None = None
    """The day (UTC) against which the `until` of bypasses and known failures is checked."""
    released: tuple[Manifest, ...] = ()
    """The released files that an onward channel's run tests. Such a run builds nothing."""

    @property
    def origin(self) -> Channel:
        """The channel whose releases an onward channel takes."""
        return self.policy.channels[self.channel.takes_from or ""]

    def cell(self, python: str, ref: str, more: Mapping[str, str] | None = None) -> Cell:
        """Make a cell. `more` gives its platform and further axes, which default to the first."""
        first = {axis: values[0] for axis, values in self.axes.items()}
        values = {**first, **(more or {}), "python": python, "ref": ref}
        return Cell.named(values, self.channel.matrix)

    @cached_property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """The platform and the further axes, with the values that the policy gives them."""
        return {"platform": self.workflow.platforms, **self.channel.matrix}

    @property
    def names_jobs(self) -> bool:
        """Whether patterns name the build and test jobs, as a verdict on jobs alone needs."""
        return bool(self.workflow.test_job and (self.workflow.build_job or self.channel.takes_from))

    @cached_property
    def builds_per_family(self) -> bool:
        return builds_per_family(self.channel, self.workflow)

    @cached_property
    def other_platforms(self) -> set[str]:
        """The platforms that the same workflow file builds for other workflows of the policy."""
        same = (flow for flow in self.policy.workflows.values() if flow.file == self.workflow.file)
        return {name for flow in same for name in flow.platforms} - set(self.workflow.platforms)

    def place_of(self, record: Manifest | Evidence) -> Place:
        """Find the build or leg that a record's labels name. `--axis` may give a key of either."""
        if isinstance(record, Manifest):
            family = ";".join(record.families) if self.builds_per_family else None
            return Place(Cell.of(record), family, None)
        matrix = self.channel.matrix
        leg = {key: value for key, value in record.axes.items() if key not in matrix}
        return Place(Cell.named(Cell.of(record).values, matrix), record.family, leg_of(leg))

    def chips(self, family: str) -> tuple[str, ...]:
        """Return a family's name, followed by its devices if the policy knows it."""
        known = self.policy.families.get(family)
        return family, *(known.devices if known else ())

    def expect(self, cell: Cell) -> PlannedCell:
        return plan_cell(self.policy, self.channel, cell)

    def excluded_families(self, cell: Cell) -> set[str]:
        return excluded_families(self.policy, cell)

    def excludes(self, cell: Cell) -> bool:
        """Whether `[[exclude]]` covers each family of a cell's platform.

        For a platform on which no family has a runner, it must cover all of the policy's families.
        """
        families = self.policy.families
        wanted = self.channel.families or families
        own = [name for name in wanted if cell.platform in families[name].runners]
        return self.excluded_families(cell).issuperset(own or families)

    def legs(self, family: str, cell: Cell | None = None) -> list[Leg]:
        """The test jobs that the policy names for a target. Without `test_matrix` there is one.

        The cell may be left out where the workflow has one platform.
        """
        [platform] = [cell.platform] if cell else self.workflow.platforms
        return legs_of(self.workflow.test_matrix, platform, family) or [()]

    def read_build_job(self, name: str) -> NameMatch | None:
        return _read(self._patterns[0], name, self._cell_choices)

    def read_test_job(self, name: str) -> NameMatch | None:
        return _read(self._patterns[1], name, self._test_choices)

    def job_name(self, cell: Cell, family: str, leg: Leg | None = None) -> str:
        """Fill in the `test_job` pattern for a leg or, without one, the `build_job` pattern."""
        known = self.policy.families.get(family)
        runner = (known and known.runners.get(cell.platform)) or "runner"
        values = cell.values | dict(leg or ()) | {"family": family, "runner": runner, ANY: ANY}
        return fill(self._patterns[leg is not None], values)

    @cached_property
    def _patterns(self) -> tuple[str, str]:
        platforms = self.workflow.platforms
        platform = {} if platforms[1:] else {"platform": platforms[0]}
        return fill(self.workflow.build_job, platform), fill(self.workflow.test_job, platform)

    @cached_property
    def _cell_choices(self) -> list[Choices]:
        """The values to try for a cell's placeholders in a job name: the policy's, then any."""
        platform = (("platform", self.workflow.platforms),)
        own = dict(self.axes)
        if ANY in placeholders(self.workflow.build_job + self.workflow.test_job):
            own |= {"python": self.channel.python, "family": tuple(self.policy.families)}
        return list(dict.fromkeys([tuple(own.items()), platform]))

    @cached_property
    def _test_choices(self) -> list[Choices]:
        """The values to try for the placeholders of `test_job`, the most specific first.

        The order is a planned leg, another leg of a known family, a planned leg of another family,
        and then anything.
        """
        legs = tuple(values_of(self.workflow.test_matrix).items())
        family, free = ("family", tuple(self.policy.families)), [(key, ()) for key, _ in legs]
        of_legs = [(family, *legs), (family, *free), legs, ()] if legs else [()]
        return [cell + leg for cell in self._cell_choices for leg in of_legs]

    def is_tested(self, cell: Cell, family: str) -> bool:
        return is_tested(self.policy, self.channel, cell.platform, family)

    def bypass(self, cell: Cell, family: str) -> Bypass | None:
        """Return the bypass in force for a target, if any. An onward channel's run has none."""
        found = () if self.released else self.policy.bypasses_of(cell, family)
        return next((bypass for bypass in found if bypass.holds_on(self.day)), None)

    def bypass_end(self, cell: Cell, family: str) -> date | None:
        """The last day of a target's bypass, if that is past."""
        ends = (bypass.until for bypass in self.policy.bypasses_of(cell, family) if bypass.until)
        return None if self.released or self.bypass(cell, family) else max(ends, default=None)


def _read(pattern: str, name: str, choices: list[Choices]) -> NameMatch | None:
    """Parse a job name by a pattern, with the first set of choices that fits.

    The policy's own values come first, since they may contain spaces or separators.
    """
    readings = (read_name(pattern, name, values) for values in choices if pattern)
    return next(filter(None, readings), None)
