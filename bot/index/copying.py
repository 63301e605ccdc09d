"""Putting a promotion's files and their sidecars into the release store."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot.errors import BadInput, Refused
from bot.index.pages import AfterWrite, tries
from bot.index.plan import Item, released_sha256
from bot.index.problems import conflict, staged_changed
from bot.store.base import WORKERS, SourceChanged, Store, TargetChanged, Upload, in_parallel

Ahead = Mapping[str, Upload]
"""By key, the uploads that were copied while the tests ran, and lack only their completion."""


def write_sidecar(store: Store, item: Item, after_write: AfterWrite = lambda key: None) -> None:
    # It follows from a file that never changes, so all writers agree and none needs a guard.
    if item.wheel.has_sidecar:
        store.put(f"{item.key}.metadata", item.wheel.metadata)
        after_write(f"{item.key}.metadata")


@dataclass(frozen=True)
class Copier:
    store: Store
    after_write: AfterWrite
    workers: int = WORKERS
    ahead: Ahead = field(default_factory=dict)

    def copy(self, items: Iterable[Item]) -> None:
        """Write the files and their sidecars, for pages that wheelgate writes afterwards."""
        items = _largest_first(items)
        in_parallel(self._copy, items, self.workers)
        in_parallel(
            lambda item: write_sidecar(self.store, item, self.after_write), items, self.workers
        )

    def land(self, items: Iterable[Item]) -> None:
        """Write each sidecar before its file, since another tool lists a file as it lands."""
        in_parallel(self._land, _largest_first(items), self.workers)

    def tidy(self, items: Iterable[Item], *, resumed: bool) -> None:
        """Abort the uploads that earlier tries left. `resumed` says that the draft was there."""
        self.store.abort_uploads({item.key for item in items})

    def _land(self, item: Item) -> None:
        write_sidecar(self.store, item, self.after_write)
        try:
            self._copy(item)
        except Refused:
            # Another pipeline may have taken the name, and its wheel must not keep our sidecar.
            with suppress(BadInput, SourceChanged):
                if info := self.store.stat(item.key):
                    theirs = replace(item, wheel=self.store.wheel(item.key, info))
                    write_sidecar(self.store, theirs, self.after_write)
            raise

    def _copy(self, item: Item) -> None:
        if item.source is None:
            return
        store, name = self.store, item.wheel.name
        for _ in tries(store.url + item.key):
            try:
                store.copy(item.source, name, item.info, item.key, item.sha256)
            except SourceChanged:
                raise Refused(staged_changed(name).message) from None
            except TargetChanged:
                # Another promotion, or this copy's own first try whose answer was lost.
                if (info := store.stat(item.key)) is None:
                    continue
                if released_sha256(store, item.key, info) != item.sha256:
                    raise Refused(conflict(name, "The release store").message) from None
            self.after_write(item.key)
            return


def _largest_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: -item.info.size)
