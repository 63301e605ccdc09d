"""What is stored about a build's failures and re-runs."""

from datetime import datetime
from typing import Literal

from bot.model import Model
from bot.policy.cell import Cell

Label = Literal["infrastructure", "flaky", "new", "chronic", "unknown"]
PASSES_IN_A_ROW = 5
"""After this many passes in a row, the check advises removing a test's known-failure entry."""


class TestDiagnosis(Model):
    name: str
    message: str
    label: Label
    evidence: str
    listable: bool = False
    """True if a `[[known_failure]]` entry could excuse this failure, unlike a crash or time-out."""
    listed: bool = False
    """True if the policy has this test as a known failure, but the job did not apply the entry."""


class PastBuild(Model):
    run_id: int
    at: datetime
    url: str
    version: str | None = None


class Change(Model):
    """One difference between two builds: a repository's commit, or a variable's value."""

    name: str
    """The name of the repository or variable. Empty if the built ref's repository is unknown."""
    role: str
    """What changed: `the ref`, `build scripts` or `variable`. Empty for any other repository."""
    before: str | None
    after: str | None
    url: str | None = None
    """The URL of GitHub's comparison of the two commits."""


class TestList(Model):
    """A titled list of failed tests. `more` counts those that are left out."""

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
    """The labels of the failed legs that the last good build did not run, as one string."""


class Diagnosis(Model):
    """The label and cause of one job's failure. It never changes the verdict."""

    cell: Cell | None
    """The job's cell. None if the job is not known to be a build or a leg."""
    family: str | None
    """The job's family. None for a build of all families."""
    label: Label
    evidence: str
    """A sentence that explains why the failure got its label."""
    leg: str = ""
    job: str = ""
    """The job's name. Empty for evidence that names no job."""
    job_id: int = 0
    cause: str = ""
    """What went wrong, worded alike for all jobs with this cause so that they can be grouped."""
    tests: tuple[TestDiagnosis, ...] = ()
    """Each failed test, where the job left a JUnit report."""
    by_fail_fast: bool = False
    """True if fail-fast cancelled the job because another job of its matrix failed."""
    elsewhere: bool = False
    """True if the job runs several legs, and the failed tests belong to another of them."""
    lacks_history: bool = False
    """True if the earlier runs needed to label this failure could not be read."""
    broke: Breakage | None = None
    """What changed since the target last passed. Set only on the target's first diagnosis."""

    @property
    def subject(self) -> str:
        """What failed, for display: the family, "the build", or else the job's name."""
        return self.family or ("the build" if self.cell else self.job)


class CellAdvice(Model):
    """The `[[known_failure]]` entries that a run suggests adding or removing for one cell."""

    cell: Cell
    chronic: dict[str, tuple[str, ...]] = {}
    """Maps each family to its chronically failing tests that could become known failures."""
    would_ship: bool = False
    """True if this blocked cell would ship, were the run's chronic failures known failures."""
    passing: dict[str, tuple[str, ...]] = {}
    """Maps each family to its known-failure patterns whose tests now keep passing."""


class RetryRequest(Model):
    """A person's request to re-run the jobs that had failed by a given attempt."""

    id: str
    actor: str
    families: tuple[str, ...] = ()
    attempt: int
    waits: bool = False
    """True if the run was in progress when the request came, so the re-run waits for its end."""
    withdrawn: bool = False


class Rerun(Model):
    """A re-run that wheelgate requested. It is stored before the request is sent."""

    attempt: int
    jobs: tuple[str, ...]
    """The keys of the jobs that this re-run was requested for."""
    automatic: tuple[str, ...] = ()
    """The keys of the jobs charged to the retry budgets, including any re-run as a side effect."""
    unwanted: tuple[str, ...] = ()
    """The keys of the other failed jobs. If GitHub re-runs one too, its new result is ignored."""
    summary: str
    accepted: bool = False


class RetryLog(Model):
    """One build's retry requests, and the re-runs and cancellations that wheelgate made."""

    requests: tuple[RetryRequest, ...] = ()
    reruns: tuple[Rerun, ...] = ()
    requeued: tuple[int, ...] = ()
    """The attempts that wheelgate cancelled in order to queue their unfinished jobs again."""
    not_retried: str | None = None
    """The message that says why jobs which deserved a retry did not get one."""

    @property
    def unwanted(self) -> dict[int, tuple[str, ...]]:
        return {rerun.attempt: rerun.unwanted for rerun in self.reruns}
