"""What a test job installed, and how its tests went."""

from dataclasses import dataclass

from bot.plain import Many, Plain
from bot.wheels.upload import Upload

ARTIFACT_PREFIX = "wheelgate-evidence"


@dataclass(frozen=True, kw_only=True)
class Installed(Plain):
    """One installed project, from pip's install report or from a look at the environment."""

    project: str
    """The normalised name."""
    version: str
    filename: str
    """Empty, like `url`, where only the environment tells of it."""
    url: str
    sha256: str | None
    content_sha256: str | None = None
    """The digest of its installed files, to compare with that of a staged wheel's members."""


@dataclass(frozen=True, kw_only=True)
class FailedTest(Plain):
    name: str
    message: str


@dataclass(frozen=True, kw_only=True)
class JUnitReport(Plain):
    """The totals of one JUnit file. `tests` includes the skipped ones; `failed`, the errors.

    A test that was tried several times counts once, in the file of the try that decides.
    """

    name: str
    tests: int
    failed: int
    skipped: int
    cases: int | None = None
    """How many test cases the file holds, before tries are merged. None if that is unknown."""
    optional: bool = False
    """It is from `--optional-junit`, and so it may hold no case."""
    age_seconds: int | None = None
    """How long before the evidence it was last written. None if that is unknown."""

    @property
    def lacks_cases(self) -> bool:
        """True if it must hold a test case, and is known to hold none and no failure."""
        return self.cases == 0 and not self.optional and not self.failed


@dataclass(frozen=True, kw_only=True)
class Evidence(Upload):
    family: str
    interpreters: Many[str] = ()
    """The versions, such as 3.12, of the Pythons that were installed into, where that is known."""
    installed: Many[Installed]
    reports: Many[JUnitReport]
    missing_reports: Many[str] = ()
    """The files and patterns of `--junit` that are known to have matched nothing."""
    failures: Many[FailedTest] = ()
    """The first failing tests. The reports hold the full count."""
    flaky_tests: int = 0
    """How many tests failed, then passed within the job."""
    flaky: Many[FailedTest] = ()
    """The first of those, each with the message of its failure, if its report has one."""
    skipped_modules: int | None = None
    """How many modules were skipped whole. Each counts as one skipped test. None if unknown."""
    skipped_module_names: Many[str] = ()
    """The first of those."""

    @property
    def failed(self) -> int:
        return sum(report.failed for report in self.reports)
