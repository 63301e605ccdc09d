"""What a test job installed, and how its tests went."""

from bot.model import Model
from bot.wheels.upload import Upload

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


class Evidence(Upload):
    family: str
    installed: tuple[Installed, ...]
    reports: tuple[JUnitReport, ...]
    failures: tuple[FailedTest, ...] = ()
    """The first failing tests. The reports hold the full count."""
