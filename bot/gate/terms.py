"""The policy, channel, workflow and cells that a run is judged by."""

from dataclasses import dataclass

from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.plan import PlannedCell, is_tested, plan_cell


@dataclass(frozen=True)
class Terms:
    policy: Policy
    channel: Channel
    workflow: Workflow
    cells: tuple[Cell, ...] = ()
    """The cells that were asked for. Empty for a run that someone else started."""

    def cell(self, python: str, ref: str) -> Cell:
        return Cell(self.workflow.platform, python, ref)

    def expect(self, cell: Cell) -> PlannedCell:
        return plan_cell(self.policy, self.channel, cell)

    def is_tested(self, family: str) -> bool:
        return is_tested(self.policy, self.channel, self.workflow.platform, family)

    def may_bypass(self, family: str) -> bool:
        known = self.policy.families.get(family)
        return known is not None and known.may_bypass(self.workflow.platform)
