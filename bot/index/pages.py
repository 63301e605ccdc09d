"""Reading and writing index pages. A write keeps other tools' links.

A page lives at `PROJECT/index.html`. On S3 it has a twin at `PROJECT/`, the address that
installers ask for, which makes a bare bucket a working index.
"""

import posixpath
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from bot.errors import Unavailable
from bot.index.diff import Change, WantedPage, diff, due_first
from bot.store.base import PAGE, WORKERS, Blob, Store, TargetChanged, in_parallel
from bot.wheels.layout import Destination
from bot.wheels.long_pages import Page
from bot.wheels.pages import GENERATOR, Link

_TRIES = 40
_LONG = 64 * 1024
_EMPTY = Page()

Wanted = Mapping[str, WantedPage]
"""What each index page should show, by the page's folder."""


def tries(subject: str) -> Iterator[int]:
    """Yield the attempts of a conditional write, with backoff. Raises Unavailable at the end."""
    for attempt in range(_TRIES):
        yield attempt
        time.sleep(random.uniform(0, min(1.0, 0.01 * 2**attempt)))
    raise Unavailable(f"{subject} kept changing during {_TRIES} tries to write it. Try again.")


def key_of(folder: str, link: Link) -> str | None:
    """Return the store key that a page's link points to, or None if it points outside the store."""
    key = posixpath.normpath(folder + link.path)
    return None if ":" in link.path or link.path.startswith("/") or key.startswith("..") else key


@dataclass(frozen=True)
class PageCopy:
    """An index page as read from one of its two keys, `PROJECT/index.html` or `PROJECT/`."""

    page: Page = _EMPTY
    etag: str | None = None
    is_foreign: bool = False
    """True if a tool other than wheelgate wrote the page."""


@dataclass(frozen=True)
class SeenPage:
    """An index page as it was read: each of its stored copies, and their links merged."""

    copies: Sequence[PageCopy]
    merged: Page

    @property
    def is_one_page(self) -> bool:
        return all(copy.page is self.merged for copy in self.copies)

    def diff(self, folder: str, wanted: WantedPage) -> list[Change]:
        if wanted.optional and any(copy.is_foreign for copy in self.copies):
            return []
        pages = [self.merged] if self.is_one_page else [copy.page for copy in self.copies]
        return list(dict.fromkeys(x for page in pages for x in diff(folder, page, wanted)))


@dataclass(frozen=True)
class Pages:
    """Reads and corrects the index pages of one store."""

    store: Store
    workers: int = WORKERS

    def links(self, folder: str) -> list[Link]:
        return self.page(folder).links()

    def page(self, folder: str) -> Page:
        """Read a folder's index page, merging its copies at `index.html` and the folder's key."""
        return self.read(folder).merged

    def read(self, folder: str) -> SeenPage:
        # The twin is read first and written last, so it never gets an older page than it has.
        copies = self._copies(self.store.page_keys(folder)[::-1])[::-1]
        return SeenPage(copies, self._merge(folder, copies))

    def diff(self, wanted: Wanted) -> list[Change]:
        """List how each stored copy of the pages differs from what it should show."""
        found = in_parallel(lambda at: self.read(at).diff(at, wanted[at]), wanted, self.workers)
        return [change for changes in found for change in changes]

    def apply(
        self,
        wanted: Wanted,
        check: Callable[[], object] = lambda: None,
        seen: Mapping[str, SeenPage] | None = None,
    ) -> list[Change]:
        """Correct the pages, and return the changes.

        It is safe to repeat from any point. A wheel's link is withdrawn before its dependencies'
        links, and added after them, so whatever pip finds can be installed. `check` raises if the
        records have changed. It runs before a link is altered, and after each batch of pages that
        was written. `seen` has pages that the caller has already read, which saves reading them
        again.
        """
        done: list[Change] = []
        pending = dict(wanted)

        def correct(first: bool, folder: str) -> list[Change]:
            read = (seen or {}).get(folder)
            changes, settled = self._correct(folder, wanted[folder], first, check, read)
            if settled:
                del pending[folder]
            return changes

        for first in (True, False):
            waves = defaultdict(list)
            for folder, page in pending.items():
                if page.may_withdraw or not first:
                    waves[page.wave].append(folder)
            for wave in sorted(waves, reverse=first):
                found = in_parallel(partial(correct, first), waves[wave], self.workers)
                if changes := [change for some in found for change in some]:
                    done += changes
                    check()
        return done

    def _correct(
        self,
        folder: str,
        wanted: WantedPage,
        first: bool,
        check: Callable[[], object],
        seen: SeenPage | None,
    ) -> tuple[list[Change], bool]:
        """Correct one page. Returns the changes made, and True if no change is left to make."""
        # Reuse an earlier read only if a conditional write to each copy will verify it.
        if seen and not (seen.is_one_page and seen.diff(folder, wanted)):
            seen = None
        for _ in tries(self.store.url + folder):
            seen = seen or self.read(folder)
            found = seen.diff(folder, wanted)
            if not (due := due_first(found) if first else found):
                break
            if any(change.code != "missing_link" for change in due):
                check()  # After the read, so that a mark which is newer than the records stays.
            names = {change.name for change in due}
            own = due if seen.is_one_page else diff(folder, seen.merged, wanted)
            new = seen.merged.replaced({x.name: x.links for x in own if x.name in names})
            with suppress(TargetChanged):
                self._write(folder, seen.copies, new)
                break
            seen = None
        return due, len(due) == len(found)

    def is_dangling(self, folder: str, link: Link) -> bool:
        """Whether the link leads to a file of this store that does not exist."""
        key = key_of(folder, link)
        return key is not None and link.version is not None and self.store.stat(key) is None

    def _copies(self, keys: Sequence[str]) -> list[PageCopy]:
        """Read and parse one index page at each of its keys, such as `torch/index.html`."""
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
        """Whether the object at a key has the ETag of `long_page`, so need not be downloaded.

        Always False for a short page, which costs no more to download than to check.
        """
        info = self.store.stat(key) if len(long_page.data) > _LONG else None
        return info is not None and (info.etag, info.size) == (long_page.etag, len(long_page.data))

    def _merge(self, folder: str, copies: Sequence[PageCopy]) -> Page:
        page, *twins = (copy.page for copy in copies)
        for twin in twins:
            if twin is not page and twin.anchors:
                # Another pipeline may write either key. What it has deleted must stay away.
                extra = twin.named(names) if (names := {*twin.names()} - {*page.names()}) else []
                kept = [link for link in extra if not self.is_dangling(folder, link)]
                page = page.followed_by(kept)
        return page

    def _write(self, folder: str, copies: Sequence[PageCopy], new: Page) -> None:
        data, anchors = new.render(folder.rstrip("/").rpartition("/")[2] or "Index"), new.html()
        for key, old in zip(self.store.page_keys(folder), copies, strict=True):
            if old.page.html() != anchors:
                self.store.swap(key, data, old.etag)


def invalidate(destination: Destination, folders: Iterable[str]) -> None:
    """Invalidate these pages, and their indexes' root pages, in CloudFront's cache."""
    if not (destination.cloudfront and destination.pages):
        return
    from bot.store import aws  # boto3 is slow to import.

    paths = set()
    for folder in folders:
        if place := destination.locate(destination.home + folder):
            root = destination.public_path(place[0])
            paths |= {root, root + folder.removeprefix(place[0])}
    aws.invalidate(destination.cloudfront, sorted(paths | {path + PAGE for path in paths}))
