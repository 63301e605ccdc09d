"""Choosing the channel that observes a run, by its workflow, event and title."""

from collections.abc import Iterable
from datetime import datetime

from bot.gate.facts import Run
from bot.model import Model
from bot.policy.model import Policy
from bot.stars import matches


class UnclaimedRun(Model):
    """A run of an observed workflow whose title fits no channel's `run_name`, or several."""

    run_id: int
    url: str
    title: str
    file: str
    created_at: datetime
    watching: tuple[str, ...]
    """The channels that observe the run's workflow and event."""
    fitting: tuple[str, ...]
    """The channels whose `run_name` matches the title."""

    @property
    def reason(self) -> str:
        if self.fitting:
            return f"Its title fits the run_name of {' and '.join(self.fitting)}. One must."
        return f"Its title does not fit the run_name of {' or '.join(self.watching)}."


def _watching(policy: Policy, run: Run) -> dict[str, str]:
    """Map each channel that observes a run's workflow file and event to the workflow's name."""
    return {
        name: workflow
        for name, channel in policy.channels.items()
        for workflow in channel.workflows
        if run.event in channel.observe and policy.workflows[workflow].file == run.file
    }


def _fitting(policy: Policy, run: Run, channels: Iterable[str]) -> list[str]:
    return [name for name in channels if matches(policy.channels[name].run_name or "*", run.title)]


def observer(policy: Policy, run: Run) -> tuple[str, str] | None:
    """Return the channel that observes a run and its workflow's name, if exactly one does."""
    fitting = _fitting(policy, run, watching := _watching(policy, run))
    return (fitting[0], watching[fitting[0]]) if len(fitting) == 1 else None


def unclaimed(policy: Policy, run: Run) -> UnclaimedRun | None:
    if observer(policy, run) or not (watching := _watching(policy, run)):
        return None
    return UnclaimedRun(
        run_id=run.id,
        url=run.url,
        title=run.title,
        file=run.file,
        created_at=run.created_at,
        watching=tuple(watching),
        fitting=tuple(_fitting(policy, run, watching)),
    )
