"""Reading and changing index pages, so that no writer loses another's links.

A page lives at `PROJECT/index.html`. On S3 it has a twin at `PROJECT/`, the address that
installers ask for, which makes a bare bucket a working index.
"""

import posixpath
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from bot.errors import Unavailable
from bot.store.base import Blob, Store, TargetChanged
from bot.wheels.layout import Destination
from bot.wheels.pages import GENERATOR, Link, parse_page, render_page, with_links

PAGE = "index.html"
_TRIES = 40

Edit = Callable[[list[Link]], list[Link]]
AfterWrite = Callable[[str], object]


def tries(subject: str) -> Iterator[int]:
    """Counts the tries of a conditional write, with a growing pause before each repeat."""
    for attempt in range(_TRIES):
        yield attempt
        time.sleep(random.uniform(0, min(1.0, 0.01 * 2**attempt)))
    raise Unavailable(f"{subject} kept changing during {_TRIES} tries to write it. Try again.")


def links_of(blob: Blob | None) -> list[Link]:
    return parse_page(blob.data.decode(errors="replace")) if blob else []


def key_of(folder: str, link: Link) -> str | None:
    """Where a page's link leads. None if that is outside the store."""
    key = posixpath.normpath(folder + link.path)
    return None if ":" in link.path or link.path.startswith("/") or key.startswith("..") else key


def _render(folder: str, links: Iterable[Link]) -> bytes:
    return render_page(folder.rstrip("/").rpartition("/")[2] or "Index", links).encode()


@dataclass(frozen=True)
class Pages:
    store: Store
    after_write: AfterWrite = lambda key: None

    def keys(self, folder: str) -> list[str]:
        at_bucket_root = not folder and self.store.url.count("/") == 3
        twin = self.store.serves_folders and not at_bucket_root
        return [folder + PAGE, folder] if twin else [folder + PAGE]

    def links(self, folder: str) -> list[Link]:
        return self.read(folder)[1]

    def read(self, folder: str) -> tuple[Blob | None, list[Link]]:
        """The page as it is stored, and its links together with its twin's."""
        blobs = [self.store.read(key) for key in self.keys(folder)]
        return blobs[0], self._merge(folder, blobs)

    def overwrite(self, folder: str, links: Iterable[Link]) -> None:
        """Write a page unconditionally, which is safe only if it has one writer."""
        data = _render(folder, links)
        for key in self.keys(folder):
            self.store.put(key, data)

    def edit(self, folder: str, change: Edit) -> None:
        keys = self.keys(folder)
        for _ in tries(self.store.url + folder):
            # The twin is read first and written last, so it never gets an older page than it has.
            blobs = [self.store.read(key) for key in reversed(keys)][::-1]
            links = change(self._merge(folder, blobs))
            with suppress(TargetChanged):
                for key, blob in zip(keys, blobs, strict=True):
                    if links != links_of(blob):
                        self._swap(key, _render(folder, links), blob)
                return

    def edit_from(self, seen: Blob | None, folder: str, change: Edit) -> None:
        """Like `edit`, without its reads if the page and its twin are still as last seen."""
        before = links_of(seen)
        if (links := change(before)) != before:
            data = _render(folder, links)
            with suppress(TargetChanged):
                for key in self.keys(folder):
                    self._swap(key, data, seen)
                return
        self.edit(folder, change)

    def list_projects(self, index: str, projects: Iterable[str]) -> None:
        """Add projects to the root page, unless someone else maintains it."""
        blobs = [self.store.read(key) for key in self.keys(index)]
        if not any(blob and blob.data and GENERATOR.encode() not in blob.data for blob in blobs):
            links = [Link(f"{project}/") for project in projects]
            self.edit_from(blobs[0], index, lambda page: with_links(page, links))

    def is_dangling(self, folder: str, link: Link) -> bool:
        """Whether the link leads to a file of this store that does not exist."""
        key = key_of(folder, link)
        return key is not None and link.version is not None and self.store.stat(key) is None

    def _merge(self, folder: str, blobs: list[Blob | None]) -> list[Link]:
        page, *twins = blobs
        links = links_of(page)
        for twin in twins:
            if twin and (page is None or twin.data != page.data):
                # Another pipeline may write either key. What it has deleted must stay away.
                names = {link.name for link in links}
                extra = [link for link in links_of(twin) if link.name not in names]
                links += [link for link in extra if not self.is_dangling(folder, link)]
        return links

    def _swap(self, key: str, data: bytes, seen: Blob | None) -> None:
        self.store.swap(key, data, seen.etag if seen else None)
        self.after_write(key)


def refresh_cdn(destination: Destination, pages: Iterable[tuple[str, str]]) -> None:
    """Invalidate the page of each (index, project), and its index's root."""
    if not (destination.cloudfront and destination.pages):
        return
    from bot.store.aws import invalidate  # boto3 is slow to import.

    folders = set()
    for index, project in pages:
        root = destination.public_path(index)
        folders |= {root, f"{root}{project}/"}
    invalidate(destination.cloudfront, sorted(folders | {folder + PAGE for folder in folders}))
