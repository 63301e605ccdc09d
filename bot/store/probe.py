"""Probes of a store's permissions and conditional writes, which leave the store as it was."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from bot.errors import Unavailable
from bot.store.base import Info, SourceChanged, Store, TargetChanged
from bot.store.directory import DirectoryStore

FOLDER = "_wheelgate/doctor/"
_DATA = b"wheelgate doctor"
_WRONG = sha256(b"other bytes").hexdigest()


def try_reading(store: Store) -> None:
    """Check that a store can be listed, and reports a missing key as missing, not as forbidden."""
    store.folders(FOLDER)
    store.read(f"{FOLDER}absent")


def try_deleting(store: Store) -> None:
    """Check the permission to delete, which S3 enforces even for an absent key."""
    store.delete([f"{FOLDER}{uuid.uuid4().hex}"])


def ignored_guards(store: Store) -> list[str]:
    """Try each conditional write that a promotion relies on, and list those the store ignores."""
    _abort_leftovers(store)
    with _scratch(store) as folder:
        source, target, data = f"{folder}source", f"{folder}target", _DATA
        digest = sha256(data).hexdigest()
        try:
            store.swap(source, data, None)
            info = store.stat(source)
            if info is None:
                raise SourceChanged(source)
            store.swap(source, data, info.etag)
            info = store.stat(source) or info
            store.copy(store, source, info, target, digest)
        except (SourceChanged, TargetChanged):
            raise Unavailable(f"{store.url} refused a write whose condition held.") from None
        stale = Info(info.size, f'"{_WRONG[:32]}"')
        breaches: dict[str, Callable[[], object]] = {
            "If-None-Match on a copy": lambda: store.copy(store, source, info, target, digest),
            "the source's ETag on a copy": lambda: store.copy(
                store, source, stale, f"{folder}stale", _WRONG
            ),
            "If-None-Match on a write": lambda: store.swap(source, data, None),
            "If-Match on a write": lambda: store.swap(source, data, stale.etag),
        }
        return [guard for guard, breach in breaches.items() if _succeeds(breach)]


def _abort_leftovers(store: Store) -> None:
    """Abort the open uploads of earlier probes that were killed, found by their folders."""
    with suppress(Unavailable):
        folders = store.folders(FOLDER)
        keys = [f"{FOLDER}{folder}/{name}" for folder in folders for name in ("target", "stale")]
        if keys:
            store.abort_uploads(dict.fromkeys(keys, len(_DATA)), interrupted=keys)


def _succeeds(write: Callable[[], object]) -> bool:
    try:
        write()
    except (SourceChanged, TargetChanged):
        return False
    return True


@contextmanager
def _scratch(store: Store) -> Iterator[str]:
    folder = f"{FOLDER}{uuid.uuid4().hex}/"
    roots = [store.root, *store.root.parents] if isinstance(store, DirectoryStore) else []
    new_roots = [root for root in roots if not root.exists()]
    try:
        yield folder
    finally:
        with suppress(Unavailable):  # The server promotes without the right to delete.
            store.delete([*store.walk(folder), f"{folder}source"])
        with suppress(OSError):
            for root in new_roots:
                root.rmdir()
