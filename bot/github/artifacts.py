"""A run's manifest and evidence artifacts, read within limits."""

import asyncio
import zipfile
import zlib
from collections.abc import Collection, Mapping
from contextlib import aclosing
from hashlib import sha256
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from pydantic import ValidationError

from bot.errors import BadInput, Unavailable, first_problem
from bot.files import MIB, check_json_size
from bot.gate.facts import Artifact
from bot.github.errors import GitHubRefused
from bot.github.repository import Repository
from bot.wheels import evidence, manifest

MAX_BYTES = 4 * MIB
"""Of an artifact, and of the file in it once unpacked."""
MAX_VALUES = 400_000
MAX_ARTIFACTS = 5000
_AT_ONCE = 8


async def read_new(repository: Repository, run_id: int, known: Collection[int]) -> list[Artifact]:
    """Download a run's manifests and evidence, except the known ones, which cannot have changed."""
    pages = await repository.api.all_pages(repository.url(f"actions/runs/{run_id}/artifacts"))
    listed = {item["id"]: item for page in pages for item in page["artifacts"]}
    if len(listed) < pages[-1]["total_count"]:
        raise Unavailable(f"GitHub lists only {len(listed)} of run {run_id}'s artifacts.")
    prefixes = (manifest.ARTIFACT_PREFIX, evidence.ARTIFACT_PREFIX)
    ours = [item for item in listed.values() if item["name"].startswith(prefixes)]
    slots = asyncio.Semaphore(_AT_ONCE)

    async def read(item: Mapping[str, Any]) -> Artifact:
        artifact = Artifact(id=item["id"], name=item["name"], created_at=item["created_at"])
        if len(ours) > MAX_ARTIFACTS:
            return artifact.replace(error=f"the run has more than {MAX_ARTIFACTS} such artifacts.")
        async with slots:
            return await _with_content(repository, artifact, item)

    new = (read(item) for item in ours if item["id"] not in known)
    results = await asyncio.gather(*new, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if isinstance(result, Artifact)]


async def _with_content(
    repository: Repository, artifact: Artifact, item: Mapping[str, Any]
) -> Artifact:
    try:
        content = await _download(repository, item)
        return await asyncio.to_thread(parsed, artifact, content)
    except BadInput as error:
        return artifact.replace(error=str(error))
    except GitHubRefused as error:
        # What is listed but not found may yet appear. If it was deleted, it leaves the list.
        if error.status != 410:
            raise
        return artifact.replace(error="it has expired.")


def parsed(artifact: Artifact, content: bytes) -> Artifact:
    """An artifact with its manifest or evidence. Raises BadInput if the content is neither."""
    check_json_size(content, "it", MAX_VALUES)
    try:
        if artifact.name.startswith(manifest.ARTIFACT_PREFIX):
            return artifact.replace(manifest=manifest.Manifest.model_validate_json(content))
        return artifact.replace(evidence=evidence.Evidence.model_validate_json(content))
    except ValidationError as error:
        raise BadInput(f"{first_problem(error)[:300]}.") from None


async def _download(repository: Repository, item: Mapping[str, Any]) -> bytes:
    too_large = BadInput(f"it is larger than the limit of {MAX_BYTES // MIB} MiB.")
    if item["size_in_bytes"] > MAX_BYTES:
        raise too_large
    digest = sha256()
    chunks = repository.api.download(repository.url(f"actions/artifacts/{item['id']}/zip"))
    with SpooledTemporaryFile(MIB) as file:
        async with aclosing(chunks):
            async for chunk in chunks:
                file.write(chunk)
                digest.update(chunk)
                if file.tell() > MAX_BYTES:
                    raise too_large
        if item.get("digest") not in (None, f"sha256:{digest.hexdigest()}"):
            raise Unavailable(f"The download of {item['name']!r} does not match GitHub's digest.")
        content = await asyncio.to_thread(_unpack, file)
    if len(content) > MAX_BYTES:
        raise too_large
    return content


def _unpack(file: IO[bytes]) -> bytes:
    """The one file of a zip. An upload with `archive: false` is that file itself."""
    file.seek(0)
    zipped = file.read(2) == b"PK"
    file.seek(0)
    if not zipped:
        return file.read()
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            if len(entries) != 1:
                raise BadInput(f"it holds {len(entries)} files, and must hold exactly one.")
            if entries[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadInput("it is not compressed with deflate.")
            with archive.open(entries[0]) as entry:
                return entry.read(MAX_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise BadInput(f"it is not a valid zip file ({error}).") from None
