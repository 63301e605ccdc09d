"""Reading pip's install report and JUnit files."""

from typing import IO, Any
from urllib.parse import urlsplit
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import DefusedXMLParser
from packaging.utils import canonicalize_name
from pydantic import Field, ValidationError

from bot.errors import BadInput, first_problem
from bot.files import MIB
from bot.model import Model
from bot.wheels.evidence import FailedTest, Installed, JUnitReport
from bot.wheels.pages import Link

MAX_FAILURES = 50
MAX_TEXT = 500
MAX_INSTALLED = 2000


class _Archive(Model):
    hashes: dict[str, str] = Field(default_factory=dict)
    hash: str = ""


class _Download(Model):
    url: str
    archive_info: _Archive = _Archive()


class _Project(Model):
    name: str
    version: str


class _Entry(Model):
    download_info: _Download
    metadata: _Project


class _InstallReport(Model):
    install: tuple[_Entry, ...]


def parse_install_report(text: str, name: str) -> tuple[Installed, ...]:
    try:
        entries = _InstallReport.model_validate_json(text).install
        if len(entries) > MAX_INSTALLED:
            raise ValueError(f"it lists more than the limit of {MAX_INSTALLED} packages")
        return tuple(map(_installed, entries))
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise BadInput(
            f"{name} is not a usable install report ({cause}). Write it with pip install --report."
        ) from None


def _installed(entry: _Entry) -> Installed:
    archive, url = entry.download_info.archive_info, urlsplit(entry.download_info.url)
    # An artifact is widely readable, and a password or a signed query must not end up in one.
    public = url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()
    return Installed(
        project=canonicalize_name(entry.metadata.name),
        version=entry.metadata.version,
        filename=Link(public).name,
        url=public,
        sha256=archive.hashes.get("sha256") or archive.hash.partition("sha256=")[2] or None,
    )


class _Tally:
    """A parser's target that counts test cases and keeps no tree, so memory stays flat.

    The totals that a suite claims for itself are not believed.
    """

    def __init__(self) -> None:
        self.root: str | None = None
        self.tests = self.failed = self.skipped = 0
        self.failures: list[FailedTest] = []
        self._case: str | None = None
        self._failure: str | None = None
        self._skipped = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self.root = self.root or tag
        if tag == "testcase":
            parts = attributes.get("classname"), attributes.get("name")
            self._case, self._failure = "::".join(filter(None, parts)), None
            # pytest leaves a case with no name where it was cut short. GoogleTest and CTest
            # mark a disabled test by its status alone.
            self._skipped = not self._case or attributes.get("status") in ("notrun", "disabled")
        elif tag in ("failure", "error"):
            message = attributes.get("message") or attributes.get("type") or tag
            if self._case is None:
                self._fail("(outside any test)", message)
            self._failure = self._failure or message
        elif tag == "skipped":
            self._skipped = True

    def end(self, tag: str) -> None:
        if tag.rpartition("}")[2] == "testcase" and self._case is not None:
            self.tests += 1
            if self._failure:
                self._fail(self._case, self._failure)
            elif self._skipped:
                self.skipped += 1
            self._case = None

    def close(self) -> None:
        if self.root not in ("testsuite", "testsuites"):
            raise ValueError(f"its root element is <{str(self.root)[:40]}>")

    def _fail(self, name: str, message: str) -> None:
        self.failed += 1
        if len(self.failures) < MAX_FAILURES:
            self.failures.append(FailedTest(name=name[:MAX_TEXT], message=message[:MAX_TEXT]))


def parse_junit(file: IO[bytes], name: str) -> tuple[JUnitReport, list[FailedTest]]:
    """A file's totals and its first failures. A DTD, and so any entity, is refused."""
    tally: Any = _Tally()
    parser = DefusedXMLParser(target=tally, forbid_dtd=True)
    try:
        while chunk := file.read(MIB):
            parser.feed(chunk)
        parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{name} is not a JUnit report: {str(error)[:200]}.") from None
    report = JUnitReport(name=name, tests=tally.tests, failed=tally.failed, skipped=tally.skipped)
    return report, tally.failures
