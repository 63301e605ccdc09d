"""Inheritance and checks for onward channels, which take another channel's releases by `from`."""

from bot.document import KeyPath
from bot.policy.faults import Faults, unknown
from bot.policy.model import Channel, Policy
from bot.policy.plan import workflows_of

SUITE_PLACEHOLDERS = ("receipt", "index_url", "version")
_BUILDING_KEYS = (
    *("on", "observe", "schedule", "trusted_actors", "ship_tags", "paths", "labels", "matrix"),
    *("scope", "allow_fewer_families", "staging", "staging_url", "known_good", "rewrites"),
)


def chain_faults(policy: Policy) -> Faults:
    """Check each channel's `from` chain, which must be valid before settings are inherited."""
    paths: dict[tuple[str, str], str] = {}
    for name, channel in policy.channels.items():
        place: KeyPath = ("channels", name)
        if channel.takes_from is None:
            lacking = (key for key in ("workflows", "python") if not getattr(channel, key))
            yield from (((*place, key), "is required.") for key in lacking)
            continue
        yield from unknown((*place, "from"), "channel", [channel.takes_from], policy.channels)
        if name in policy.upstream(name):
            yield (*place, "from"), "leads back to this channel."
        elif (twin := paths.setdefault(_receipt_id_parts(policy, name), name)) != name:
            yield place, f"would give its receipts the same ids as '{twin}'. Rename one."
        for key in (key for key in _BUILDING_KEYS if key in channel.model_fields_set):
            yield (*place, key), "is not for a channel with `from`, which builds nothing."


def _receipt_id_parts(policy: Policy, name: str) -> tuple[str, str]:
    """Return the building channel of a `from` chain, and the chain's suffix to receipt ids."""
    *onward, building = name, *policy.upstream(name)
    return building, "-".join(reversed(onward))


def with_inherited(policy: Policy) -> Policy:
    """Copy scope, axes, and any unset Pythons and refs to each channel from its `from` channel."""
    channels = dict(policy.channels)
    for name in sorted(channels, key=lambda name: len(policy.upstream(name))):
        if origin := channels.get((channel := channels[name]).takes_from or ""):
            own = channel if channel.refs or channel.sources else origin
            channels[name] = channel.replace(
                python=channel.python or origin.python,
                refs=own.refs,
                sources=own.sources,
                matrix=origin.matrix,
                scope=origin.scope,
            )
    return policy.replace(channels=channels)


def _building_faults(policy: Policy, place: KeyPath, channel: Channel) -> Faults:
    for key in sorted({"soak_hours", "suite_python"} & channel.model_fields_set):
        yield (*place, key), "has no effect without `from`."
    if channel.rewrites:
        releasing = ((name, other) for name, other in policy.channels.items() if other.release)
        others = [name for name, other in releasing if other is not channel]
        yield from unknown((*place, "rewrites"), "release channel", [channel.rewrites], others)
        if channel.known_good or not channel.release:
            yield (*place, "rewrites"), "needs `release`, and cannot have `known_good`."


def onward_faults(policy: Policy, place: KeyPath, channel: Channel) -> Faults:
    if channel.takes_from is None:
        yield from _building_faults(policy, place, channel)
        return
    if channel.suite_python and not (channel.workflows and channel.suite_python in channel.python):
        fault = "needs `workflows`, and must be in the channel's `python`."
        yield (*place, "suite_python"), fault
    origin = policy.channels[channel.takes_from]
    if not (channel.release and origin.release):
        yield (*place, "from"), "needs `release`, here and in that channel."
    elif channel.destination.home == origin.destination.home:
        yield (*place, "release"), "must lie in another folder than that of the channel before it."
    elif channel.destination.per_family and not origin.destination.per_family:
        yield (*place, "release"), "has {family}, and the channel before it has not."
    if channel.workflows and not origin.release_url:
        yield (*place, "workflows"), "need `release_url` in the channel before, to install from."
    for name, workflow in workflows_of(policy, channel).items():
        if workflow.inputs is None:
            yield (*place, "workflows"), f"'{name}' has no `inputs`, so it cannot be dispatched."
        elif workflow.build_job:
            yield (*place, "workflows"), f"'{name}' has a build_job, and must build nothing."
