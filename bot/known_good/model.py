"""What is stored about known-good builds."""

import posixpath
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from urllib.parse import quote, urljoin

from packaging.version import Version

from bot.model import Model
from bot.policy.cell import AboutCell, Cell
from bot.wheels.manifest import StagedFile
from bot.wheels.metadata import parse_name, project_of
from bot.wheels.receipt import KnownFailures

Series = tuple[Cell, str]
"""A cell, and the project that users install, since two workflows may build one cell."""


@dataclass(frozen=True, kw_only=True)
class OfferedFile(StagedFile):
    metadata_sha256: str | None
    """None if staging has no sound sidecar."""
    requires_python: str | None = None
    wave: int = 0
    """Its page is written after those of lower waves."""
    pinned: bool = False
    """Another wheel of the build pins it, so no installer picks it by its version's rank."""
    replaceable: bool = False
    """`keep_released` names its project, so other bytes of this name may stand in for it."""

    @property
    def project(self) -> str:
        return project_of(self.name)

    @property
    def version(self) -> Version:
        parsed = parse_name(self.name)
        assert parsed
        return parsed.version


class Entry(AboutCell):
    """One build, as one family's index holds it."""

    family: str
    workflow: str
    """Its name in the policy."""
    run_id: int
    run_url: str
    built_at: datetime
    """When the build job started."""
    build_id: str
    run_created_at: datetime
    """The sort key of builds, so that a rebuild of an old run does not become the newest."""
    run_attempt: int
    """The run's attempt when the target was seen to pass."""
    location: str
    """The build's staging prefix."""
    url: str
    """The prefix's URL when the build was added. `Site.served` gives today's."""
    files: tuple[OfferedFile, ...]
    """The project that users install comes first."""
    released_needs: tuple[str, ...] = ()
    """Requirements on the workflow's own projects that only the release index meets."""
    withheld: tuple[str, ...] = ()
    """The foreign projects that only other families need, unless their names say so."""
    known_failures: tuple[KnownFailures, ...] = ()
    """The tests that failed on this target and were excused."""
    barred: bool = False
    """The build is not offered. The entry is kept while a yank or a discard is in force."""

    @property
    def target(self) -> tuple[int, Cell, str]:
        """The entry's identity. A rebuild in the same run replaces the entry."""
        return self.run_id, self.cell, self.family

    @property
    def series(self) -> Series:
        """The cell and main project, in which builds succeed each other."""
        return self.cell, self.files[0].project

    def folder_of(self, file: OfferedFile) -> str:
        """The staging prefix of a file. A shared one lies in that of the job that staged it."""
        return file.location or self.location

    def url_of(self, file: OfferedFile) -> str:
        if not file.location:
            return self.url + quote(file.name)
        return urljoin(self.url, quote(posixpath.relpath(file.location + file.name, self.location)))


class IndexRecord(Model):
    """The builds of one index. Its pages follow from this."""

    schema_version: Literal[1] = 1
    entries: tuple[Entry, ...] = ()
