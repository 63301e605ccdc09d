"""The receipt: the permanent record of one promotion."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal, Self

from bot.model import Model


class Execution(Model):
    """One execution of a job, in one attempt of its run."""

    attempt: int
    conclusion: str | None
    url: str
    runner: str | None = None


class LegRecord(Model):
    axes: dict[str, str]
    executions: tuple[Execution, ...]
    tests: int | None = None


class KnownFailures(Model):
    """The failed tests that one `[[known_failure]]` entry excused."""

    issue: str
    until: date
    tests: tuple[str, ...]


class TargetRecord(Model):
    family: str
    outcome: Literal["passed", "bypassed"]
    executions: tuple[Execution, ...] = ()
    """The test job's executions, oldest first. With several legs, those of the most retried leg."""
    tests: int | None = None
    """How many tests ran, where the job left evidence."""
    legs: tuple[LegRecord, ...] = ()
    """The target's legs. Empty if it has a single test job."""
    flaky: tuple[str, ...] = ()
    """The names of the first few tests that failed and then passed within one job."""
    known_failures: tuple[KnownFailures, ...] = ()
    """All tests that failed and were excused, by the policy in force at promotion."""
    wrapped: bool = False
    """True if `wheelgate test` ran all the target's tests, recording exit status and imports."""
    imported: tuple[str, ...] = ()
    """The staged projects that the tests were seen to import from the installed wheels."""
    gpus: tuple[str, ...] = ()
    """The GPU models on the test runners, each with a count if a runner had more than one."""
    bypass_reason: str | None = None
    """The reason that the policy gave for shipping this target untested, if any."""
    bypass_until: date | None = None


class ReleasedFile(Model):
    name: str
    url: str
    """The file's URL in the release store."""
    size: int
    sha256: str
    kept: bool = False
    """True if the store already had a file of this name, with other bytes, and that was kept."""
    content_sha256: str | None = None
    """The digest of the files that the wheel installs. None for an sdist, and in older receipts."""
    installed_by: tuple[str, ...] | None = None
    """The families whose tests installed exactly this file. None if no test left evidence."""
    requires: tuple[str, ...] | None = None
    """The build's other projects that get installed with this file. None in older receipts."""
    extras: dict[str, tuple[str, ...]] | None = None
    """Maps each extra to the build's other projects that it installs. None in older receipts."""
    dependencies: tuple[str, ...] | None = None
    """The file's requirements from outside the build, without extras. None in older receipts."""
    gpu_code: tuple[str, ...] | None = None
    """The GPU architectures that the file has code for. None if they were not recorded."""
    removed_at: datetime | None = None
    """When retention began to delete the file.

    If several receipts list the file, this is set only in the last of them to expire.
    """


class CellRecord(Model):
    platform: str
    python: str
    ref: str
    axes: dict[str, str] = {}
    commit: str | None
    """The source commit that the build reported."""
    sources: dict[str, str] = {}
    """The commit of each repository that the build reported with `--source`."""
    rewritten_from: str | None = None
    """The receipt id of the release that this cell's wheels were repackaged from, if any.

    The originals are matched by hash. That the wheels derive from them is the build job's claim.
    """
    builds: tuple[Execution, ...]
    targets: tuple[TargetRecord, ...]
    files: tuple[ReleasedFile, ...] = ()
    without_extras: tuple[str, ...] = ()
    """The extras that cannot be installed, because an onward channel did not take their wheels."""
    removed_at: datetime | None = None
    """When retention removed this cell. Files that other releases share or pin may remain."""

    def with_files(self, released: Iterable[ReleasedFile]) -> Self:
        """Return a copy that lists the released files in place of the staged ones.

        A file keeps its `installed_by` only if its released bytes are the ones that were staged.
        """
        staged = {(file.name, file.sha256): file for file in self.files}
        untested = () if any(file.installed_by is not None for file in self.files) else None

        def placed(file: ReleasedFile) -> ReleasedFile:
            if same := staged.get((file.name, file.sha256)):
                known = {"installed_by": same.installed_by, "content_sha256": same.content_sha256}
                return file.replace(**known, kept=file.kept or same.kept)
            return file.replace(installed_by=untested)

        return self.replace(files=tuple(map(placed, released)))


class SuiteRecord(Model):
    """The test run that a release passed before it was promoted to an onward channel."""

    workflow: str
    run_id: int
    run_url: str
    run_attempt: int
    cells: tuple[CellRecord, ...]
    retries: tuple[str, ...] = ()


class EarlierRelease(Model):
    """A release of the same files in an earlier channel, from which they were promoted onward."""

    receipt_id: str
    channel: str
    actor: str
    reason: str
    promoted_at: datetime
    suite: SuiteRecord | None = None


class Removal(Model):
    """The progress of retention in deleting a release. Cells and files have `removed_at`."""

    at: datetime
    release_days: int
    finished: bool = False
    """True once every file that is marked as removed has left the pages and the store."""
    spared: tuple[str, ...] = ()
    """The names of files kept for now, since they are pinned or in a cell's newest release."""


class Receipt(Model):
    schema_version: Literal[1] = 1
    id: str
    repository: str
    channel: str
    workflow: str
    run_id: int
    run_url: str
    run_attempt: int
    head_sha: str
    """The commit of the build scripts."""
    policy_sha256: str
    """The SHA-256 of the policy as it stood when the run was dispatched or first seen."""
    current_policy_sha256: str
    """The SHA-256 of the policy in force at promotion. The run passed under both policies."""
    actor: str
    reason: str
    promoted_at: datetime
    cells: tuple[CellRecord, ...]
    retries: tuple[str, ...] = ()
    """A line for each re-run that wheelgate requested: what was re-run, for whom and why."""
    warnings: tuple[str, ...] = ()
    build_id: str | None = None
    """wheelgate's own id for the build that was promoted."""
    origins: tuple[EarlierRelease, ...] = ()
    """In an onward channel, the releases of these files in earlier channels, oldest first."""
    suite: SuiteRecord | None = None
    removal: Removal | None = None

    def came_from(self, receipt_id: str) -> bool:
        return any(origin.receipt_id == receipt_id for origin in self.origins)

    @property
    def files(self) -> list[ReleasedFile]:
        return [file for cell in self.cells for file in cell.files]
