"""Putting a promotion's files and their sidecars into the release store."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from bot.errors import BadInput, Refused, Unavailable
from bot.index.pages import tries
from bot.index.plan import Item, conflict, released_sha256, staged_changed
from bot.index.records import publication_of
from bot.store.base import SourceChanged, Store, TargetChanged, Upload, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.yanks import placed_files

Ahead = Mapping[str, Upload]
"""By store key, multipart uploads that were made during the tests and only need completing."""


def write_sidecar(store: Store, item: Item) -> None:
    """Write a wheel's `.metadata` file, unconditionally, since all writers write the same bytes."""
    if item.wheel.has_sidecar:
        store.put(f"{item.key}.metadata", item.wheel.metadata)


def abort_begun(destination: Destination, receipt_id: str) -> None:
    """Abort the open multipart uploads of a promotion that began and will never finish."""
    if begun := publication_of(destination, receipt_id):
        files = placed_files(begun.receipt, destination)
        sizes = {key: file.size for key, (_, file) in files.items()}
        with suppress(Unavailable):
            open_store(destination.home).abort_uploads(sizes, interrupted=sizes)


@dataclass(frozen=True)
class Copier:
    """Copies files to the release store, or completes their uploads if those are in `ahead`."""

    store: Store
    ahead: Ahead = field(default_factory=dict)

    def copy(self, items: Iterable[Item]) -> None:
        """Copy the files and then their `.metadata` sidecars, before any page links to them."""
        items = _largest_first(items)
        in_parallel(self._copy, items)
        in_parallel(partial(write_sidecar, self.store), items)

    def copy_for_generator(self, items: Iterable[Item]) -> None:
        """Copy each file after its sidecar, since another tool may list the file at once."""
        in_parallel(self._copy_sidecar_first, _largest_first(items))

    def abort_leftovers(self, items: Iterable[Item], *, resumed: bool) -> None:
        """Abort earlier tries' multipart uploads. `resumed` says that one had stored a draft."""
        if self.ahead and not resumed:
            return  # The flow that copied ahead aborts them, after the release.
        sizes = {item.key: item.info.size for item in items}
        with suppress(Unavailable):  # Tidying up must not fail a release.
            self.store.abort_uploads(sizes, interrupted=sizes if resumed else ())

    def _copy_sidecar_first(self, item: Item) -> None:
        write_sidecar(self.store, item)
        try:
            self._copy(item)
        except Refused:
            # Another pipeline may have taken the name, and its wheel must not keep our sidecar.
            with suppress(BadInput, SourceChanged):
                if info := self.store.stat(item.key):
                    theirs = replace(item, wheel=self.store.wheel(item.key, info))
                    write_sidecar(self.store, theirs)
            raise

    def _copy(self, item: Item) -> None:
        if item.source is None:
            return
        store, name, upload = self.store, item.wheel.name, self.ahead.get(item.key)
        for attempt in tries(store.url + item.key):
            try:
                if attempt == 0 and upload and upload.sha256 == item.sha256:
                    store.complete(item.key, upload)
                else:
                    store.copy(item.source, name, item.info, item.key, item.sha256)
            except SourceChanged:
                raise Refused(staged_changed(name).message) from None
            except TargetChanged:
                # Another promotion, a try whose answer was lost, or an upload that is gone.
                if (info := store.stat(item.key)) is None:
                    continue
                if released_sha256(store, item.key, info) != item.sha256:
                    raise Refused(conflict(name, "The release store").message) from None
            return


def _largest_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: -item.info.size)
