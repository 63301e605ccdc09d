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


class BuildOrLeg(NamedTuple):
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
    """A policy, channel and workflow as they apply to one run."""

    policy: Policy
    channel: Channel
    workflow: Workflow
    cells: tuple[Cell, ...] = ()
    """The cells that wheelgate asked the run to build. Empty if it did not start the run."""
    ref: str | None = None
    """The one ref that the run builds. Set for a tag's run and for a dispatched `fan_out` run."""
    partial: bool = False
    """True if a command asked a `fan_out` run to build only `cells`, not the whole matrix."""
    day: date | None = None
    """The day (UTC) against which the `until` of bypasses and known failures is checked."""
    released: tuple[Manifest, ...] = ()
    """Manifests of another channel's release, if this run tests those files and builds none."""

    @property
    def origin(self) -> Channel:
        """The channel whose releases this channel tests and republishes."""
        return self.policy.channels[self.channel.takes_from or ""]

    def cell(self, python: str, ref: str, more: Mapping[str, str] | None = None) -> Cell:
        """Make a cell. An axis that `more` omits, such as the platform, gets its first value."""
        first = {axis: values[0] for axis, values in self.axes.items()}
        values = {**first, **(more or {}), "python": python, "ref": ref}
        return Cell.named(values, self.channel.matrix)

    @cached_property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """Map `platform` and each of the channel's matrix axes to its values in the policy."""
        return {"platform": self.workflow.platforms, **self.channel.matrix}

    @property
    def names_jobs(self) -> bool:
        """Whether `build_job` and `test_job` are set, so that jobs can be identified by name."""
        return bool(self.workflow.test_job and (self.workflow.build_job or self.channel.takes_from))

    @cached_property
    def builds_per_family(self) -> bool:
        return builds_per_family(self.channel, self.workflow)

    @cached_property
    def other_platforms(self) -> set[str]:
        """The platforms of the policy's other workflow entries that use the same workflow file."""
        same = (flow for flow in self.policy.workflows.values() if flow.file == self.workflow.file)
        return {name for flow in same for name in flow.platforms} - set(self.workflow.platforms)

    def place_of(self, record: Manifest | Evidence) -> BuildOrLeg:
        """Return the build that a manifest belongs to, or the leg that evidence belongs to.

        An `--axis` label is part of the cell if the channel's matrix has that key, and otherwise
        part of the leg.
        """
        if isinstance(record, Manifest):
            family = ";".join(record.families) if self.builds_per_family else None
            return BuildOrLeg(Cell.of(record), family, None)
        matrix = self.channel.matrix
        leg = {key: value for key, value in record.axes.items() if key not in matrix}
        return BuildOrLeg(Cell.named(Cell.of(record).values, matrix), record.family, leg_of(leg))

    def chips(self, family: str) -> tuple[str, ...]:
        """Return a family's name, followed by the devices that the policy lists for it."""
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
        """List the legs that the policy plans for a target. Without `test_matrix` there is one.

        `cell` may be omitted if the workflow has only one platform.
        """
        [platform] = [cell.platform] if cell else self.workflow.platforms
        return legs_of(self.workflow.test_matrix, platform, family) or [()]

    def read_build_job(self, name: str) -> NameMatch | None:
        return _read(self._patterns[0], name, self._cell_choices)

    def read_test_job(self, name: str) -> NameMatch | None:
        return _read(self._patterns[1], name, self._test_choices)

    def job_name(self, cell: Cell, family: str, leg: Leg | None = None) -> str:
        """Return a job's expected name, from `test_job` if `leg` is given or else `build_job`."""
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
        """The sets of axis values to try when parsing a job name: the policy's first, then any."""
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
        """Return a target's active bypass, if any. A run that re-tests a release gets none."""
        found = () if self.released else self.policy.bypasses_of(cell, family)
        return next((bypass for bypass in found if bypass.holds_on(self.day)), None)

    def bypass_end(self, cell: Cell, family: str) -> date | None:
        """Return the last day of a target's expired bypass. None if it has an active one."""
        ends = (bypass.until for bypass in self.policy.bypasses_of(cell, family) if bypass.until)
        return None if self.released or self.bypass(cell, family) else max(ends, default=None)


def _read(pattern: str, name: str, choices: list[Choices]) -> NameMatch | None:
    """Extract placeholder values from a job name, trying each set of allowed values in turn.

    The policy's own values are tried first, since they may contain spaces or separators.
    """
    readings = (read_name(pattern, name, values) for values in choices if pattern)
    return next(filter(None, readings), None)
