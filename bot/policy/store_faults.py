"""Checks of a channel's stores."""

from bot.document import KeyPath
from bot.policy.faults import Faults, unknown_placeholders
from bot.policy.model import Channel, Policy
from bot.policy.patterns import placeholders

_STORES = ("staging", "staging_url", "release", "release_url", "known_good", "known_good_url")


def store_faults(place: KeyPath, channel: Channel) -> Faults:
    known = ["family", "platform", *channel.matrix]
    for key in _STORES:
        yield from unknown_placeholders((*place, key), getattr(channel, key) or "", known)
    for key in ("release", "known_good"):
        store, url = getattr(channel, key), getattr(channel, f"{key}_url")
        if url and (lost := set(placeholders(store or "")) - {"family", *placeholders(url)}):
            yield (*place, f"{key}_url"), f"must hold {{{min(lost)}}}, as `{key}` does."
    if not channel.pages and not channel.release_url:
        yield (*place, "pages"), "needs `release_url`, to tell when a build can be installed."
    if channel.release and not (channel.staging or channel.takes_from):
        yield (*place, "release"), "needs `staging`, the store that wheels are promoted from."
    if channel.release and channel.staging and channel.release.startswith(channel.staging):
        yield (*place, "release"), "lies inside `staging`, which builds can write to."


def pages_faults(policy: Policy) -> Faults:
    """Check that channels which share a release store agree on who writes its pages."""
    generated = {other.release: name for name, other in policy.channels.items() if not other.pages}
    for name, channel in policy.channels.items():
        if channel.release and channel.pages and (other := generated.get(channel.release)):
            fault = f"is also that of channel '{other}', which has `pages = false`. Set it in both."
            yield ("channels", name, "release"), fault


def known_good_faults(policy: Policy) -> Faults:
    for name, channel in policy.channels.items():
        if not (store := channel.known_good):
            continue
        place = ("channels", name, "known_good")
        if policy.has_families and "{family}" not in store:
            yield place, "must hold {family}, since each family has an index of its own."
        if not (channel.staging and channel.release):
            yield place, "needs `staging` and `release`: it offers only what could be promoted."
        others = (
            (f"`{key}` of channel '{other}'", getattr(owner, key))
            for other, owner in policy.channels.items()
            for key in ("staging", "release", "known_good")
            if (other, key) != (name, "known_good")
        )
        if clash := next((what for what, url in others if url and _overlap(store, url)), None):
            yield place, f"overlaps {clash}. Give it a prefix of its own."


def _overlap(one: str, other: str) -> bool:
    """Whether two store URLs may overlap: one is a prefix of the other, up to any placeholder."""
    short, long = sorted((url.partition("{")[0] for url in (one, other)), key=len)
    return long.startswith(short)
