"""A commit that someone asks to merge, and the channels that must pass for it."""

from pydantic import AwareDatetime

from bot.model import Model
from bot.policy.globs import selects
from bot.policy.model import Channel, Policy


class Changes(Model):
    """The files that a proposal touches."""

    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """A renamed file's old path is among these."""
    complete: bool = False
    """False where GitHub cut the list short."""

    @property
    def paths(self) -> tuple[str, ...]:
        return self.written + self.removed


class Proposal(Model):
    """A pull request, or a merge group."""

    number: int | None
    """None for a merge group."""
    sha: str
    repository: str
    """Where the head is, in lower case. Empty for a fork that was deleted."""
    branch: str
    base: str
    fork: bool = False
    open: bool = True
    labels: tuple[str, ...] = ()
    author: str = ""
    title: str = ""
    body: str = ""
    updated_at: AwareDatetime | None = None
    changed_files: int | None = None
    changes: Changes = Changes()

    @property
    def event(self) -> str:
        return "merge_group" if self.number is None else "pull_request"


def pull_channels(policy: Policy) -> dict[str, Channel]:
    """The channels that have to do with pull requests or merge groups."""
    return {
        name: channel
        for name, channel in policy.channels.items()
        if {"pull_request", "merge_group"} & {*channel.on, *channel.observe}
    }


def why_not_needed(channel: Channel, proposal: Proposal) -> str | None:
    """None if the channel must pass. A file list that is cut short may hide any path."""
    if "pull_request" not in channel.on and proposal.event not in channel.observe:
        return f"it does not observe {proposal.event} runs"
    labels = {label.casefold() for label in proposal.labels}
    if channel.labels and not labels & {label.casefold() for label in channel.labels}:
        return f"it needs the label {' or '.join(map(repr, channel.labels))}"
    changes = proposal.changes
    touched = not changes.complete or any(selects(channel.paths, path) for path in changes.paths)
    if channel.paths and not touched:
        return f"no changed file matches {', '.join(channel.paths)}"
    return None
