"""The fields that manifests and evidence have in common."""

from dataclasses import dataclass, field
from typing import Literal

from bot.plain import ByName, Plain

ONLY_FAMILY = "wheels"
"""The family name that records and targets use if the policy has no `[families]`."""


@dataclass(frozen=True, kw_only=True)
class Upload(Plain):
    """The base of manifests and evidence: the run, job and cell that uploaded the record.

    The job is included because GitHub does not record which job uploaded an artifact.
    """

    schema_version: Literal[1] = 1
    repository: str
    run_id: int
    run_attempt: int
    check_run_id: int | None = None
    """The id of the job's check run, or None if the job did not know it."""
    runner: str | None = None
    """The name of the job's runner, or None if the job did not know it."""
    platform: str
    python: str
    ref: str
    axes: ByName[str] = field(default_factory=dict)
    """The values of `--axis`: the cell's `matrix` axes and, in evidence, its `test_matrix` keys."""
