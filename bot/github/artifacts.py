"""Downloads and parses a run's manifest and evidence artifacts, with limits on size and number."""

import asyncio
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import aclosing
from hashlib import sha256
from io import BytesIO
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bot.errors import BadInput, Unavailable, first_problem
from bot.files import MIB, check_json_size
from bot.gate.facts import Artifact
from bot.github.errors import GitHubRefused
from bot.github.repository import Repository
from bot.wheels import evidence, manifest

MAX_BYTES = 4 * MIB
"""The size limit of an artifact, both as downloaded and as the total of its unpacked files."""
MAX_RECORDS = 256
MAX_VALUES = 400_000
MAX_ARTIFACTS = 5000
_AT_ONCE = 8
_COMPRESSIONS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
_TOO_LARGE = f"it is larger than the limit of {MAX_BYTES // MIB} MiB."
_MANIFEST, _EVIDENCE = TypeAdapter(manifest.Manifest), TypeAdapter(evidence.Evidence)


async def read_new(repository: Repository, run_id: int, known: Collection[int]) -> list[Artifact]:
    """Download a run's artifacts, and return one `Artifact` for each manifest or evidence file.

    Artifacts whose id is in `known` are skipped, since an artifact never changes.
    """
    pages = await repository.api.all_pages(repository.url(f"actions/runs/{run_id}/artifacts"))
    listed = {item["id"]: item for page in pages for item in page["artifacts"]}
    if len(listed) < pages[-1]["total_count"]:
        raise Unavailable(f"GitHub lists only {len(listed)} of run {run_id}'s artifacts.")
    prefixes = (manifest.ARTIFACT_PREFIX, evidence.ARTIFACT_PREFIX)
    ours = [item for item in listed.values() if item["name"].startswith(prefixes)]
    slots = asyncio.Semaphore(_AT_ONCE)

    async def read(item: Mapping[str, Any]) -> list[Artifact]:
        artifact = Artifact(id=item["id"], name=item["name"], created_at=item["created_at"])
        if len(ours) > MAX_ARTIFACTS:
            error = f"the run has more than {MAX_ARTIFACTS} such artifacts."
            return [artifact.replace(error=error)]
        async with slots:
            return await _with_content(repository, artifact, item)

    new = (read(item) for item in ours if item["id"] not in known)
    found = []
    for result in await asyncio.gather(*new, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        found += result
    return found


async def _with_content(
    repository: Repository, artifact: Artifact, item: Mapping[str, Any]
) -> list[Artifact]:
    try:
        files = await _download(repository, item)
        return await asyncio.to_thread(parse_records, artifact, files)
    except BadInput as error:
        return [artifact.replace(error=str(error))]
    except GitHubRefused as error:
        # Retry a 404: the artifact will either appear or, if deleted, drop out of the list.
        if error.status != 410:
            raise
        return [artifact.replace(error="it has expired.")]


def parse_records(artifact: Artifact, files: Sequence[tuple[str, bytes]]) -> list[Artifact]:
    """Parse an artifact's files as manifests or as evidence, according to the artifact's name.

    Raises BadInput if any file is invalid, so that no part of the artifact is used.
    """
    check_json_size(b"".join(content for _, content in files), "it", MAX_VALUES)
    found = []
    for name, content in files:
        try:
            if artifact.name.startswith(manifest.ARTIFACT_PREFIX):
                found.append(artifact.replace(manifest=_MANIFEST.validate_json(content)))
            else:
                found.append(artifact.replace(evidence=_EVIDENCE.validate_json(content)))
        except ValidationError as error:
            where = f"in {name[-100:]!r}, " if len(files) > 1 else ""
            raise BadInput(f"{where}{first_problem(error)[:300]}.") from None
    return found


async def _download(repository: Repository, item: Mapping[str, Any]) -> list[tuple[str, bytes]]:
    if item["size_in_bytes"] > MAX_BYTES:
        raise BadInput(_TOO_LARGE)
    data = bytearray()
    chunks = repository.api.download(repository.url(f"actions/artifacts/{item['id']}/zip"))
    async with aclosing(chunks):
        async for chunk in chunks:
            data += chunk
            if len(data) > MAX_BYTES:
                raise BadInput(_TOO_LARGE)
    if item.get("digest") not in (None, f"sha256:{sha256(data).hexdigest()}"):
        raise Unavailable(f"The download of {item['name']!r} does not match GitHub's digest.")
    return await asyncio.to_thread(_unpack, bytes(data))


def _unpack(data: bytes) -> list[tuple[str, bytes]]:
    """Return the name and content of each file in a zip.

    An artifact uploaded with `archive: false` is not zipped, and is returned as one unnamed file.
    """
    if not data.startswith(b"PK"):
        return [("", data)]
    try:
        with zipfile.ZipFile(BytesIO(data)) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            if not 0 < len(entries) <= MAX_RECORDS:
                raise BadInput(f"it holds {len(entries)} files, and must hold 1 to {MAX_RECORDS}.")
            if {entry.compress_type for entry in entries} - _COMPRESSIONS:
                raise BadInput("it is not compressed with deflate.")
            files, room = [], MAX_BYTES
            for entry in entries:
                with archive.open(entry) as content:
                    files.append((entry.filename, content.read(room + 1)))
                if (room := room - len(files[-1][1])) < 0:
                    raise BadInput(_TOO_LARGE)
            return files
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise BadInput(f"it is not a valid zip file ({error}).") from None
