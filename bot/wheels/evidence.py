"""What a test job installed, and how its tests went."""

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
    """The file that was installed. It and `url` are empty without an install report."""
    url: str
    sha256: str | None
    content_sha256: str | None = None
    """The digest of its installed files, to compare with that of a staged wheel's members."""


@dataclass(frozen=True, kw_only=True)
class FailedTest(Plain):
    name: str
    message: str
    listable: bool = False
    """A watched pytest or unittest saw it fail in a way that a known failure can excuse."""


@dataclass(frozen=True, kw_only=True)
class JUnitReport(Plain):
    """The totals of one JUnit file. `tests` includes the skipped ones; `failed`, the errors.

    A test that was tried several times counts once, in the file of the try that decides. A command
    that is itself the test, or that failed while its files show no failure, has an entry too.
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
    """How long before the evidence it was last written. None if that is unknown."""
    stamp: str | None = None
    """Identifies the file as it was read, so that a later call does not count it again."""
    known: Many[str] = ()
    """All those of the `failed` tests that the job's policy listed as known failures."""

    @property
    def unexcused(self) -> int:
        return max(self.failed - len(self.known), 0)

    @property
    def lacks_cases(self) -> bool:
        """True if it must hold a test case, and is known to hold none and no failure."""
        return self.cases == 0 and not self.optional and not self.failed


@dataclass(frozen=True, kw_only=True)
class StrayImport(Plain):
    """A module that the tests did not load from an install."""

    project: str
    """The installed project that it belongs to. Empty if none has such a module."""
    module: str
    origin: str
    """Its file and, if that was not the environment's, the version of the Python that loaded it."""


@dataclass(frozen=True, kw_only=True)
class Command(Plain):
    """One command that `wheelgate test` ran."""

    id: str
    name: str
    exit_status: int | None = None
    """None if it did not run to its end, as when the job was cancelled or wheelgate was killed."""
    hides_status: bool = False
    """True for a shell script that hides the tests' exit status, as with `|| true`."""
    imported: Many[str] = ()
    """The projects of which it loaded an installed module without an error."""
    strays: Many[StrayImport] = ()
    """The first few modules of each project that were not loaded from its install."""
    crashed: Many[str] = ()
    """The projects that a Python process of a script had loaded, if it did not end normally."""
    runs: int = 0
    """How often it ran pytest or unittest."""
    failed_runs: int = 0
    """How many of its runs failed, crashed or could not start."""
    unrun_tests: int = 0
    """How many tests pytest selected that no run reached, as after `-x`."""
    reported_pytest_runs: int = 0
    reported_failed_runs: int | None = None
    """How many runs with a failure its reports show. None if it names no report."""

    @property
    def names_report(self) -> bool:
        return self.reported_failed_runs is not None

    @property
    def gap(self) -> str | None:
        """Describe what its reports omit of its pytest and unittest runs, with the fix, or None."""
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
    """The versions, such as 3.12, of the Pythons that were installed into, where that is known."""
    installed: Many[Installed]
    installs_unknown: bool = False
    """True if a call of the job client could not read what was installed."""
    reports: Many[JUnitReport]
    missing_reports: Many[str] = ()
    """The files and patterns of `--junit` that are known to have matched nothing."""
    skipped_suites: Many[str] = ()
    """The first report of each `--junit` pattern whose reports show only skipped tests."""
    failures: Many[FailedTest] = ()
    """The first failing tests that are no known failures. The reports hold the full count."""
    listed_passes: ByName[int] = field(default_factory=dict)
    """By the pattern of a known failure, how many of its tests passed."""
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
    """True if it is all from `wheelgate test`, whose commands then account for every report."""
    shadow: bool = False
    """True if the Action's `shadow` input ran some of the tests. Such evidence releases nothing."""
    gpus: Many[str] = ()
    """One entry for each GPU that the runner showed, such as NVIDIA H100 (sm90)."""

    @property
    def labels(self) -> tuple[object, ...]:
        """The values that identify the run, attempt and leg that the evidence is for."""
        run = self.repository, self.run_id, self.run_attempt
        return *run, self.platform, self.python, self.ref, self.family, self.axes

    def extends(self, earlier: "Evidence") -> bool:
        """Whether this evidence contains all of an earlier one, as after a job's next call."""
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
        """How many tests failed that the job did not excuse."""
        return sum(report.unexcused for report in self.reports)

    @property
    def known_failures(self) -> tuple[str, ...]:
        """The tests that the job excused. Only the gate's own policies can confirm that."""
        return _distinct(tuple(name for report in self.reports for name in report.known))


def combine(earlier: Evidence | None, later: Evidence) -> Evidence:
    """Add a call's evidence to that of earlier calls. Only a command's own entry is replaced."""
    if earlier is None:
        return later
    modules = _distinct(earlier.skipped_module_names + later.skipped_module_names)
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
        commands=tuple(
            {command.id: command for command in earlier.commands + later.commands}.values()
        ),
        wrapped=earlier.wrapped and later.wrapped,
        shadow=earlier.shadow or later.shadow,
        gpus=earlier.gpus or later.gpus,
    )


def _distinct(items: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
