"""The policy's tables for automatic retries and follow-up runs."""

from typing import Literal

from pydantic import Field, StrictBool

from bot.document import Table
from bot.policy.values import Name, Python, WorkflowFile

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


class Retry(Table):
    """Which failed jobs are re-run automatically."""

    on: tuple[Literal["infrastructure", "flaky"], ...] = ("infrastructure", "flaky")
    """The kinds of failure that are re-run. `[]` turns automatic retries off."""
    per_job: int = Field(default=2, ge=0, strict=True)
    """How often one job may be re-run."""
    per_run: int = Field(default=6, ge=0, le=40, strict=True)
    """How many further attempts one run may get, up to 40."""
    per_day: int = Field(default=100, ge=0, strict=True)
    """How many jobs of this channel may be re-run in one day (UTC)."""
    setup_steps: tuple[str, ...] = (
        "Set up job",
        "Set up runner",
        "Initialize containers",
        "Checkout",
        "Run actions/checkout@*",
        "Run actions/setup-*",
        "Run actions/download-artifact@*",
    )
    """Steps whose failure counts as an infrastructure failure; `*` stands for any text."""
    queue_minutes: int = Field(default=360, ge=1, strict=True)
    """A job that waits more than this many minutes for a runner is reported as stuck."""
    cancel_stuck: StrictBool = False
    """Cancel and retry a run stuck past `queue_minutes`, once no job runs and if budgets allow."""
    cancel_hopeless: StrictBool = False
    """Cancel a run that cannot pass the gate even with automatic retries, to free its runners."""


class FollowUp(Table):
    """A run to dispatch after a build or a promotion."""

    name: Name
    """The name of the follow-up's check. It must be unique in the channel."""
    file: WorkflowFile
    """The workflow's file name in .github/workflows."""
    after: Literal["build", "promotion"] = "build"
    """Dispatch after a cell's successful build, even if its tests fail, or after its release."""
    per: Literal["cell", "promotion"] = "cell"
    """One run per cell, or one per promotion, which `{receipt}` and onward channels need."""
    families: tuple[Name, ...] = ()
    """Only for these families. If an input uses `{family}` or `{runner}`, each gets its own run."""
    only_bypassed: StrictBool = False
    """Only for families that ship untested."""
    python: tuple[Python, ...] = ()
    """Only for these Python versions."""
    refs: tuple[str, ...] = ()
    """Only for these refs; `*` stands for any text."""
    platforms: tuple[Name, ...] = ()
    """Only on these platforms."""
    cadence: Literal["always", "daily", "weekly"] = "always"
    """Dispatch for every build of a cell, or only its first each day or week (UTC, from Monday)."""
    weekdays: tuple[Weekday, ...] = ()
    """Only on these days (UTC): of the build's start or, if `per` is "promotion", the release."""
    inputs: dict[str, str] = {}
    """The dispatch inputs."""
