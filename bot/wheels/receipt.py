"""The permanent record of one promotion."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal, Self

from bot.model import Model


class Execution(Model):
    """One time that a job ran."""

    attempt: int
    conclusion: str | None
    url: str
    runner: str | None = None


class LegRecord(Model):
    axes: dict[str, str]
    executions: tuple[Execution, ...]
    tests: int | None = None


class KnownFailures(Model):
    """The tests that failed under one `[[known_failure]]`."""

    issue: str
    until: date
    tests: tuple[str, ...]


class TargetRecord(Model):
    family: str
    outcome: Literal["passed", "bypassed"]
    executions: tuple[Execution, ...] = ()
    """The test job's runs, oldest first. With legs, those of the leg that was retried most."""
    tests: int | None = None
    """How many tests ran, where the job left evidence."""
    legs: tuple[LegRecord, ...] = ()
    """The target's legs. Empty if it has a single test job."""
    flaky: tuple[str, ...] = ()
    """The first tests that failed, then passed within a job."""
    known_failures: tuple[KnownFailures, ...] = ()
    """All tests that failed and were excused, by the policy in force at promotion."""
    wrapped: bool = False
    """`wheelgate test` ran all its tests, so their exit status and their imports are on record."""
    imported: tuple[str, ...] = ()
    """The staged projects that its tests are proven to have imported from their install."""
    gpus: tuple[str, ...] = ()
    """Each kind of GPU that a runner showed, with their number on that runner if above one."""
    bypass_reason: str | None = None
    """What the policy said of the bypass, if the target had one."""
    bypass_until: date | None = None


class ReleasedFile(Model):
    name: str
    url: str
    """The file's URL in the release store."""
    size: int
    sha256: str
    kept: bool = False
    """True if the store already had other bytes under this name, which this run did not test."""
    content_sha256: str | None = None
    """The digest of what installing it leaves. None for an sdist, and in an older receipt."""
    installed_by: tuple[str, ...] | None = None
    """The families whose evidence shows these bytes installed. None if no test left evidence."""
    requires: tuple[str, ...] | None = None
    """The build's other projects that a plain install brings in. None in an older receipt."""
    extras: dict[str, tuple[str, ...]] | None = None
    """The further projects that each extra brings in. None in an older receipt."""
    dependencies: tuple[str, ...] | None = None
    """What a plain install brings in from outside the build. None in an older receipt."""
    gpu_code: tuple[str, ...] | None = None
    """The GPU architectures that it has code for. None if that is not on record."""
    removed_at: datetime | None = None
    """When retention began to delete it. Of a shared file, only the last receipt to go says so."""


class CellRecord(Model):
    platform: str
    python: str
    ref: str
    axes: dict[str, str] = {}
    commit: str | None
    """The PyTorch commit that the build reported."""
    sources: dict[str, str] = {}
    """The commit of each repository that the build reported with `--source`."""
    rewritten_from: str | None = None
    """The release whose files the build job had, by their hashes, and says that it rewrote."""
    builds: tuple[Execution, ...]
    targets: tuple[TargetRecord, ...]
    files: tuple[ReleasedFile, ...] = ()
    without_extras: tuple[str, ...] = ()
    """The extras that cannot be installed, because an onward channel left their wheels behind."""
    removed_at: datetime | None = None
    """When retention ended this cell's release. Files that others share or pin may remain."""

    def with_files(self, released: Iterable[ReleasedFile]) -> Self:
        """Replace the staged files by the released ones. A kept file gets no claim of a test."""
        staged = {(file.name, file.sha256): file for file in self.files}
        untested = () if any(file.installed_by is not None for file in self.files) else None

        def placed(file: ReleasedFile) -> ReleasedFile:
            if same := staged.get((file.name, file.sha256)):
                known = {"installed_by": same.installed_by, "content_sha256": same.content_sha256}
                return file.replace(**known, kept=file.kept or same.kept)
            return file.replace(installed_by=untested)

        return self.replace(files=tuple(map(placed, released)))


class SuiteRecord(Model):
    """The run that tested a release for an onward channel."""

    workflow: str
    run_id: int
    run_url: str
    run_attempt: int
    cells: tuple[CellRecord, ...]
    retries: tuple[str, ...] = ()


class EarlierRelease(Model):
    """An earlier release of the same files, in a channel before this one."""

    receipt_id: str
    channel: str
    actor: str
    reason: str
    promoted_at: datetime
    suite: SuiteRecord | None = None


class Removal(Model):
    """What retention has done to a release. Its cells and files say which of them went."""

    at: datetime
    release_days: int
    finished: bool = False
    """True once every file that is marked as removed has left the pages and the store."""
    spared: tuple[str, ...] = ()
    """The names of the files that stay for now, as pinned or as part of a cell's newest release."""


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
    """The policy that was frozen for the run."""
    current_policy_sha256: str
    """The policy in force at promotion. The run passed both."""
    actor: str
    reason: str
    promoted_at: datetime
    cells: tuple[CellRecord, ...]
    retries: tuple[str, ...] = ()
    """Each re-run that wheelgate asked for: of what, by whom and why."""
    warnings: tuple[str, ...] = ()
    build_id: str | None = None
    """wheelgate's id of the build, which follows from what was asked for."""
    origins: tuple[EarlierRelease, ...] = ()
    """In an onward channel, the earlier releases of these files and this run, oldest first."""
    suite: SuiteRecord | None = None
    removal: Removal | None = None

    def came_from(self, receipt_id: str) -> bool:
        return any(origin.receipt_id == receipt_id for origin in self.origins)

    @property
    def files(self) -> list[ReleasedFile]:
        return [file for cell in self.cells for file in cell.files]
