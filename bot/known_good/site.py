"""The store locations and URLs of a channel's known-good indexes and of their wheels."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, urlsplit

from bot.known_good.model import Entry
from bot.policy.model import Channel, Policy
from bot.policy.patterns import fill
from bot.store.base import Store
from bot.store.urls import open_store
from bot.wheels.layout import Destination, path_pattern
from bot.wheels.manifest import Manifest


@dataclass(frozen=True)
class Site:
    """The locations of a channel's known-good indexes: prefixes of `store`, like `gfx1151/`."""

    policy: Policy
    name: str

    @property
    def channel(self) -> Channel:
        return self.policy.channels[self.name]

    @property
    def devices(self) -> dict[str, tuple[str, ...]]:
        return {name: family.devices for name, family in self.policy.families.items()}

    @cached_property
    def destination(self) -> Destination:
        channel = self.channel
        assert channel.known_good
        url = channel.known_good_url
        same_host = url and urlsplit(url).netloc == urlsplit(channel.release_url or "").netloc
        cdn = channel.cloudfront_distribution if same_host else None
        return Destination(channel.known_good, "by-project", url, cdn)

    @property
    def store(self) -> Store:
        return open_store(self.destination.home)

    def index(self, entry: Entry) -> str:
        return self.destination.index(_values(entry))

    def is_index(self, prefix: str) -> bool:
        """Whether a key prefix is an index of this channel. Channels may share a store."""
        return bool(path_pattern(self.destination.index({})).fullmatch(prefix))

    def index_url(self, entry: Entry) -> str:
        return _served(self.destination.store, self.channel.known_good_url, _values(entry))

    def release_index(self, entry: Entry) -> tuple[str, str]:
        """Return the store and the URL of the release index to which a build would be promoted."""
        store, values = self.channel.destination.store, _values(entry)
        return _folder(store, values), _served(store, self.channel.release_url, values)

    def staged_url(self, build: Manifest | Entry, values: dict[str, str]) -> str:
        """Return a staged build's URL, from the policy and never from the build's own claim."""
        staging = _folder(self.channel.staging or "", values)
        if self.channel.staging_url and build.location.startswith(staging):
            inside = quote(build.location.removeprefix(staging))
            return _folder(self.channel.staging_url, values) + inside
        return open_store(build.location).public_url

    def served(self, entry: Entry) -> Entry:
        """Return the entry with its URL under the current policy, unless `staging` has moved."""
        values = _values(entry)
        is_inside = entry.location.startswith(_folder(self.channel.staging or "", values))
        return entry.replace(url=self.staged_url(entry, values)) if is_inside else entry


def sites_of(policy: Policy) -> list[Site]:
    return [Site(policy, name) for name, channel in policy.channels.items() if channel.known_good]


def _values(entry: Entry) -> dict[str, str]:
    return entry.cell.values | {"family": entry.family}


def _folder(template: str, values: dict[str, str]) -> str:
    return fill(template, values).rstrip("/") + "/"


def _served(store: str, url: str | None, values: dict[str, str]) -> str:
    return _folder(url, values) if url else open_store(_folder(store, values)).public_url
