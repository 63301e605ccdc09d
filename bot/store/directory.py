"""A store in a directory, with the conditional writes of S3. A file's ETag is its SHA-256."""

import glob
import hashlib
import os
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import IO
from urllib.request import url2pathname

from bot.errors import BadInput, Refused, Unavailable
from bot.files import MIB
from bot.store.base import (
    MAX_DOCUMENT,
    Blob,
    Info,
    Progress,
    SourceChanged,
    Store,
    TargetChanged,
    WatchedFile,
    ignore,
)

_LOCK = ".wheelgate-lock"
_PARTIAL = ".partial"

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _locked(folder: Path) -> Iterator[None]:
        with (folder / _LOCK).open("wb") as file:
            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
            try:
                yield
            finally:
                msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    @contextmanager
    def _locked(folder: Path) -> Iterator[None]:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def local_path(url: str, convert: Callable[[str], str] = url2pathname) -> str:
    """The path in a file:// URL. `file://C:/wheels` is read as `file:///C:/wheels`."""
    rest = url.removeprefix("file://").replace("\\", "/")
    if rest.startswith("localhost/"):
        rest = rest.removeprefix("localhost")
    elif rest[1:3] == ":/":
        rest = f"/{rest}"
    if not rest.startswith("/"):
        raise BadInput(f"{url} names no absolute path. Write it like file:///srv/wheels/.")
    return convert(rest)


def _read_chunks(path: Path, progress: Progress = ignore) -> Iterator[bytes]:
    with WatchedFile(path, progress) as file:
        while chunk := file.read(MIB):
            yield chunk


class DirectoryStore(Store):
    serves_folders = False
    records_hashes = False
    pages_at_once = 1  # There is little waiting to overlap, and busy threads delay webhooks.

    def __init__(self, url: str) -> None:
        self.url = url
        self.root = Path(local_path(url))

    @property
    def public_url(self) -> str:
        return self.root.absolute().as_uri().rstrip("/") + "/"

    def stat(self, key: str) -> Info | None:
        with self._using(key) as path, suppress(FileNotFoundError), path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            return Info(file.tell(), sha256, checksum=sha256)
        return None

    def read(self, key: str) -> Blob | None:
        with self._using(key) as path, suppress(FileNotFoundError), path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_DOCUMENT:
                raise Refused(f"{path} is larger than the limit of {MAX_DOCUMENT // MIB} MiB.")
            data = file.read()
            return Blob(data, hashlib.sha256(data).hexdigest())
        return None

    def open(self, key: str, info: Info) -> IO[bytes]:
        with self._using(key) as path:
            try:
                file = path.open("rb")
            except FileNotFoundError:
                raise SourceChanged(key) from None
            if hashlib.file_digest(file, "sha256").hexdigest() != info.etag:
                file.close()
                raise SourceChanged(key)
            file.seek(0)
            return file

    def chunks(self, key: str, info: Info) -> Iterator[bytes]:
        with self._using(key) as path:
            try:
                yield from _read_chunks(path)
            except FileNotFoundError:
                raise SourceChanged(key) from None

    def put(self, key: str, data: bytes) -> None:
        with self._draft(key, [data]) as (draft, path):
            draft.replace(path)

    def swap(self, key: str, data: bytes, etag: str | None) -> str:
        with self._draft(key, [data]) as (draft, path), _locked(path.parent):
            current = self.stat(key)
            if (current.etag if current else None) != etag:
                raise TargetChanged(key)
            draft.replace(path)
        return hashlib.sha256(data).hexdigest()

    def upload(self, key: str, path: Path, sha256: str, progress: Progress = ignore) -> str:
        with self._draft(key, _read_chunks(path, progress), sha256) as (draft, target):
            draft.replace(target)
        return sha256

    def copy(self, source: Store, name: str, info: Info, key: str, sha256: str) -> None:
        chunks = source.chunks(name, info)
        with self._draft(key, chunks, sha256) as (draft, path), _locked(path.parent):
            if path.exists():
                raise TargetChanged(key)
            draft.replace(path)

    def abort_uploads(self, sizes: Mapping[str, int], interrupted: Collection[str] = ()) -> None:
        for folder in {key.rpartition("/")[0] for key in sizes}:
            with self._using(folder) as path:
                for draft in path.glob(f".*.*{_PARTIAL}"):
                    name = draft.name[1:].rsplit(".", 2)[0]
                    if f"{folder}/{name}".lstrip("/") in sizes:
                        with suppress(OSError):  # Windows protects one that is being written.
                            draft.unlink()

    def walk(self, prefix: str) -> dict[str, datetime]:
        found = {}
        folder, _, start = prefix.rpartition("/")
        with self._using(folder) as top:
            pattern = f"{glob.escape(start)}*"
            for path in chain(top.glob(pattern), top.glob(f"{pattern}/**/*")):
                with suppress(FileNotFoundError):
                    if path.is_file():
                        written = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
                        found[path.relative_to(self.root).as_posix()] = written
        return found

    def folders(self, prefix: str) -> list[str]:
        with self._using(prefix) as top:
            return sorted(path.name for path in top.glob("*") if path.is_dir())

    def delete(self, keys: Collection[str]) -> None:
        for key in keys:
            with self._using(key) as path:
                path.unlink(missing_ok=True)
            with suppress(OSError):  # It ends at the first folder that is not empty.
                for folder in Path(key).parents[:-1]:
                    (self.root / folder).rmdir()

    @contextmanager
    def _using(self, key: str) -> Iterator[Path]:
        if ".." in key.split("/") or key.startswith("/") or "\\" in key or ":" in key:
            raise BadInput(f"{key!r} is not a path inside {self.url}.")
        try:
            yield self.root / key
        except OSError as error:
            raise Unavailable(
                f"Cannot use {self.root / key}: {error.strerror}. Check the directory and retry."
            ) from None

    @contextmanager
    def _draft(
        self, key: str, chunks: Iterable[bytes], sha256: str | None = None
    ) -> Iterator[tuple[Path, Path]]:
        """Write `chunks` to a temporary file, and yield its path and the path to rename it to."""
        with self._using(key) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_PARTIAL}")
            try:
                digest = hashlib.sha256()
                with draft.open("xb") as file:
                    for chunk in chunks:
                        digest.update(chunk if sha256 else b"")
                        file.write(chunk)
                    file.flush()
                    os.fsync(file.fileno())
                if sha256 and digest.hexdigest() != sha256:
                    raise SourceChanged(key)
                yield draft, path
            except FileNotFoundError:
                if path.exists():  # Whoever wrote it first has cleared this draft away.
                    raise TargetChanged(key) from None
                raise
            finally:
                draft.unlink(missing_ok=True)
