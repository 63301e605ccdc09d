"""The policy's tables for what wheelgate does unasked: retries and follow-up runs."""

from typing import Literal

from pydantic import Field, StrictBool

from bot.document import Table
from bot.policy.values import Name, Python, WorkflowFile

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


class Retry(Table):
    """Which failed jobs are re-run without being asked."""

    on: tuple[Literal["infrastructure", "flaky"], ...] = ("infrastructure", "flaky")
    """The kinds of failure that are re-run."""
    per_job: int = Field(default=2, ge=0, strict=True)
    """How often one job may be re-run."""
    per_run: int = Field(default=6, ge=0, le=40, strict=True)
    """How many further attempts one run may get."""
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
    """Steps whose failure is the infrastructure's; `*` stands for any text."""
    queue_minutes: int = Field(default=360, ge=1, strict=True)
    """A job that waits longer for a runner is reported."""
    cancel_stuck: StrictBool = False
    """Cancel a run with such a job once nothing else in it runs, and re-run its unfinished jobs."""
    cancel_hopeless: StrictBool = False
    """Cancel a run that no automatic retry can get through the gate, to free its runners."""


class FollowUp(Table):
    """A run to dispatch after a build or a promotion."""

    name: Name
    """What its check is called. It is unique in the channel."""
    file: WorkflowFile
    """Its workflow's name in .github/workflows."""
    after: Literal["build", "promotion"] = "build"
    """Whether it follows a cell's successful build, whatever the tests say, or its release."""
    per: Literal["cell", "promotion"] = "cell"
    """A run for each cell, or one for a whole promotion, which gets `{receipt}`."""
    families: tuple[Name, ...] = ()
    """Only for these families. If an input holds `{family}` or `{runner}`, each gets a run."""
    only_bypassed: StrictBool = False
    """Only for families that ship untested."""
    python: tuple[Python, ...] = ()
    """Only for these Python versions."""
    refs: tuple[str, ...] = ()
    """Only for these refs; `*` stands for any text."""
    platforms: tuple[Name, ...] = ()
    """Only on these platforms."""
    cadence: Literal["always", "daily", "weekly"] = "always"
    """For every build of a cell, or for its first of each day or week (UTC, from Monday)."""
    weekdays: tuple[Weekday, ...] = ()
    """Only for builds that were started on these days (UTC)."""
    inputs: dict[str, str] = {}
    """The dispatch inputs."""
