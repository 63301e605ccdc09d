"""Which channels must pass for a pull request or merge group."""

from bot.github.model import Proposal
from bot.policy.globs import selects
from bot.policy.model import Channel, Policy


def pull_channels(policy: Policy) -> dict[str, Channel]:
    """Return the channels that build or observe pull requests or merge groups."""
    return {
        name: channel
        for name, channel in policy.channels.items()
        if {"pull_request", "merge_group"} & {*channel.on, *channel.observe}
    }


def why_not_needed(channel: Channel, proposal: Proposal) -> str | None:
    """Say why a channel is not required for a pull request or merge group. None if it is.

    If GitHub's list of changed files is incomplete, the channel's `paths` count as matched.
    """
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
