"""The policy's tables for what wheelgate does unasked: retries and follow-up runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from bot.document import Place, Table
from bot.policy.values import WorkflowFile

if TYPE_CHECKING:
    from bot.policy.model import Policy


class Retry(Table):
    """Which failed jobs are re-run without being asked."""

    per_job: int = Field(default=2, ge=0, strict=True)
    """How often one job may be re-run."""


class FollowUp(Table):
    """A run to dispatch after a build or a promotion."""

    file: WorkflowFile
    """Its workflow's name in .github/workflows."""


def faults(policy: "Policy") -> Iterator[tuple[Place, str]]:
    """What is wrong between these tables and the rest of the policy."""
    yield from ()
