"""What a build staged."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Protocol, TypeVar

from pydantic import Field, field_validator

from bot.model import ByName, Many, Model
from bot.wheels.metadata import parse_name, project_of
from bot.wheels.sdists import is_sdist
from bot.wheels.upload import Upload

ARTIFACT_PREFIX = "wheelgate-manifest"
MAX_FILES = 2000
MAX_SOURCES = 100

SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9._+-]{0,199}"
"""Text that is safe as one part of a path or a URL."""

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
SOURCE = re.compile(r"\w[\w.-]{0,99}/(?!\.+@)[\w.-]{1,100}@([0-9a-f]{40}|[0-9a-f]{64})", re.ASCII)

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,220}\.(whl|tar\.gz)")


class _Named(Protocol):
    @property
    def name(self) -> str: ...


F = TypeVar("F", bound=_Named)


@lru_cache(maxsize=4096)
def check_file_name(name: str) -> str:
    """The name, if it is a wheel's or an sdist's and safe in a path. Otherwise `ValueError`."""
    if not (_FILE_NAME.fullmatch(name) and parse_name(name)):
        raise ValueError(f"{name[:100]!r} is not the file name of a wheel or an sdist")
    return name


class StagedFile(Model):
    name: str
    size: int = Field(ge=0)
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    etag: str = Field(pattern=r"^[!-~]{1,200}$")
    content_sha256: str | None = None
    """The digest of what installing it leaves. None for an sdist, and in an older manifest."""
    extras: ByName[Many[str]] | None = None
    """By extra, the build's other projects that it brings in. None in an older manifest."""
    requires: Many[str] | None = None
    """The build's other projects that a plain install brings in. None in an older manifest."""

    _safe_name = field_validator("name")(check_file_name)


class Manifest(Upload):
    families: Many[str]
    commit: str | None = None
    sources: ByName[str] = Field(default={}, max_length=MAX_SOURCES)
    """By repository, each further commit that went into the build."""
    location: str
    """The store URL of this build's own staging prefix. It ends with a slash."""
    index_url: str | None = None
    files: Many[StagedFile] = Field(max_length=MAX_FILES)

    @field_validator("families")
    @classmethod
    def _safe_families(cls, families: tuple[str, ...]) -> tuple[str, ...]:
        for family in families:
            if not re.fullmatch(SEGMENT, family):
                raise ValueError(f"{family[:100]!r} is not the name of a family")
        return families

    @field_validator("files")
    @classmethod
    def _distinct_files(cls, files: tuple[StagedFile, ...]) -> tuple[StagedFile, ...]:
        if len({file.name.lower() for file in files}) < len(files):
            raise ValueError("a file is listed twice")
        return files

    @field_validator("sources")
    @classmethod
    def _safe_sources(cls, sources: dict[str, str]) -> dict[str, str]:
        for source in map("@".join, sources.items()):
            if not SOURCE.fullmatch(source):
                raise ValueError(f"{source[:100]!r} is not OWNER/NAME@SHA")
        return sources

    @property
    def build_label(self) -> str:
        """What tells one build from the others of its run and attempt."""
        axes = map("=".join, sorted(self.axes.items()))
        return label(self.platform, self.python, self.ref, *axes, *sorted(self.families))

    @property
    def testable(self) -> list[StagedFile]:
        """The files whose install counts as a test of this build."""
        return without_spare_sdists(self.files)

    @property
    def path_values(self) -> dict[str, str]:
        """What the placeholders of a store's path stand for in this build."""
        family = {"family": self.families[0]} if len(self.families) == 1 else {}
        return {**self.axes, "platform": self.platform, "python": self.python, **family}

    def folder_of(self, file: StagedFile) -> str:
        """The store URL of the folder that holds one of its files."""
        return self.location

    def has_etag(self, file: StagedFile, etag: str) -> bool:
        return etag.strip('"') == file.etag.strip('"')

    def is_inside(self, staging: str) -> bool:
        """Whether the files lie in this run's part of the given staging store."""
        prefix = run_prefix(fill_path(staging, self.path_values), self.repository, self.run_id)
        return bool(re.fullmatch(f"{re.escape(prefix)}({SEGMENT}/)*", self.location))


def without_spare_sdists(files: Sequence[F]) -> list[F]:
    """All but the source distributions of projects that have a wheel, which installers prefer."""
    built = {project_of(file.name) for file in files if not is_sdist(file.name)}
    return [file for file in files if not (is_sdist(file.name) and project_of(file.name) in built)]


def fill_path(template: str, values: Mapping[str, str]) -> str:
    """A store or its URL. A placeholder stays if its value is unknown, or unsafe in a path."""
    safe = {name: value for name, value in values.items() if re.fullmatch(SEGMENT, value)}
    return PLACEHOLDER.sub(lambda found: safe.get(found[1], found[0]), template)


def run_prefix(staging: str, repository: str, run_id: int) -> str:
    """The part of a staging store that belongs to one run."""
    return f"{staging.rstrip('/')}/{repository.lower()}/{run_id}/"


def label(*parts: str) -> str:
    """A readable name, safe in paths and artifact names, that differs whenever a part does."""
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(parts))[:48].strip("-.")
    return f"{readable}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"
