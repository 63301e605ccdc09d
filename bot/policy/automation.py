"""The policy's tables for what wheelgate does unasked: retries and follow-up runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import Field, StrictBool

from bot.document import Place, Table
from bot.policy.values import Name, Python, WorkflowFile

if TYPE_CHECKING:
    from bot.policy.model import Channel, Policy

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

FOLLOW_UP_PLACEHOLDERS = (
    "family",
    "families",
    "runner",
    "python",
    "ref",
    "platform",
    "channel",
    "id",
    "run_id",
    "sha",
    "source_repository",
    "version",
    "index_url",
)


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
        "Set up *",
        "Initialize containers",
        "Checkout*",
        "Check out*",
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


def version_placeholder(project: str) -> str:
    return f"{project.lower().replace('-', '_').replace('.', '_')}_version"


def faults(policy: "Policy") -> Iterator[tuple[Place, str]]:
    """What is wrong between these tables and the rest of the policy."""
    for name, channel in policy.channels.items():
        variables = policy.variables_of(channel).values()
        if "variable" in channel.on and all(isinstance(each, str) for each in variables):
            yield ("channels", name, "on"), '"variable" needs a variable with `newest` to watch.'
        for index in range(len(channel.follow_ups)):
            yield from _follow_up(policy, channel, ("channels", name, "follow_ups", index), index)


def _follow_up(
    policy: "Policy", channel: "Channel", place: Place, index: int
) -> Iterator[tuple[Place, str]]:
    # The policy's model imports this module, and `references` imports the model.
    from bot.policy.references import unknown, unknown_placeholders

    rule = channel.follow_ups[index]
    workflows = [policy.workflows[name] for name in channel.workflows if name in policy.workflows]
    if any(rule.name == other.name for other in channel.follow_ups[:index]):
        yield (*place, "name"), f"the channel already has a follow-up '{rule.name}'."
    if rule.after == "promotion" and not channel.release:
        yield (*place, "after"), "the channel has no `release`, so it promotes nothing."
    yield from unknown((*place, "families"), "family", rule.families, policy.families)
    yield from unknown((*place, "python"), "Python version", rule.python, channel.python)
    platforms = {workflow.platform for workflow in workflows}
    yield from unknown((*place, "platforms"), "platform", rule.platforms, platforms)
    known = [*FOLLOW_UP_PLACEHOLDERS, *policy.variables_of(channel)]
    known += [version_placeholder(name) for workflow in workflows for name in workflow.packages]
    for key, template in rule.inputs.items():
        yield from unknown_placeholders((*place, "inputs", key), template, known)
