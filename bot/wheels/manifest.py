"""What a build staged."""

import hashlib
import re
from functools import lru_cache

from packaging.utils import parse_wheel_filename
from pydantic import Field, field_validator

from bot.model import Model
from bot.wheels.upload import Upload

ARTIFACT_PREFIX = "wheelgate-manifest"
MAX_FILES = 2000

SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9._+-]{0,199}"
"""Text that is safe as one part of a path or a URL."""

_WHEEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,220}\.whl")


@lru_cache(maxsize=4096)
def check_wheel_name(name: str) -> str:
    """The name, if it is a wheel's and safe as one part of a path. Otherwise `ValueError`."""
    try:
        parse_wheel_filename(name if _WHEEL_NAME.fullmatch(name) else "")
    except ValueError:
        raise ValueError(f"{name[:100]!r} is not the file name of a wheel") from None
    return name


class StagedFile(Model):
    name: str
    size: int = Field(ge=0)
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    etag: str = Field(pattern=r"^[!-~]{1,200}$")
    content_sha256: str | None = None
    """The digest of the files that installing it leaves. None in an older manifest."""
    extras: dict[str, tuple[str, ...]] | None = None
    """By extra, the build's other projects that it brings in. None in an older manifest."""

    _safe_name = field_validator("name")(check_wheel_name)


class Manifest(Upload):
    families: tuple[str, ...]
    commit: str | None = None
    location: str
    """The store URL of this build's own staging prefix. It ends with a slash."""
    index_url: str | None = None
    files: tuple[StagedFile, ...] = Field(max_length=MAX_FILES)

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

    def is_inside(self, staging: str) -> bool:
        """Whether the files lie in this run's part of the given staging store."""
        if len(self.families) == 1:
            staging = staging.replace("{family}", self.families[0])
        prefix = run_prefix(staging, self.repository, self.run_id)
        return bool(re.fullmatch(f"{re.escape(prefix)}({SEGMENT}/)*", self.location))


def run_prefix(staging: str, repository: str, run_id: int) -> str:
    """The part of a staging store that belongs to one run."""
    return f"{staging.rstrip('/')}/{repository.lower()}/{run_id}/"


def label(*parts: str) -> str:
    """A readable name, safe in paths and artifact names, that differs whenever a part does."""
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(parts))[:48].strip("-.")
    return f"{readable}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


def build_label(platform: str, python: str, ref: str, families: tuple[str, ...]) -> str:
    """What tells one build from the others of its run and attempt."""
    return label(platform, python, ref, *sorted(families))
