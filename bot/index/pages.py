"""Reading and changing index pages, so that no writer loses another's links.

A page lives at `PROJECT/index.html`. On S3 it has a twin at `PROJECT/`, the address that
installers ask for, which makes a bare bucket a working index.
"""

import posixpath
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from bot.errors import Unavailable
from bot.store.base import PAGE, Blob, Store, TargetChanged
from bot.wheels.layout import Destination
from bot.wheels.long_pages import Edit, Page
from bot.wheels.pages import GENERATOR, Link, with_links

_TRIES = 40
_LONG = 64 * 1024
_EMPTY = Page()

AfterWrite = Callable[[str], object]


def tries(subject: str) -> Iterator[int]:
    """Counts the tries of a conditional write, with a growing pause before each repeat."""
    for attempt in range(_TRIES):
        yield attempt
        time.sleep(random.uniform(0, min(1.0, 0.01 * 2**attempt)))
    raise Unavailable(f"{subject} kept changing during {_TRIES} tries to write it. Try again.")


def links_of(blob: Blob | None) -> list[Link]:
    return Page.parse(blob.data).links() if blob else []


def key_of(folder: str, link: Link) -> str | None:
    """Where a page's link leads. None if that is outside the store."""
    key = posixpath.normpath(folder + link.path)
    return None if ":" in link.path or link.path.startswith("/") or key.startswith("..") else key


def _render(folder: str, page: Page) -> bytes:
    return page.render(folder.rstrip("/").rpartition("/")[2] or "Index")


@dataclass(frozen=True)
class PageCopy:
    """What one key held: the page's own, or its twin's."""

    page: Page = _EMPTY
    etag: str | None = None
    is_foreign: bool = False
    """Another tool wrote it."""


@dataclass(frozen=True)
class SeenPage:
    copies: Sequence[PageCopy]
    merged: Page


@dataclass(frozen=True)
class Pages:
    store: Store
    after_write: AfterWrite = lambda key: None

    def links(self, folder: str) -> list[Link]:
        return self.page(folder).links()

    def page(self, folder: str) -> Page:
        """A page's links together with its twin's."""
        return self.read(folder).merged

    def read(self, folder: str) -> SeenPage:
        copies = self._copies(self.store.page_keys(folder))
        return SeenPage(copies, self._merge(folder, copies))

    def edit(self, folder: str, change: Edit, names: Collection[str] | None = None) -> None:
        """Given `names`, the change sees only those links, which is quicker on a long page."""
        for _ in tries(self.store.url + folder):
            # The twin is read first and written last, so it never gets an older page than it has.
            copies = self._copies(self.store.page_keys(folder)[::-1])[::-1]
            with suppress(TargetChanged):
                self._write(folder, copies, self._merge(folder, copies).edited(change, names))
                return

    def edit_from(
        self, seen: SeenPage, folder: str, change: Edit, names: Collection[str] | None = None
    ) -> None:
        """Like `edit`, without its reads if the page and its twin are still as last seen."""
        own = seen.copies[0]
        new = own.page.edited(change, names)
        if new is not own.page and all(each.page is own.page for each in seen.copies):
            with suppress(TargetChanged):
                self._write(folder, seen.copies, new)
                return
        self.edit(folder, change, names)

    def list_projects(self, index: str, projects: Iterable[str]) -> None:
        """Add projects to the root page, unless someone else maintains it."""
        seen = self.read(index)
        if not any(each.is_foreign for each in seen.copies):
            links = [Link(f"{project}/") for project in projects]
            if any(with_links(old := x.page.links(), links) != old for x in seen.copies):
                self.edit_from(seen, index, lambda page: with_links(page, links))

    def is_dangling(self, folder: str, link: Link) -> bool:
        """Whether the link leads to a file of this store that does not exist."""
        key = key_of(folder, link)
        return key is not None and link.version is not None and self.store.stat(key) is None

    def _copies(self, keys: Sequence[str]) -> list[PageCopy]:
        """Read these keys in turn. Those with the same bytes share one parsed page."""
        copies: list[PageCopy] = []
        last = None
        for key in keys:
            blob = last if last and self._has_etag_of(key, last) else self.store.read(key)
            if blob is None:
                copies.append(PageCopy())
            elif last and last.data == blob.data:
                copies.append(replace(copies[-1], etag=blob.etag))
            else:
                is_foreign = bool(blob.data) and GENERATOR.encode() not in blob.data
                copies.append(PageCopy(Page.parse(blob.data), blob.etag, is_foreign))
            last = blob
        return copies

    def _has_etag_of(self, key: str, long_page: Blob) -> bool:
        """False for a short page, which is as quickly read as asked about."""
        info = self.store.stat(key) if len(long_page.data) > _LONG else None
        return info is not None and (info.etag, info.size) == (long_page.etag, len(long_page.data))

    def _merge(self, folder: str, copies: Sequence[PageCopy]) -> Page:
        page, *twins = (each.page for each in copies)
        for twin in twins:
            if twin is not page and twin.anchors:
                # Another pipeline may write either key. What it has deleted must stay away.
                extra = twin.named(names) if (names := twin.names() - page.names()) else []
                kept = [link for link in extra if not self.is_dangling(folder, link)]
                page = page.edited(partial(_followed_by, kept), names=())
        return page

    def _write(self, folder: str, copies: Sequence[PageCopy], new: Page) -> None:
        data = b""
        for key, old in zip(self.store.page_keys(folder), copies, strict=True):
            if not new.has_the_links_of(old.page):
                self.store.swap(key, data := data or _render(folder, new), old.etag)
                self.after_write(key)


def _followed_by(more: list[Link], links: list[Link]) -> list[Link]:
    return links + more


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
