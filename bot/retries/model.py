"""What is stored about a build's failures and re-runs."""

from datetime import datetime
from typing import Literal

from bot.model import Model
from bot.policy.cell import Cell

Label = Literal["infrastructure", "flaky", "new", "chronic", "unknown"]
PASSES_IN_A_ROW = 5
"""After so many, the present run included, a known failure is said to pass."""


class TestDiagnosis(Model):
    name: str
    message: str
    label: Label
    evidence: str
    listable: bool = False
    """It failed in a way that a known failure can excuse."""
    listed: bool = False
    """It did, and the run's policy lists it, but its job did not excuse it."""


class PastBuild(Model):
    run_id: int
    at: datetime
    url: str
    version: str | None = None


class Change(Model):
    """A repository that moved, or a variable that changed."""

    name: str
    """Empty for a ref whose repository is unknown."""
    role: str
    """`the ref`, `build scripts` or `variable`. Empty for a further source."""
    before: str | None
    after: str | None
    url: str | None = None
    """Where GitHub compares the commits."""


class TestList(Model):
    title: str
    names: tuple[str, ...]
    more: int = 0


class Breakage(Model):
    """Where a target went from passing to failing."""

    good: PastBuild
    bad: PastBuild
    changes: tuple[Change, ...] = ()
    unknown: tuple[str, ...] = ()
    """Sentences on what the two builds cannot be compared in."""
    tests: tuple[TestList, ...] = ()
    new_legs: str = ""
    """The failed legs that the good build did not run."""


class Diagnosis(Model):
    """What kind of failure a job's was. It explains, and never excuses."""

    cell: Cell | None
    """None for a job that is not known to be a build or a leg."""
    family: str | None
    """None for a build of all families."""
    label: Label
    evidence: str
    """In a sentence."""
    leg: str = ""
    job: str = ""
    """The job's name. Empty for evidence that names no job."""
    job_id: int = 0
    cause: str = ""
    """What went wrong, in words that are the same for every job that it befell."""
    tests: tuple[TestDiagnosis, ...] = ()
    """Each failed test, where the job left a JUnit report."""
    by_fail_fast: bool = False
    """It was cancelled because a job beside it failed."""
    elsewhere: bool = False
    """Its job failed for the tests of another leg."""
    lacks_history: bool = False
    """Its label needed earlier runs, which could not be looked up."""
    broke: Breakage | None = None
    """Set on the first failed job of a target that once passed."""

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
    """It is blocked, and the gate would pass it if all the run's chronic failures were listed."""
    passing: dict[str, tuple[str, ...]] = {}
    """By family, the listed patterns whose tests have passed PASSES_IN_A_ROW times."""


class RetryRequest(Model):
    """A person's request that what failed up to one attempt be run again."""

    id: str
    actor: str
    families: tuple[str, ...] = ()
    attempt: int
    waits: bool = False
    """The run was in progress."""
    withdrawn: bool = False


class Rerun(Model):
    """One attempt that wheelgate asked GitHub for. It is stored before it is asked for."""

    attempt: int
    jobs: tuple[str, ...]
    """Each by its key, as in the next two fields."""
    automatic: tuple[str, ...] = ()
    """The jobs that count against the budgets, with those that it only takes along."""
    unwanted: tuple[str, ...] = ()
    """The failures that it is not meant for. If it runs one again, that does not count."""
    summary: str
    accepted: bool = False


class RetryLog(Model):
    """What was asked for, and done, about one build's failures."""

    requests: tuple[RetryRequest, ...] = ()
    reruns: tuple[Rerun, ...] = ()
    requeued: tuple[int, ...] = ()
    """The attempts that wheelgate cancelled in order to queue their unfinished jobs again."""
    not_retried: str | None = None
    """Why failures that would be re-run are not."""

    @property
    def unwanted(self) -> dict[int, tuple[str, ...]]:
        return {each.attempt: each.unwanted for each in self.reruns}
