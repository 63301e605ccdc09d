"""A wheel's name and its METADATA."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from bot.errors import BadInput
from bot.files import MIB

MAX_METADATA = 4 * MIB


@dataclass(frozen=True)
class FileName:
    project: str
    version: Version
    tags: frozenset[Tag]
    """Empty for a source distribution."""


@lru_cache(maxsize=4096)
def parse_name(name: str) -> FileName | None:
    """What the name of a wheel or source distribution says, or None for any other name."""
    try:
        if name.endswith(".whl"):
            project, version, _, tags = parse_wheel_filename(name)
            return FileName(project, version, tags)
        return FileName(*parse_sdist_filename(name), frozenset())
    except ValueError:
        return None


def project_of(wheel_name: str) -> str:
    return canonicalize_name(wheel_name.partition("-")[0])


@dataclass(frozen=True)
class Wheel:
    name: str
    project: str
    version: Version
    tags: frozenset[Tag]
    requires: tuple[Requirement, ...]
    extras: frozenset[str]
    requires_python: str | None
    metadata: bytes
    """The METADATA file, byte for byte."""

    @property
    def metadata_sha256(self) -> str:
        return hashlib.sha256(self.metadata).hexdigest()


def read_wheel(name: str, file: IO[bytes]) -> Wheel:
    """Read the archive's directory and its METADATA, and nothing else."""
    try:
        return _parse(name, _extract(file))
    except (ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise BadInput(f"{name} is not a valid wheel: {cause}. Build it again.") from None


def _extract(file: IO[bytes]) -> bytes:
    with zipfile.ZipFile(file) as archive:
        found = [
            entry
            for entry in archive.infolist()
            if entry.filename.endswith(".dist-info/METADATA") and entry.filename.count("/") == 1
        ]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} .dist-info/METADATA files")
        if found[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("its METADATA is neither stored nor deflated")
        if found[0].file_size > MAX_METADATA:
            raise ValueError(f"its METADATA is larger than {MAX_METADATA // MIB} MiB")
        with archive.open(found[0]) as entry:
            return entry.read(MAX_METADATA)


def _parse(name: str, metadata: bytes) -> Wheel:
    project, version, _, tags = parse_wheel_filename(name)
    fields, unreadable = parse_email(metadata)
    if bad := unreadable.keys() & {"requires-dist", "requires-python", "provides-extra"}:
        raise ValueError(f"its METADATA has an unreadable {min(bad)}")
    said = fields.get("name", ""), fields.get("version", "")
    if canonicalize_name(said[0]) != project or Version(said[1]) != version:
        raise ValueError(f"its METADATA describes {said[0]} {said[1]}")
    requires_python = fields.get("requires_python", "").strip()
    SpecifierSet(requires_python)
    return Wheel(
        name=name,
        project=project,
        version=version,
        tags=tags,
        requires=tuple(Requirement(line) for line in fields.get("requires_dist", [])),
        extras=frozenset(canonicalize_name(extra) for extra in fields.get("provides_extra", [])),
        requires_python=requires_python or None,
        metadata=metadata,
    )


def pinned_version(requirement: Requirement) -> Version | None:
    """The one version that a requirement admits, if it is an exact pin."""
    for clause in requirement.specifier:
        if clause.operator in ("==", "==="):
            try:
                return Version(clause.version)
            except ValueError:
                continue  # A wildcard, or text that is no version.
    return None
