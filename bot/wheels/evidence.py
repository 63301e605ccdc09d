"""Evidence: a test job's record of what it installed, and of its test results."""

from collections import Counter
from dataclasses import dataclass, field

from bot.plain import ByName, Many, Plain, T
from bot.wheels.upload import Upload
from bot.words import count

ARTIFACT_PREFIX = "wheelgate-evidence"
MAX_FAILURES = 50
NAMED_MODULES = 3


@dataclass(frozen=True, kw_only=True)
class Installed(Plain):
    """One installed project, from pip's install report or from a look at the environment."""

    project: str
    """The normalised name."""
    version: str
    filename: str
    """The name of the installed file. Without an install report, this and `url` are empty."""
    url: str
    sha256: str | None
    content_sha256: str | None = None
    """The content digest of the installed files, to compare with that of the staged wheel."""


@dataclass(frozen=True, kw_only=True)
class FailedTest(Plain):
    name: str
    message: str
    listable: bool = False
    """True if `wheelgate test` saw no crash, timeout or teardown error, so it can be excused."""


@dataclass(frozen=True, kw_only=True)
class JUnitReport(Plain):
    """The totals of one JUnit file. `tests` includes skipped tests, and `failed` includes errors.

    A retried test counts once, in the file of the try that decides its result. A command is also
    recorded as a report if it is itself the test, or if it failed although no test did.
    """

    name: str
    tests: int
    failed: int
    skipped: int
    cases: int | None = None
    """How many test cases the file holds, before tries are merged. None if that is unknown."""
    optional: bool = False
    """True if it was given with `--optional-junit`, and so may hold no case."""
    age_seconds: int | None = None
    """The file's age, by its modification time, when the evidence was recorded. None if unknown."""
    stamp: str | None = None
    """A fingerprint of the file, so that a later job client call does not count it again."""
    known: Many[str] = ()
    """The names of the failed tests that the job's policy listed as known failures."""

    @property
    def unexcused(self) -> int:
        return max(self.failed - len(self.known), 0)

    @property
    def lacks_cases(self) -> bool:
        """True if a required report is known to contain no test case and no failure."""
        return self.cases == 0 and not self.optional and not self.failed


@dataclass(frozen=True, kw_only=True)
class StrayImport(Plain):
    """A module that the tests imported from outside the installed wheel, as from a checkout."""

    project: str
    """The installed project that provides a module of this name. Empty if there is none."""
    module: str
    origin: str
    """The path that it was loaded from, plus the Python version if another Python loaded it."""


@dataclass(frozen=True, kw_only=True)
class Command(Plain):
    """One command that `wheelgate test` ran."""

    id: str
    name: str
    exit_status: int | None = None
    """The exit status. None if the command never ended, as when the job was cancelled or killed."""
    hides_status: bool = False
    """True for a shell script that hides the tests' exit status, as with `|| true`."""
    imported: Many[str] = ()
    """The projects from which the command successfully imported an installed module."""
    strays: Many[StrayImport] = ()
    """Modules imported from outside their installed project. Only the first few of each project."""
    crashed: Many[str] = ()
    """If a Python process of a shell script crashed, the projects that it had imported."""
    runs: int = 0
    """How many times the command ran pytest or unittest."""
    failed_runs: int = 0
    """How many of the command's pytest or unittest runs failed, crashed or could not start."""
    unrun_tests: int = 0
    """How many tests pytest selected but never ran, as with `-x`."""
    reported_pytest_runs: int = 0
    reported_failed_runs: int | None = None
    """How many failed test runs the command's JUnit reports show. None if it names no report."""

    @property
    def names_report(self) -> bool:
        return self.reported_failed_runs is not None

    @property
    def gap(self) -> str | None:
        """Describe a mismatch between the command's test runs and its JUnit reports, if any."""
        if self.failed_runs > (self.reported_failed_runs or 0):
            return (
                "had a run of pytest or unittest that failed, and no report shows that. Give each "
                "run a report of its own, and name each with --junit or --optional-junit."
            )
        if self.unrun_tests:
            return f"never ran {count(self.unrun_tests, 'selected test')}. Drop -x or --maxfail."
        if self.reported_pytest_runs > self.runs:
            return (
                "has a report of a pytest run that was not watched, so its imports are unknown. "
                "Add to PYTHONPATH without replacing it, or use `wheelgate evidence`."
            )
        return None


@dataclass(frozen=True, kw_only=True)
class Evidence(Upload):
    family: str
    interpreters: Many[str] = ()
    """The Python versions, such as 3.12, of the environments installed into, where known."""
    installed: Many[Installed]
    installs_unknown: bool = False
    """True if a call of the job client could not read what was installed."""
    reports: Many[JUnitReport]
    missing_reports: Many[str] = ()
    """The files and patterns of `--junit` that are known to have matched nothing."""
    skipped_suites: Many[str] = ()
    """For each `--junit` pattern whose tests were all skipped, the name of its first report."""
    failures: Many[FailedTest] = ()
    """The first few failed tests, excluding known failures. `reports` has the full count."""
    listed_passes: ByName[int] = field(default_factory=dict)
    """Maps each `[[known_failure]]` pattern to the number of matching tests that passed."""
    flaky_tests: int = 0
    """How many tests failed, then passed within the job."""
    flaky: Many[FailedTest] = ()
    """The first flaky tests, each with the message of its failure if the report has one."""
    skipped_modules: int | None = None
    """How many modules were skipped whole. Each counts as one skipped test. None if unknown."""
    skipped_module_names: Many[str] = ()
    """The names of the first few modules that were skipped whole."""
    commands: Many[Command] = ()
    wrapped: bool = False
    """True if all of this evidence came from `wheelgate test`, and none from `evidence`."""
    shadow: bool = False
    """True if any tests ran with the Action's `shadow` input. Such evidence permits no release."""
    gpus: Many[str] = ()
    """One entry for each GPU that the runner showed, such as NVIDIA H100 (sm90)."""

    @property
    def labels(self) -> tuple[object, ...]:
        """The values that identify the run, attempt and leg that the evidence is for."""
        run = self.repository, self.run_id, self.run_attempt
        return *run, self.platform, self.python, self.ref, self.family, self.axes

    def extends(self, earlier: "Evidence") -> bool:
        """Whether this evidence includes all of `earlier`, as when the same job has added to it."""
        parts = ("reports", "commands", "installed", "interpreters", "missing_reports")
        return (
            self.labels == earlier.labels
            and self.installs_unknown >= earlier.installs_unknown
            and all(set(getattr(earlier, part)) <= set(getattr(self, part)) for part in parts)
        )

    @property
    def is_red(self) -> bool:
        """True if a test failed, or the tests did not run to their end."""
        ended = self.reports and all(command.exit_status == 0 for command in self.commands)
        ended = ended and not any(command.gap for command in self.commands)
        return bool(self.failed or self.missing_reports or not ended)

    @property
    def failed(self) -> int:
        """The number of failed tests, excluding those that the job excused as known failures."""
        return sum(report.unexcused for report in self.reports)

    @property
    def known_failures(self) -> tuple[str, ...]:
        """The tests that the job excused as known failures. The gate checks them again."""
        return _distinct(tuple(name for report in self.reports for name in report.known))


def combine(earlier: Evidence | None, later: Evidence) -> Evidence:
    """Merge the evidence of two job client calls. For a command in both, the later entry wins."""
    if earlier is None:
        return later
    modules = _distinct(earlier.skipped_module_names + later.skipped_module_names)
    commands = {command.id: command for command in earlier.commands + later.commands}
    return later.replace(
        interpreters=_distinct(earlier.interpreters + later.interpreters),
        installed=_distinct(earlier.installed + later.installed),
        installs_unknown=earlier.installs_unknown or later.installs_unknown,
        reports=earlier.reports + later.reports,
        missing_reports=_distinct(earlier.missing_reports + later.missing_reports),
        skipped_suites=earlier.skipped_suites + later.skipped_suites,
        failures=(earlier.failures + later.failures)[:MAX_FAILURES],
        listed_passes=dict(Counter(earlier.listed_passes) + Counter(later.listed_passes)),
        flaky_tests=earlier.flaky_tests + later.flaky_tests,
        flaky=(earlier.flaky + later.flaky)[:MAX_FAILURES],
        skipped_modules=(earlier.skipped_modules or 0) + (later.skipped_modules or 0),
        skipped_module_names=modules[:NAMED_MODULES],
        commands=tuple(commands.values()),
        wrapped=earlier.wrapped and later.wrapped,
        shadow=earlier.shadow or later.shadow,
        gpus=earlier.gpus or later.gpus,
    )


def _distinct(items: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
