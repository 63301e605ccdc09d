"""Reading a source distribution. Nothing in it is unpacked to disk or run."""

import hashlib
import tarfile
from collections.abc import Iterator
from typing import IO

from bot.files import MIB

SUFFIX = ".tar.gz"
MAX_MEMBERS = 200_000
MAX_UNPACKED = 4096 * MIB


def is_sdist(name: str) -> bool:
    return name.endswith(SUFFIX)


def pkg_info(file: IO[bytes], limit: int) -> bytes | None:
    """Read a tarball's PKG-INFO, or return None if it has none."""
    for member, content in _members(file):
        if content and member.name.removeprefix("./").split("/")[1:] == ["PKG-INFO"]:
            if member.size > limit:
                raise ValueError(f"its PKG-INFO is larger than {limit // MIB} MiB")
            return content.read()
    return None


def members_digest(file: IO[bytes]) -> str:
    """Hash a tarball's paths and contents, ignoring their order, times, owners and modes."""
    entries = []
    for member, content in _members(file):
        digest = hashlib.sha256(member.linkname.encode(errors="surrogateescape"))
        while content and (chunk := content.read(MIB)):
            digest.update(chunk)
        if not member.isdir():
            entries.append((member.name, digest.hexdigest()))
    return hashlib.sha256(ascii(sorted(entries)).encode()).hexdigest()


def _members(file: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    unpacked = 0
    # As a stream with large reads, since each read of a remote file is a request.
    with tarfile.open(fileobj=file, mode="r|gz", bufsize=MIB // 4) as archive:
        for number, member in enumerate(archive, 1):
            unpacked += member.size
            if number > MAX_MEMBERS or unpacked > MAX_UNPACKED:
                raise ValueError(
                    f"it holds more than {MAX_MEMBERS:,} files or {MAX_UNPACKED // MIB:,} MiB"
                )
            yield member, archive.extractfile(member) if member.isfile() else None
