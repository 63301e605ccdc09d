"""The manifest: a build job's record of the files that it staged."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol, TypeVar

from bot.plain import ByName, Many, Plain
from bot.wheels.metadata import parse_name, project_of
from bot.wheels.sdists import is_sdist
from bot.wheels.upload import Upload

ARTIFACT_PREFIX = "wheelgate-manifest"
MAX_FILES = 2000
MAX_SOURCES = 100
EVERY = "any"
"""The platform and Python of a shared manifest, whose files belong to every cell of its ref."""

SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9._+-]{0,199}"
"""A regex for text that is safe as one segment of a path or a URL."""

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
SOURCE = re.compile(r"\w[\w.-]{0,99}/(?!\.+@)[\w.-]{1,100}@([0-9a-f]{40}|[0-9a-f]{64})", re.ASCII)

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,220}\.(whl|tar\.gz)")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_ETAG = re.compile(r"[!-~]{1,200}")


class _Named(Protocol):
    @property
    def name(self) -> str: ...


F = TypeVar("F", bound=_Named)


@lru_cache(maxsize=4096)
def check_file_name(name: str) -> str:
    """Return a wheel's or an sdist's name if it is safe in a path, or else raise ValueError."""
    if not (_FILE_NAME.fullmatch(name) and parse_name(name)):
        raise ValueError(f"{name[:100]!r} is not the file name of a wheel or an sdist")
    return name


@dataclass(frozen=True, kw_only=True)
class StagedFile(Plain):
    name: str
    size: int
    sha256: str
    etag: str
    content_sha256: str | None = None
    """The digest of the files that the wheel installs. None for sdists and in older manifests."""
    extras: ByName[Many[str]] | None = None
    """Maps each extra to the build's other projects that it installs. None in older manifests."""
    requires: Many[str] | None = None
    """The build's other projects that get installed with this file. None in older manifests."""
    dependencies: Many[str] | None = None
    """The file's requirements from outside the build, without extras. None in older manifests."""
    gpu_code: Many[str] | None = None
    """The GPU architectures that the file has code for. None in older manifests."""
    location: str | None = None
    """The file's staging folder, if the gate merged it into this manifest from a shared one."""

    def __post_init__(self) -> None:
        check_file_name(self.name)
        if self.size < 0 or not _SHA256.fullmatch(self.sha256) or not _ETAG.fullmatch(self.etag):
            raise ValueError(f"{self.name} has a malformed size, sha256 or etag")


@dataclass(frozen=True, kw_only=True)
class Manifest(Upload):
    families: Many[str]
    commit: str | None = None
    sources: ByName[str] = field(default_factory=dict)
    """Maps each other source repository of the build to the commit that was built."""
    rewrites: ByName[str] = field(default_factory=dict)
    """Maps the name of each released file that this build was repackaged from to its SHA-256."""
    location: str
    """The URL of this build's folder in the staging store, with a final slash. Empty if none."""
    index_url: str | None = None
    files: Many[StagedFile]

    def __post_init__(self) -> None:
        limits = {"files": MAX_FILES, "rewrites": MAX_FILES, "sources": MAX_SOURCES}
        for what, limit in limits.items():
            if len(getattr(self, what)) > limit:
                raise ValueError(f"it has more than the limit of {limit} {what}")
        for family in self.families:
            if not re.fullmatch(SEGMENT, family):
                raise ValueError(f"{family[:100]!r} is not the name of a family")
        for source in map("@".join, self.sources.items()):
            if not SOURCE.fullmatch(source):
                raise ValueError(f"{source[:100]!r} is not OWNER/NAME@SHA")
        if len({file.name.lower() for file in self.files}) < len(self.files):
            raise ValueError("a file is listed twice")

    @property
    def build_label(self) -> str:
        """A name for the build that is unique within its run and attempt."""
        axes = map("=".join, sorted(self.axes.items()))
        return label(self.platform, self.python, self.ref, *axes, *sorted(self.families))

    @property
    def testable(self) -> list[StagedFile]:
        """The files that tests can install: all but the sdists of projects that have a wheel."""
        return without_spare_sdists(self.files)

    @property
    def gpu_code(self) -> set[str]:
        return {name for file in self.files for name in file.gpu_code or ()}

    @property
    def path_values(self) -> dict[str, str]:
        """This build's values for the placeholders in a store's URL, such as `{platform}`."""
        family = {"family": self.families[0]} if len(self.families) == 1 else {}
        return {**self.axes, "platform": self.platform, "python": self.python, **family}

    def folder_of(self, file: StagedFile) -> str:
        """Return the URL of the store folder that contains one of the manifest's files."""
        return file.location or self.location

    def has_etag(self, file: StagedFile, etag: str) -> bool:
        return etag.strip('"') == file.etag.strip('"')

    def is_inside(self, staging: str) -> bool:
        """Whether the files lie in this run's part of the given staging store."""
        prefix = run_prefix(fill_path(staging, self.path_values), self.repository, self.run_id)
        folders = {self.location, *map(self.folder_of, self.files)}
        return all(re.fullmatch(f"{re.escape(prefix)}({SEGMENT}/)*", folder) for folder in folders)


def without_spare_sdists(files: Sequence[F]) -> list[F]:
    """Drop the sdists of projects that also have a wheel, which installers prefer."""
    built = {project_of(file.name) for file in files if not is_sdist(file.name)}
    return [file for file in files if not (is_sdist(file.name) and project_of(file.name) in built)]


def fill_path(template: str, values: Mapping[str, str]) -> str:
    """Fill the placeholders in a store's URL, except those with a missing or path-unsafe value."""
    safe = {name: value for name, value in values.items() if re.fullmatch(SEGMENT, value)}
    return PLACEHOLDER.sub(lambda found: safe.get(found[1], found[0]), template)


def run_prefix(staging: str, repository: str, run_id: int) -> str:
    """Return the URL of a run's folder in a staging store."""
    return f"{staging.rstrip('/')}/{repository.lower()}/{run_id}/"


def label(*parts: str) -> str:
    """Join the parts into a name that is safe for paths and artifacts, made unique by a hash."""
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(parts))[:48].strip("-.")
    return f"{readable}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"
