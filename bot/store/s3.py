"""A store in an S3 bucket."""

import base64
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote

from botocore.exceptions import ClientError

from bot.errors import BadInput, Refused, Unavailable
from bot.files import MIB
from bot.store import aws
from bot.store.base import (
    MAX_DOCUMENT,
    Blob,
    Info,
    Progress,
    SourceChanged,
    Store,
    TargetChanged,
    Upload,
    WatchedFile,
    ignore,
    in_parallel,
)
from bot.store.ranges import RangeFile

MAX_PUT = 5 * 1000**3
COPY_PART = 256 * MIB
UPLOAD_PART = 16 * MIB
_MAX_PARTS = 10_000

_GONE = ("404", "NoSuchKey")
_STALE = (*_GONE, "412", "PreconditionFailed", "InvalidRange")
_UPLOAD_GONE = ("NoSuchUpload", "InvalidPart")
_RACED = (*_STALE, *_UPLOAD_GONE, "409", "ConditionalRequestConflict", "OperationAborted")
_IF_NEW = {"IfNoneMatch": "*"}
_IMMUTABLE = {
    "whl": "application/zip",
    "gz": "application/gzip",
    "metadata": "text/plain; charset=utf-8",
    "yanked": "application/octet-stream",
}
_WRONG_BYTES = ("BadDigest", "XAmzContentChecksumMismatch")


def part_ranges(size: int, part: int) -> list[tuple[int, int]]:
    """Split a file into multipart byte ranges, using larger parts if S3's limit requires it."""
    part = max(part, -(-size // _MAX_PARTS))
    return [(start, min(start + part, size)) for start in range(0, size, part)]


def _headers(key: str) -> dict[str, str]:
    if kind := _IMMUTABLE.get(key.rpartition(".")[2]):
        return {"ContentType": kind, "CacheControl": "public, max-age=31536000, immutable"}
    kind = "application/json" if key.endswith(".json") else "text/html; charset=utf-8"
    return {"ContentType": kind, "CacheControl": "no-cache"}


@contextmanager
def _raising(signal: type[Exception], codes: Collection[str]) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if aws.code_of(error) in codes:
            raise signal from None
        raise


class S3Store(Store):
    serves_folders = True
    records_hashes = True

    def __init__(self, url: str) -> None:
        self.url = url
        self.bucket, _, self.prefix = url.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]{3,255}", self.bucket):
            raise BadInput(f"{url} names no bucket. Write it like s3://BUCKET/PREFIX/.")
        self._s3 = aws.client("s3")

    @property
    def public_url(self) -> str:
        return f"{self._s3.meta.endpoint_url.rstrip('/')}/{self.bucket}/{quote(self.prefix)}"

    def stat(self, key: str) -> Info | None:
        with self._at(key) as at, suppress(SourceChanged), _raising(SourceChanged, _GONE):
            head = self._s3.head_object(**at, ChecksumMode="ENABLED")
            checksum = head.get("ChecksumSHA256")
            # The checksum of a multipart upload is one of checksums, not of the file.
            whole = checksum and "-" not in checksum + head["ETag"]
            return Info(
                size=head["ContentLength"],
                etag=head["ETag"],
                checksum=base64.b64decode(checksum).hex() if whole else None,
                recorded={k.lower(): v for k, v in head["Metadata"].items()}.get("sha256"),
            )
        return None

    def read(self, key: str) -> Blob | None:
        with self._at(key) as at, suppress(SourceChanged), _raising(SourceChanged, _GONE):
            answer = self._s3.get_object(**at)
            with closing(answer["Body"]) as body:
                if answer["ContentLength"] > MAX_DOCUMENT:
                    limit = f"{MAX_DOCUMENT // MIB} MiB"
                    raise Refused(f"{self.url}{key} is larger than the limit of {limit}.")
                return Blob(body.read(), answer["ETag"])
        return None

    def open(self, key: str, info: Info) -> IO[bytes]:
        def fetch(start: int, end: int) -> bytes:
            return b"".join(self._get(key, IfMatch=info.etag, Range=f"bytes={start}-{end - 1}"))

        return cast(IO[bytes], RangeFile(info.size, fetch))

    def chunks(self, key: str, info: Info) -> Iterator[bytes]:
        return self._get(key, IfMatch=info.etag)

    def put(self, key: str, data: bytes) -> None:
        with self._at(key) as at:
            self._s3.put_object(**at, **_headers(key), Body=data)

    def swap(self, key: str, data: bytes, etag: str | None) -> str:
        guard = {"IfMatch": etag} if etag else _IF_NEW
        with self._at(key) as at, _raising(TargetChanged, _RACED):
            return str(self._s3.put_object(**at, **_headers(key), **guard, Body=data)["ETag"])

    def upload(self, key: str, path: Path, sha256: str, progress: Progress = ignore) -> str:
        with WatchedFile(path, progress) as file:
            return self._upload(key, file, sha256, {})

    def copy(self, source: Store, name: str, info: Info, key: str, sha256: str) -> None:
        # Always in parts: some servers ignore If-None-Match on CopyObject, but none on completion.
        if upload := self.copy_ahead(source, name, info, key, sha256):
            self.complete(key, upload)
            return
        # A private copy, since the source can be rewritten while it is being sent.
        with tempfile.TemporaryFile() as file:
            file.writelines(source.chunks(name, info))
            if source.stat(name) != info:
                raise SourceChanged(name)
            self._upload(key, file, sha256, _IF_NEW)

    def copy_ahead(
        self, source: Store, name: str, info: Info, key: str, sha256: str
    ) -> Upload | None:
        if not isinstance(source, S3Store):
            return None

        def copy_part(start: int, end: int, **part: Any) -> Any:
            if end - start < info.size:
                part["CopySourceRange"] = f"bytes={start}-{end - 1}"
            origin = {"Bucket": source.bucket, "Key": source.prefix + name}
            with _raising(SourceChanged, _STALE):
                answer = self._s3.upload_part_copy(
                    **part, CopySource=origin, CopySourceIfMatch=info.etag
                )
            return answer["CopyPartResult"]

        return self._send_parts(key, sha256, part_ranges(info.size, COPY_PART), copy_part, 4)

    def complete(self, key: str, upload: Upload) -> None:
        self._complete(key, upload, _IF_NEW)

    def abort(self, key: str, upload_id: str) -> None:
        with self._at(key) as at, suppress(self._s3.exceptions.NoSuchUpload):
            self._s3.abort_multipart_upload(**at, UploadId=upload_id)

    def abort_uploads(self, sizes: Mapping[str, int], interrupted: Collection[str] = ()) -> None:
        def abort_if_ours(key: str, upload_id: str) -> None:
            # S3 shows no metadata of an open upload. Ours are known by how their parts are cut.
            ranges = part_ranges(sizes[key], COPY_PART)
            ours = {(number, end - start) for number, (start, end) in enumerate(ranges, 1)}
            with self._at(key) as at, suppress(self._s3.exceptions.NoSuchUpload):
                parts = self._s3.list_parts(**at, UploadId=upload_id).get("Parts", [])
                found = {(part["PartNumber"], part["Size"]) for part in parts}
                if found <= ours and (found or key in interrupted):
                    self.abort(key, upload_id)

        in_parallel(lambda upload: abort_if_ours(*upload), self._open_uploads(sizes))

    def walk(self, prefix: str) -> dict[str, datetime]:
        listed = self._list(prefix, "Contents")
        return {entry["Key"].removeprefix(self.prefix): entry["LastModified"] for entry in listed}

    def versions(self, prefix: str) -> dict[str, str]:
        listed = self._list(prefix, "Contents")
        return {entry["Key"].removeprefix(self.prefix): entry["ETag"] for entry in listed}

    def folders(self, prefix: str) -> list[str]:
        entries = self._list(prefix, "CommonPrefixes", Delimiter="/")
        return sorted({entry["Prefix"].split("/")[-2] for entry in entries})

    def delete(self, keys: Collection[str]) -> None:
        objects = [{"Key": self.prefix + key} for key in keys]
        for start in range(0, len(objects), 1000):
            with aws.translated(self.url):
                batch = {"Objects": objects[start : start + 1000], "Quiet": True}
                errors = self._s3.delete_objects(Bucket=self.bucket, Delete=batch).get("Errors")
            if errors:
                raise Unavailable(
                    f"Cannot delete s3://{self.bucket}/{errors[0]['Key']}: {errors[0]['Code']}. "
                    "Check the permission s3:DeleteObject."
                )

    @contextmanager
    def _at(self, key: str) -> Iterator[dict[str, str]]:
        with aws.translated(self.url + key):
            yield {"Bucket": self.bucket, "Key": self.prefix + key}

    def _get(self, key: str, **conditions: str) -> Iterator[bytes]:
        with self._at(key) as at, _raising(SourceChanged, _STALE):
            body = self._s3.get_object(**at, **conditions)["Body"]
            with closing(body):
                yield from body.iter_chunks(MIB)

    def _list(self, prefix: str, field: str, **options: str) -> Iterator[Any]:
        with aws.translated(self.url + prefix):
            for page in self._s3.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=self.prefix + prefix, **options
            ):
                yield from page.get(field, [])

    def _upload(self, key: str, file: IO[bytes], sha256: str, guard: dict[str, str]) -> str:
        size = file.seek(0, 2)
        if size > MAX_PUT:

            def upload_part(start: int, end: int, **part: Any) -> Any:
                file.seek(start)
                return self._s3.upload_part(**part, Body=file.read(end - start))

            upload = self._send_parts(key, sha256, part_ranges(size, UPLOAD_PART), upload_part, 1)
            return self._complete(key, upload, guard)
        # Sent whole, its hash is one that S3 vouches for, so a promotion need not read the file.
        file.seek(0)
        checksum = base64.b64encode(bytes.fromhex(sha256)).decode()
        with (
            self._at(key) as at,
            _raising(TargetChanged, _RACED),
            _raising(SourceChanged, _WRONG_BYTES),
        ):
            answer = self._s3.put_object(
                **at, **_headers(key), **guard, Body=file, ChecksumSHA256=checksum
            )
        return str(answer["ETag"])

    def _send_parts(
        self,
        key: str,
        sha256: str,
        ranges: list[tuple[int, int]],
        send: Callable[..., Any],
        workers: int,
    ) -> Upload:
        with self._at(key) as at, _raising(TargetChanged, _RACED):
            begun = self._s3.create_multipart_upload(
                **at, **_headers(key), Metadata={"sha256": sha256}
            )
            upload_id = begun["UploadId"]

            def part(number: int) -> str:
                answer = send(*ranges[number - 1], **at, UploadId=upload_id, PartNumber=number)
                return str(answer["ETag"])

            try:
                with self._aborting_on_error(key, upload_id):
                    parts = in_parallel(part, range(1, len(ranges) + 1), workers)
            finally:
                # A try whose answer was lost began an upload too. Size 0 fits only an empty one.
                if begun["ResponseMetadata"].get("RetryAttempts"):
                    with suppress(Unavailable):
                        self.abort_uploads({key: 0}, interrupted=[key])
        return Upload(upload_id, sha256, tuple(parts))

    def _complete(self, key: str, upload: Upload, guard: dict[str, str]) -> str:
        parts = [{"PartNumber": n, "ETag": etag} for n, etag in enumerate(upload.parts, 1)]
        with (
            self._at(key) as at,
            _raising(TargetChanged, _RACED),
            self._aborting_on_error(key, upload.id),
        ):
            done = self._s3.complete_multipart_upload(
                **at, **guard, UploadId=upload.id, MultipartUpload={"Parts": parts}
            )
        return str(done["ETag"])

    @contextmanager
    def _aborting_on_error(self, key: str, upload_id: str) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(Unavailable):
                self.abort(key, upload_id)
            raise

    def _open_uploads(self, keys: Collection[str]) -> list[tuple[str, str]]:
        """List the key and id of each open upload to these keys, including other tools' uploads."""
        wanted = {self.prefix + key: key for key in keys}
        with aws.translated(self.url):
            # No Prefix: MinIO takes it for a whole key.
            pages = self._s3.get_paginator("list_multipart_uploads").paginate(Bucket=self.bucket)
            uploads = [upload for page in pages for upload in page.get("Uploads", [])]
        found = ((upload["Key"], upload["UploadId"]) for upload in uploads)
        return [(wanted[key], upload_id) for key, upload_id in found if key in wanted]
