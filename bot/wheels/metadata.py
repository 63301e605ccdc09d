"""Reading the file name and the metadata of a wheel or a source distribution."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from tarfile import TarError
from typing import IO
from zipfile import BadZipFile, ZipFile

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from bot.errors import BadInput
from bot.files import MIB
from bot.wheels.dist_info import COMPRESSIONS, read_dist_info
from bot.wheels.install_faults import install_faults
from bot.wheels.sdists import is_sdist, members_digest, pkg_info
from bot.wheels.tag_faults import tag_faults

MAX_METADATA = 4 * MIB


class NoSdist(BadInput):
    """Raised for a tarball that has no PKG-INFO, and so is not a source distribution."""


@dataclass(frozen=True)
class FileName:
    project: str
    version: Version
    tags: frozenset[Tag]
    """The wheel's compatibility tags. Empty for a source distribution."""


@lru_cache(maxsize=4096)
def parse_name(name: str) -> FileName | None:
    """Parse the file name of a wheel or source distribution. Returns None for any other name."""
    try:
        if name.endswith(".whl"):
            project, version, _, tags = parse_wheel_filename(name)
            return FileName(project, version, tags)
        return FileName(*parse_sdist_filename(name), frozenset())
    except ValueError:
        return None


@lru_cache(maxsize=8192)
def project_of(name: str) -> str:
    return canonicalize_name(name.rpartition("-")[0] if is_sdist(name) else name.partition("-")[0])


@dataclass(frozen=True)
class Wheel:
    """The parsed metadata of a wheel or, if `tags` is empty, of a source distribution."""

    name: str
    project: str
    version: Version
    tags: frozenset[Tag]
    requires: tuple[Requirement, ...]
    extras: frozenset[str]
    requires_python: str | None
    metadata: bytes
    """The METADATA file, byte for byte."""
    inner_tags: frozenset[str] = frozenset()
    """The Tag lines of its WHEEL file."""
    faults: tuple[str, ...] = ()
    """The reasons to refuse the wheel, each as a clause such as "it has no RECORD file"."""

    @property
    def has_sidecar(self) -> bool:
        """Whether the index serves a PEP 658 `.metadata` file for it.

        An sdist gets none, since building it may produce different metadata.
        """
        return bool(self.tags)

    @property
    def metadata_sha256(self) -> str:
        return hashlib.sha256(self.metadata).hexdigest()


def read_wheel(name: str, file: IO[bytes]) -> Wheel:
    """Read the metadata of a wheel or source distribution, and check a wheel for defects."""
    with reading_archive(name):
        if not is_sdist(name):
            return _read_archive(name, file)
        if (metadata := pkg_info(file, MAX_METADATA)) is None:
            raise NoSdist(f"{name} has no PKG-INFO, so it is no source distribution.")
        return _parse(name, metadata)


def sdist_digest(name: str, file: IO[bytes]) -> str:
    """Hash a source distribution so that two builds of one source tree match."""
    with reading_archive(name):
        return members_digest(file)


@contextmanager
def reading_archive(name: str) -> Iterator[None]:
    """Turn the errors of reading a damaged wheel or source distribution into BadInput."""
    try:
        yield
    except (ValueError, RuntimeError, EOFError, BadZipFile, TarError, zlib.error) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".") or "a member is cut short"
        kind = "source distribution" if is_sdist(name) else "wheel"
        raise BadInput(f"{name} is not a valid {kind}: {cause}. Build it again.") from None


def _read_archive(name: str, file: IO[bytes]) -> Wheel:
    with ZipFile(file) as archive:
        found = [
            entry
            for entry in archive.infolist()
            if entry.filename.endswith(".dist-info/METADATA") and entry.filename.count("/") == 1
        ]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} .dist-info/METADATA files")
        if found[0].compress_type not in COMPRESSIONS:
            raise ValueError("its METADATA is neither stored nor deflated")
        if found[0].file_size > MAX_METADATA:
            raise ValueError(f"its METADATA is larger than {MAX_METADATA // MIB} MiB")
        info = found[0].filename.removesuffix("/METADATA")
        files = read_dist_info(archive, info)
        wheel = _parse(name, files["METADATA"])
        faults = tuple(install_faults(archive, info, files, wheel.project, wheel.version))
        faults = faults or tuple(tag_faults(archive, wheel.tags, wheel.requires_python or ""))
        lines = re.findall(r"(?mi)^Tag: *(\S+)", files.get("WHEEL", b"").decode(errors="replace"))
        return replace(wheel, faults=faults, inner_tags=frozenset(lines))


def _parse(name: str, metadata: bytes) -> Wheel:
    if (parsed := parse_name(name)) is None:
        raise ValueError("its name tells no project and version")
    fields, unreadable = parse_email(metadata)
    if bad := unreadable.keys() & {"requires-dist", "requires-python", "provides-extra"}:
        raise ValueError(f"its METADATA has an unreadable {min(bad)}")
    said = fields.get("name", ""), fields.get("version", "")
    if canonicalize_name(said[0]) != parsed.project or Version(said[1]) != parsed.version:
        raise ValueError(f"its METADATA describes {said[0]} {said[1]}")
    requires_python = fields.get("requires_python", "").strip()
    SpecifierSet(requires_python)
    return Wheel(
        name=name,
        project=parsed.project,
        version=parsed.version,
        tags=parsed.tags,
        requires=tuple(Requirement(line) for line in fields.get("requires_dist", [])),
        extras=frozenset(canonicalize_name(extra) for extra in fields.get("provides_extra", [])),
        requires_python=requires_python or None,
        metadata=metadata,
    )


def pinned_version(requirement: Requirement) -> Version | None:
    """Return the version that a requirement pins exactly, or None if it is no exact pin."""
    for clause in requirement.specifier:
        if clause.operator in ("==", "==="):
            with suppress(ValueError):  # A wildcard, or text that is no version.
                return Version(clause.version)
    return None
