"""What is stored about a build's failures and re-runs."""

from datetime import datetime
from typing import Literal

from bot.model import Model
from bot.policy.cell import Cell

Label = Literal["infrastructure", "flaky", "new", "chronic", "unknown"]
PASSES_IN_A_ROW = 5
"""How many passes in a row, this run included, lead to the advice to remove a known failure."""


class TestDiagnosis(Model):
    name: str
    message: str
    label: Label
    evidence: str
    listable: bool = False
    """It failed in a way that a known failure can excuse."""
    listed: bool = False
    """It is listable and the run's policy lists it, but its job did not excuse it."""


class PastBuild(Model):
    run_id: int
    at: datetime
    url: str
    version: str | None = None


class Change(Model):
    """A repository that moved, or a variable that changed."""

    name: str
    """The repository or variable. Empty for a ref whose repository is unknown."""
    role: str
    """`the ref`, `build scripts` or `variable`. Empty for a further source."""
    before: str | None
    after: str | None
    url: str | None = None
    """The URL of GitHub's comparison of the two commits."""


class TestList(Model):
    title: str
    names: tuple[str, ...]
    more: int = 0


class Breakage(Model):
    """A failing target's last good and first bad builds, and what changed between them."""

    good: PastBuild
    bad: PastBuild
    changes: tuple[Change, ...] = ()
    unknown: tuple[str, ...] = ()
    """Sentences that say what could not be compared, and why."""
    tests: tuple[TestList, ...] = ()
    new_legs: str = ""
    """The failed legs that the good build did not run."""


class Diagnosis(Model):
    """The label and cause of one job's failure. It never changes the verdict."""

    cell: Cell | None
    """The job's cell. None if the job is not known to be a build or a leg."""
    family: str | None
    """The job's family. None for a build of all families."""
    label: Label
    evidence: str
    """A sentence that says why it has this label."""
    leg: str = ""
    job: str = ""
    """The job's name. Empty for evidence that names no job."""
    job_id: int = 0
    cause: str = ""
    """What went wrong, worded alike for all jobs with this cause so that they can be grouped."""
    tests: tuple[TestDiagnosis, ...] = ()
    """Each failed test, where the job left a JUnit report."""
    by_fail_fast: bool = False
    """It was cancelled because a job beside it failed."""
    elsewhere: bool = False
    """The leg has no failed test: its job failed in the tests of another leg."""
    lacks_history: bool = False
    """Its label needed earlier runs, which could not be looked up."""
    broke: Breakage | None = None
    """What changed since the target last passed. Only its first diagnosis has this."""

    @property
    def subject(self) -> str:
        """Its family, `the build`, or the name of a job that is neither."""
        return self.family or ("the build" if self.cell else self.job)


class CellAdvice(Model):
    """What a run suggests about `[[known_failure]]` for one cell."""

    cell: Cell
    chronic: dict[str, tuple[str, ...]] = {}
    """By family, the chronic failures that an entry could excuse."""
    would_ship: bool = False
    """The cell is blocked, and would pass if all the run's chronic failures were listed."""
    passing: dict[str, tuple[str, ...]] = {}
    """By family, the listed patterns whose tests have passed PASSES_IN_A_ROW times."""


class RetryRequest(Model):
    """A person's request to re-run the jobs that had failed by a given attempt."""

    id: str
    actor: str
    families: tuple[str, ...] = ()
    attempt: int
    waits: bool = False
    """The run was in progress when the request came, so the re-run waits for its end."""
    withdrawn: bool = False


class Rerun(Model):
    """A re-run that wheelgate requested. It is stored before the request is sent."""

    attempt: int
    jobs: tuple[str, ...]
    """The keys of the jobs that it is meant to re-run."""
    automatic: tuple[str, ...] = ()
    """The keys of the jobs that are charged to the budgets, including those that it takes along."""
    unwanted: tuple[str, ...] = ()
    """The keys of the other failed jobs. If it re-runs one of them, that result does not count."""
    summary: str
    accepted: bool = False


class RetryLog(Model):
    """One build's retry requests, and the re-runs and cancellations that wheelgate made."""

    requests: tuple[RetryRequest, ...] = ()
    reruns: tuple[Rerun, ...] = ()
    requeued: tuple[int, ...] = ()
    """The attempts that wheelgate cancelled in order to queue their unfinished jobs again."""
    not_retried: str | None = None
    """Why failures that the policy would re-run were not re-run."""

    @property
    def unwanted(self) -> dict[int, tuple[str, ...]]:
        return {rerun.attempt: rerun.unwanted for rerun in self.reruns}
