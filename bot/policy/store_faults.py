"""Checks of a channel's stores."""

from bot.document import Place
from bot.policy.faults import Faults, unknown_placeholders
from bot.policy.model import Channel

_STORES = ("staging", "staging_url", "release", "release_url", "known_good", "known_good_url")


def store_faults(place: Place, channel: Channel) -> Faults:
    known = ["family", "platform", *channel.matrix]
    for key in _STORES:
        yield from unknown_placeholders((*place, key), getattr(channel, key) or "", known)
    if not channel.pages and not channel.release_url:
        yield (*place, "pages"), "needs `release_url`, to tell when a build can be installed."
    yield from _known_good((*place, "known_good"), channel)
    if channel.release and not channel.staging:
        yield (*place, "release"), "needs `staging`, the store that wheels are promoted from."
    if channel.release and channel.staging and channel.release.startswith(channel.staging):
        yield (*place, "release"), "lies inside `staging`, which builds can write to."


def _known_good(place: Place, channel: Channel) -> Faults:
    if not (store := channel.known_good):
        return
    if "{family}" not in store:
        yield place, "must hold {family}, since each family has an index of its own."
    if not (channel.staging and channel.release):
        yield place, "needs `staging` and `release`: it offers only what could be promoted."
    for key in ("staging", "release"):
        home = (getattr(channel, key) or "").partition("{")[0]
        if home and (store.startswith(home) or home.startswith(store.partition("{")[0])):
            yield place, f"overlaps `{key}`. Give it a prefix of its own."
