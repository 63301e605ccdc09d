"""Where a release store keeps files, pages and records."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, urlsplit

from bot.errors import BadInput
from bot.wheels.manifest import SEGMENT
from bot.wheels.metadata import project_of

FAMILY = "{family}"


def home_of(store: str) -> str:
    """The store's URL up to the folder whose name depends on the family, with a final slash."""
    if FAMILY not in store:
        return store.rstrip("/") + "/"
    home = store[: store.index(FAMILY)].rpartition("/")[0] + "/"
    if home.endswith("://"):
        raise BadInput(f"{store} has {FAMILY} in its bucket's name. Move it into the path.")
    return home


@dataclass(frozen=True)
class Destination:
    """A release store. Keys are relative to `home`; an index is a key prefix, often empty."""

    store: str
    layout: Literal["flat", "by-project"]
    url: str | None = None
    cloudfront: str | None = None
    """The id of a distribution in front of the store."""

    @property
    def per_family(self) -> bool:
        return FAMILY in self.store

    @property
    def home(self) -> str:
        return home_of(self.store)

    def index(self, family: str) -> str:
        """The key prefix of the index that serves a family."""
        return self._template.replace(FAMILY, family)

    def key(self, index: str, name: str) -> str:
        return index + name if self.layout == "flat" else f"{index}{project_of(name)}/{name}"

    def locate(self, url: str) -> tuple[str, str] | None:
        """The index and key of a receipt's file, or None if it belongs to another destination."""
        key = url.removeprefix(self.home)
        if not self.per_family:
            # A store that was copied or moved still has receipts that name its former place.
            return "", key if key != url else self.key("", url.rpartition("/")[2])
        pattern = re.escape(self._template).replace(re.escape(FAMILY), SEGMENT)
        found = re.match(pattern, key) if key != url else None
        return (found[0], key) if found else None

    def public_path(self, index: str) -> str:
        """The path at which a CDN serves an index, with a final slash."""
        if self.url is None:
            return quote(urlsplit(self.home + index).path)
        pattern = re.escape(self._template).replace(re.escape(FAMILY), f"({SEGMENT})")
        found = re.fullmatch(pattern, index)
        url = self.url.replace(FAMILY, quote(found[1])) if found and self.per_family else self.url
        return urlsplit(url).path.rstrip("/") + "/"

    @property
    def _template(self) -> str:
        return (self.store.rstrip("/") + "/").removeprefix(self.home)


def name_of(key: str) -> str:
    return key.rpartition("/")[2]


def folder_of(index: str, key: str) -> str:
    """The folder of the page that lists a file."""
    return f"{index}{project_of(name_of(key))}/"


def href(index: str, key: str) -> str:
    """The link to a file from its project's page."""
    inside = key.removeprefix(index)
    return quote(inside.partition("/")[2]) if "/" in inside else f"../{quote(inside)}"
