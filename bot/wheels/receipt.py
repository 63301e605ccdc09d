"""The permanent record of one promotion."""

from datetime import datetime
from typing import Literal

from bot.model import Model


class Execution(Model):
    """One time that a job ran."""

    attempt: int
    conclusion: str | None
    url: str
    runner: str | None = None


class TargetRecord(Model):
    family: str
    outcome: Literal["passed", "bypassed"]
    executions: tuple[Execution, ...] = ()
    """Oldest first, so every one but the last was retried."""
    tests: int | None = None
    """How many tests ran, where the job left evidence."""


class ReleasedFile(Model):
    name: str
    url: str
    """Its place in the release store."""
    size: int
    sha256: str
    kept: bool = False
    """The store already held other bytes under this name. This run did not test them."""


class CellRecord(Model):
    platform: str
    python: str
    ref: str
    commit: str | None
    """The PyTorch commit that the build reported."""
    builds: tuple[Execution, ...]
    targets: tuple[TargetRecord, ...]
    files: tuple[ReleasedFile, ...] = ()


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
