"""The interface of a store, and the thread pool for calls to one."""

import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, TypeVar

from bot.files import MIB
from bot.wheels.metadata import Wheel, read_wheel

PAGE = "index.html"
WORKERS = 16
_FEWEST_WORKERS = 3
_overlapping: set[object] = set()
MAX_DOCUMENT = 64 * MIB
"""The size limit for one read into memory: a page, a receipt or a wheel's table of contents."""

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[int], object]
"""A callback that gets the number of bytes that an upload has read. A retry restarts at 0."""


def ignore(position: int) -> None:
    pass


class WatchedFile(io.BufferedReader):
    """A local file that reports its position after each read."""

    def __init__(self, path: Path, progress: Progress) -> None:
        super().__init__(io.FileIO(path))
        self._progress = progress

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._progress(self.tell())
        return data


class SourceChanged(Exception):
    """The object to read or copy is gone, or no longer has the expected ETag."""


class TargetChanged(Exception):
    """A conditional write failed: another writer, or an earlier try of this write, came first."""


@dataclass(frozen=True)
class Info:
    """An object's size, ETag and known hashes."""

    size: int
    etag: str
    checksum: str | None = None
    """The SHA-256 that the store itself computed."""
    recorded: str | None = None
    """The SHA-256 that a promotion put in the object's metadata. In staging it could be forged."""


@dataclass(frozen=True)
class Blob:
    data: bytes
    etag: str


@dataclass(frozen=True)
class Upload:
    """A multipart copy that has all its parts, but stays invisible until it is completed."""

    id: str
    sha256: str
    """The SHA-256 of the source object."""
    parts: tuple[str, ...]
    """The ETag of each part."""


class Store(ABC):
    """An object store, such as an S3 prefix or a directory, in which every write is atomic.

    Its URL ends with a slash.
    """

    url: str
    serves_folders: bool
    """Whether a page can also be stored under its folder's own key, such as `torch/`."""
    records_hashes: bool
    """Whether `Info.recorded` is set for exactly the files that wheelgate copied here."""
    pages_at_once = WORKERS
    """How many pages a promotion reads or writes in parallel."""

    @property
    @abstractmethod
    def public_url(self) -> str:
        """The URL at which an installer can read the store directly, without a CDN."""

    def page_keys(self, folder: str) -> list[str]:
        """List the keys of a folder's page: `index.html` and, on S3, the folder's own key."""
        at_bucket_root = not folder and self.url.count("/") == 3
        twin = self.serves_folders and not at_bucket_root
        return [folder + PAGE, folder] if twin else [folder + PAGE]

    @abstractmethod
    def stat(self, key: str) -> Info | None: ...

    @abstractmethod
    def read(self, key: str) -> Blob | None: ...

    @abstractmethod
    def open(self, key: str, info: Info) -> IO[bytes]:
        """Open an object as a seekable file. Raises SourceChanged if it differs from `info`."""

    @abstractmethod
    def chunks(self, key: str, info: Info) -> Iterator[bytes]: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """Write an object, replacing any that exists."""

    @abstractmethod
    def swap(self, key: str, data: bytes, etag: str | None) -> str:
        """Write only if the object has `etag`, where None means absent. Returns the new ETag."""

    @abstractmethod
    def upload(self, key: str, path: Path, sha256: str, progress: Progress = ignore) -> str:
        """Upload a local file, replacing any object at the key, and return its ETag."""

    @abstractmethod
    def copy(self, source: "Store", name: str, info: Info, key: str, sha256: str) -> None:
        """Copy the object `name` of `source` to a new key, if the object still matches `info`."""

    def copy_ahead(
        self, source: "Store", name: str, info: Info, key: str, sha256: str
    ) -> Upload | None:
        """Copy an object's parts without completing the upload. Returns None if unsupported."""
        return None

    def complete(self, key: str, upload: Upload) -> None:
        """Complete an upload from `copy_ahead`.

        Raises TargetChanged if the key exists or the upload is gone.
        """
        raise TargetChanged(key)

    def abort(self, key: str, upload_id: str) -> None:
        """Abort a multipart upload, if it is still open."""
        return

    @abstractmethod
    def abort_uploads(self, sizes: Mapping[str, int], interrupted: Collection[str] = ()) -> None:
        """Abort the unfinished uploads that wheelgate left for these keys, given each file's size.

        An upload without parts does not show who began it, so it is aborted only at a key whose
        copy is known to have been `interrupted`.
        """

    @abstractmethod
    def walk(self, prefix: str) -> dict[str, datetime]:
        """List the keys that start with a prefix, each with the time of its last write."""

    @abstractmethod
    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly under a folder."""

    @abstractmethod
    def delete(self, keys: Collection[str]) -> None: ...

    def versions(self, prefix: str) -> dict[str, str]:
        """Map each key with this prefix to a value that changes whenever the object does."""
        return {key: at.isoformat() for key, at in self.walk(prefix).items()}

    def sha256(self, key: str, info: Info) -> str:
        """Return an object's SHA-256: the store's own checksum, or else computed by reading it."""
        if info.checksum:
            return info.checksum
        digest = hashlib.sha256()
        for chunk in self.chunks(key, info):
            digest.update(chunk)
        return digest.hexdigest()

    def wheel(self, key: str, info: Info) -> Wheel:
        with self.open(key, info) as file:
            return read_wheel(key.rpartition("/")[2], file)


def in_parallel(work: Callable[[T], R], items: Iterable[T], workers: int = WORKERS) -> list[R]:
    """Map a function over items in threads.

    After a failure, work not yet started is dropped. Concurrent calls split the workers among them,
    since every busy thread makes the event loop wait for the GIL.
    """
    items = list(items)
    if workers == 1 or len(items) < 2:
        return [work(item) for item in items]
    _overlapping.add(call := object())
    try:
        share = max(min(workers, _FEWEST_WORKERS), workers // len(_overlapping))
        with ThreadPoolExecutor(share, thread_name_prefix="store") as pool:
            return list(pool.map(work, items))
    finally:
        _overlapping.discard(call)
