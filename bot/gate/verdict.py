"""The gate's result: a verdict on a run, its cells, and their builds and targets."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Literal, get_args

from pydantic import Field

from bot.gate.facts import Job
from bot.gate.known_failures import grouped
from bot.gate.reasons import Reason
from bot.model import Model
from bot.policy.cell import AboutCell, Cell
from bot.policy.legs import Leg, leg_label, leg_of
from bot.wheels.evidence import FailedTest
from bot.wheels.manifest import Manifest
from bot.wheels.receipt import KnownFailures

State = Literal["passed", "blocked", "pending"]
Outcome = Literal["failed", "missing", "untested", "pending", "bypassed", "passed"]
WORST_FIRST: tuple[Outcome, ...] = get_args(Outcome)


class JobResult(Model):
    outcome: Outcome
    executions: tuple[Job, ...] = ()
    """The executions of the build's or leg's job, oldest first."""
    taken_along: bool = False
    """True if a later re-run is ignored, as a mere side effect of re-running other jobs."""

    @property
    def job(self) -> Job | None:
        return self.executions[-1] if self.executions else None


class OtherJob(JobResult):
    """A job that did not succeed, and that is not known to be a build or a leg."""

    cells: tuple[Cell, ...]
    """The cells that its failure blocks."""
    family: str | None = None
    """The family that it blocks, if it concerns only one."""


class LegResult(JobResult):
    """The result of one leg of a target's tests. Counts and test names come from its evidence."""

    axes: dict[str, str] = {}
    tests: int | None = None
    """How many tests ran. None without evidence."""
    skipped_tests: int = 0
    skipped_modules: int = 0
    skipped_module_names: tuple[str, ...] = ()
    failed_tests: int = 0
    failures: tuple[FailedTest, ...] = ()
    known_failures: tuple[KnownFailures, ...] = ()
    """The failed tests that the policy excuses. They count as skipped, and not as failed."""
    listed_passes: dict[str, int] = Field(default_factory=dict)
    """How many passing tests each known-failure pattern matches."""
    flaky_tests: int = 0
    flaky: tuple[FailedTest, ...] = ()
    wrapped: bool = False
    """True if all of the leg's tests were run through `wheelgate test`."""
    imported: tuple[str, ...] = ()
    """The staged projects that its tests are proven to have imported."""
    gpus: tuple[str, ...] = ()

    @property
    def key(self) -> Leg:
        return leg_of(self.axes)

    @property
    def label(self) -> str:
        return leg_label(self.key)


class Target(Model):
    """The test result for one family of one cell. Its outcome is that of its worst leg."""

    family: str
    outcome: Outcome
    legs: tuple[LegResult, ...] = ()
    installed: tuple[str, ...] | None = None
    """The staged files that its legs are proven to have installed. None without evidence."""

    @property
    def executions(self) -> tuple[Job, ...]:
        """The job executions of the leg with the worst outcome. The most retried leg wins a tie."""
        ranked = sorted(
            self.legs, key=lambda leg: (WORST_FIRST.index(leg.outcome), -len(leg.executions))
        )
        return ranked[0].executions if ranked else ()

    @property
    def job(self) -> Job | None:
        return self.executions[-1] if self.executions else None

    @property
    def jobs(self) -> list[Job]:
        """The latest execution of each leg."""
        return [leg.job for leg in self.legs if leg.job]

    @property
    def tests(self) -> int | None:
        counts = [leg.tests for leg in self.legs if leg.tests is not None]
        return sum(counts) if counts else None

    @property
    def failed_tests(self) -> int:
        return sum(leg.failed_tests for leg in self.legs)

    @property
    def failures(self) -> tuple[FailedTest, ...]:
        return tuple(test for leg in self.legs for test in leg.failures)

    @property
    def known_failures(self) -> tuple[KnownFailures, ...]:
        groups = (group for leg in self.legs for group in leg.known_failures)
        return grouped((group, test) for group in groups for test in group.tests)


class BuildResult(JobResult):
    family: str | None = None
    """The family, if each family has a build of its own."""
    manifest: Manifest | None = None


class CellVerdict(AboutCell):
    builds: tuple[BuildResult, ...]
    targets: tuple[Target, ...]
    reasons: tuple[Reason, ...]
    other_tests: dict[str, str] = {}
    """Maps each family that was tested, but is not a target of this cell, to its job's name."""

    @property
    def state(self) -> State:
        return state_of(self.reasons)

    @property
    def jobs(self) -> list[Job]:
        """The latest execution of each of the cell's build and test jobs."""
        builds = [build.job for build in self.builds if build.job]
        return builds + [job for target in self.targets for job in target.jobs]

    @property
    def manifests(self) -> list[Manifest]:
        return [build.manifest for build in self.builds if build.manifest]


class Verdict(Model):
    scope: Literal["run", "cell"]
    jobs_alone: bool = False
    """True if only job results were judged, with no records required. Nothing is then released."""
    cells: tuple[CellVerdict, ...]
    reasons: tuple[Reason, ...] = ()
    """The reasons that concern the whole run. Every cell repeats them."""
    failed_jobs: tuple[OtherJob, ...] = ()
    settles_at: datetime | None = None
    """When to judge again without an event, because a cell is waiting for late jobs to appear."""
    other_jobs: tuple[str, ...] = ()
    """The names of the jobs that are not known to be a build or a test leg."""
    other_failed: tuple[str, ...] = ()
    """The names of failed jobs that block nothing: ignored jobs, and jobs of excluded targets."""

    @property
    def state(self) -> State:
        return state_of(chain(self.reasons, *(cell.reasons for cell in self.cells)))

    @property
    def shipping(self) -> list[Cell]:
        """The cells that passed. With `scope = "run"`, it is empty unless the whole run passed."""
        whole = self.scope == "cell" or self.state == "passed"
        return [cell.cell for cell in self.cells if whole and cell.state == "passed"]

    @property
    def shipments(self) -> list[tuple[CellVerdict, ...]]:
        """The groups of cells that may be released, each whole or not at all."""
        if self.jobs_alone:
            return []
        if self.scope == "cell":
            return [(cell,) for cell in self.cells if cell.state == "passed"]
        return [self.cells] if self.state == "passed" else []


def state_of(reasons: Iterable[Reason]) -> State:
    blocking = {reason.blocks for reason in reasons}
    return "blocked" if True in blocking else "pending" if blocking else "passed"
