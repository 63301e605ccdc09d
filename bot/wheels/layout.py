"""The keys and URLs of the files and pages in a release store."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import quote, urlsplit

from bot.errors import BadInput
from bot.wheels.manifest import PLACEHOLDER, SEGMENT, fill_path
from bot.wheels.metadata import project_of

FAMILY = "{family}"


def home_of(store: str) -> str:
    """Return a store's fixed root: its URL up to the first folder that has a placeholder."""
    if not (first := PLACEHOLDER.search(store)):
        return store.rstrip("/") + "/"
    home = store[: first.start()].rpartition("/")[0] + "/"
    if home.endswith("://"):
        raise BadInput(f"{store} has {first[0]} in its bucket's name. Move it into the path.")
    return home


@lru_cache(maxsize=256)
def path_pattern(template: str) -> re.Pattern[str]:
    """Compile a path with placeholders into a pattern that has a group for each of them."""
    return re.compile(f"({SEGMENT})".join(map(re.escape, PLACEHOLDER.split(template)[::2])))


@dataclass(frozen=True)
class Destination:
    """A release store and its layout.

    File keys are relative to `home`. An `index` argument is the key prefix of one package index in
    the store, and is empty if the store has only one.
    """

    store: str
    layout: Literal["flat", "by-project"]
    url: str | None = None
    cloudfront: str | None = None
    """The id of the CloudFront distribution that serves the store."""
    pages: bool = True
    """False if another tool writes the index pages."""

    @property
    def per_family(self) -> bool:
        return FAMILY in self.store

    @property
    def home(self) -> str:
        return home_of(self.store)

    def index(self, values: Mapping[str, str]) -> str:
        """Return the key prefix of the package index for these family, platform and axis values."""
        return fill_path(self._template, values)

    def key(self, index: str, name: str) -> str:
        return index + name if self.layout == "flat" else f"{index}{project_of(name)}/{name}"

    def locate(self, url: str) -> tuple[str, str] | None:
        """Return the index prefix and key of a file's URL, or None if it is not in this store."""
        key = url.removeprefix(self.home)
        if not self._template:
            # A store that was copied or moved still has receipts that name its former place.
            return "", key if key != url else self.key("", url.rpartition("/")[2])
        found = path_pattern(self._template).match(key) if key != url else None
        return (found[0], key) if found else None

    def page_of(self, key: str) -> str | None:
        """Return the folder of the project page for a file's key, or None if it fits no index."""
        place = self.locate(self.home + key)
        return folder_of(*place) if place else None

    def public_path(self, index: str) -> str:
        """The path at which a CDN serves an index, with a final slash."""
        if self.url is None:
            return quote(urlsplit(self.home + index).path)
        url = self.url
        if found := path_pattern(self._template).fullmatch(index):
            # Whole folders first: in `{cuda}-{platform}`, the text does not tell where one ends.
            folders = dict(zip(self._template.split("/"), index.split("/"), strict=True))
            url = "/".join(folders.get(folder, folder) for folder in url.split("/"))
            names = PLACEHOLDER.findall(self._template)
            url = fill_path(url, dict(zip(names, found.groups(), strict=True)))
        return quote(urlsplit(url).path.rstrip("/"), safe="/%") + "/"

    @property
    def _template(self) -> str:
        return (self.store.rstrip("/") + "/").removeprefix(self.home)


def name_of(key: str) -> str:
    return key.rpartition("/")[2]


def folder_of(index: str, key: str) -> str:
    """Return the folder of the project page that links to the file with this store key."""
    return f"{index}{project_of(name_of(key))}/"


def href(index: str, key: str) -> str:
    """Return the relative URL by which a project's page links to the file at `key`."""
    inside = key.removeprefix(index)
    return quote(inside.partition("/")[2]) if "/" in inside else f"../{quote(inside)}"
