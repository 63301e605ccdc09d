"""The stored records of known-good builds."""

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

CellProject = tuple[Cell, str]
"""A cell with its main project, such as torch. Two workflows may each build one for a cell."""


@dataclass(frozen=True, kw_only=True)
class OfferedFile(StagedFile):
    """A staged file that a known-good index links to."""

    metadata_sha256: str | None
    """The SHA-256 of the file's staged `.metadata` sidecar, or None if that is absent or wrong."""
    requires_python: str | None = None
    wave: int = 0
    """The place of the project's page in the write order, which has dependencies first."""
    pinned: bool = False
    """True if another wheel of the build pins this one, so pip cannot prefer another version."""
    replaceable: bool = False
    """True if `keep_released` names the project, so the index may list other bytes by this name."""

    @property
    def project(self) -> str:
        return project_of(self.name)

    @property
    def version(self) -> Version:
        parsed = parse_name(self.name)
        assert parsed
        return parsed.version


class Entry(AboutCell):
    """The record of a staged build that passed on one GPU family, in that family's index."""

    family: str
    workflow: str
    """The workflow's name in the policy."""
    run_id: int
    run_url: str
    built_at: datetime
    """When the build job started."""
    build_id: str
    run_created_at: datetime
    """When the run was created. Builds sort by this, so a rebuilt old run is not the newest."""
    run_attempt: int
    """The run's attempt when the target was seen to pass."""
    location: str
    """The URL of the build's folder in the staging store."""
    url: str
    """The staging prefix's URL when the entry was added. `Site.served` gives the current URL."""
    files: tuple[OfferedFile, ...]
    """The build's files for this family, with the main project (such as torch) first."""
    released_needs: tuple[str, ...] = ()
    """Requirements on the workflow's own projects that only the release index meets."""
    withheld: tuple[str, ...] = ()
    """Other pipelines' projects that only other families need, and that this index leaves out.

    Projects that are named after another family are left out without being listed here.
    """
    known_failures: tuple[KnownFailures, ...] = ()
    """The tests that failed on this target and were excused."""
    barred: bool = False
    """True if the build is withdrawn from the pages. Its entry stays during a yank or discard."""

    @property
    def target(self) -> tuple[int, Cell, str]:
        """The entry's key: its run, cell and family. A rebuild in the same run has the same key."""
        return self.run_id, self.cell, self.family

    @property
    def series(self) -> CellProject:
        """The entry's cell and main project. Builds that share these are compared by age."""
        return self.cell, self.files[0].project

    def folder_of(self, file: OfferedFile) -> str:
        """Return a file's staging prefix. A file shared by all cells has a prefix of its own."""
        return file.location or self.location

    def url_of(self, file: OfferedFile) -> str:
        if not file.location:
            return self.url + quote(file.name)
        return urljoin(self.url, quote(posixpath.relpath(file.location + file.name, self.location)))


class IndexRecord(Model):
    """The stored list of one known-good index's builds, from which its pages are generated."""

    schema_version: Literal[1] = 1
    entries: tuple[Entry, ...] = ()
