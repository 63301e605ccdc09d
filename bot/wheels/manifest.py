"""What a build staged."""

from typing import Literal

from bot.model import Model

ARTIFACT_PREFIX = "wheelgate-manifest"


class StagedFile(Model):
    name: str
    size: int
    sha256: str
    etag: str


class Manifest(Model):
    schema_version: Literal[1] = 1
    repository: str
    run_id: int
    run_attempt: int
    platform: str
    python: str
    ref: str
    families: tuple[str, ...]
    commit: str | None = None
    location: str
    """The store URL of this build's own staging prefix. It ends with a slash."""
    index_url: str | None = None
    files: tuple[StagedFile, ...]

    def is_inside(self, staging: str) -> bool:
        """Whether the files lie in this run's part of the given staging store."""
        prefix = run_prefix(staging, self.repository, self.run_id)
        return self.location.startswith(prefix) and ".." not in self.location.split("/")


def run_prefix(staging: str, repository: str, run_id: int) -> str:
    """The part of a staging store that belongs to one run."""
    return f"{staging.rstrip('/')}/{repository.lower()}/{run_id}/"
