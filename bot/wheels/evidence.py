"""What a test job installed, and how its tests went."""

from typing import Literal

from bot.model import Model

ARTIFACT_PREFIX = "wheelgate-evidence"


class Installed(Model):
    """One entry of pip's install report."""

    project: str
    """The normalised name."""
    version: str
    filename: str
    url: str
    sha256: str | None


class FailedTest(Model):
    name: str
    message: str


class JUnitReport(Model):
    """The totals of one JUnit file. `tests` includes the skipped ones; `failed`, the errors."""

    name: str
    tests: int
    failed: int
    skipped: int


class Evidence(Model):
    schema_version: Literal[1] = 1
    repository: str
    run_id: int
    run_attempt: int
    platform: str
    python: str
    ref: str
    family: str
    installed: tuple[Installed, ...]
    reports: tuple[JUnitReport, ...]
    failures: tuple[FailedTest, ...] = ()
    """The first failing tests. The reports hold the full count."""
