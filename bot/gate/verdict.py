"""What the gate answers."""

from collections.abc import Iterable
from typing import Literal

from bot.gate.facts import Job
from bot.gate.reasons import Reason
from bot.model import Model
from bot.policy.cell import AboutCell, Cell
from bot.wheels.evidence import FailedTest
from bot.wheels.manifest import Manifest

State = Literal["passed", "blocked", "pending"]
Outcome = Literal["passed", "failed", "pending", "missing", "untested", "bypassed"]


class Target(Model):
    family: str
    outcome: Outcome
    executions: tuple[Job, ...] = ()
    """Each time that its test job ran, oldest first."""
    tests: int | None = None
    """How many tests ran, where the job left evidence."""
    failed_tests: int = 0
    failures: tuple[FailedTest, ...] = ()

    @property
    def job(self) -> Job | None:
        return self.executions[-1] if self.executions else None


class BuildResult(Model):
    family: str | None = None
    """Set where each family has a build of its own."""
    outcome: Outcome
    executions: tuple[Job, ...] = ()
    manifest: Manifest | None = None

    @property
    def job(self) -> Job | None:
        return self.executions[-1] if self.executions else None


class CellVerdict(AboutCell):
    builds: tuple[BuildResult, ...]
    targets: tuple[Target, ...]
    reasons: tuple[Reason, ...]

    @property
    def state(self) -> State:
        return state_of(self.reasons)

    @property
    def manifests(self) -> list[Manifest]:
        return [build.manifest for build in self.builds if build.manifest]


class Verdict(Model):
    scope: Literal["run", "cell"]
    cells: tuple[CellVerdict, ...]
    reasons: tuple[Reason, ...] = ()
    """Those of the run as a whole. Every cell repeats them."""
    other_jobs: tuple[str, ...] = ()
    """Names that match no pattern. They count for nothing, but help to mend a pattern."""

    @property
    def state(self) -> State:
        return state_of([*self.reasons, *(r for cell in self.cells for r in cell.reasons)])

    @property
    def shipments(self) -> list[tuple[CellVerdict, ...]]:
        """The groups of cells that may ship, each whole or not at all."""
        if self.scope == "cell":
            return [(cell,) for cell in self.cells if cell.state == "passed"]
        return [self.cells] if self.state == "passed" else []

    @property
    def shipping(self) -> list[Cell]:
        return [each.cell for shipment in self.shipments for each in shipment]


def state_of(reasons: Iterable[Reason]) -> State:
    blocking = {reason.blocks for reason in reasons}
    return "blocked" if True in blocking else "pending" if blocking else "passed"
