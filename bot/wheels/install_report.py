"""Reading pip's install report."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from pydantic import Field, ValidationError

from bot.errors import BadInput, first_problem
from bot.files import check_json_size
from bot.model import Model
from bot.wheels.evidence import Installed
from bot.wheels.pages import Link

MAX_INSTALLED = 2000
MAX_URL = 16_384

_Word = Annotated[str, Field(max_length=1000)]


@dataclass(frozen=True)
class Installation:
    """What one install report, or one look at an environment, shows."""

    installed: tuple[Installed, ...] = ()
    interpreter: str | None = None
    """The version of the Python that was installed into, such as 3.12."""


class _Archive(Model):
    hashes: dict[str, _Word] = Field(default_factory=dict, fail_fast=True)
    hash: _Word = ""


class _Download(Model):
    url: str = Field(max_length=MAX_URL)
    archive_info: _Archive = _Archive()


class _Project(Model):
    name: _Word
    version: _Word


class _Entry(Model):
    download_info: _Download
    metadata: _Project


class _Markers(Model):
    python_version: str | None = Field(default=None, pattern=r"^[0-9]{1,2}\.[0-9]{1,3}$")


class _InstallReport(Model):
    install: tuple[_Entry, ...] = Field(fail_fast=True, max_length=MAX_INSTALLED)
    environment: _Markers = _Markers()


def parse_install_report(text: str, name: str) -> Installation:
    check_json_size(text, name)
    try:
        # Each package has this key, and counting it spares building their models.
        if text.count('"download_info"') > MAX_INSTALLED:
            raise ValueError(f"it lists more than the limit of {MAX_INSTALLED} packages")
        report = _InstallReport.model_validate_json(text)
        installed = tuple(map(_installed, report.install))
        return Installation(installed, report.environment.python_version)
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else str(error)[:200]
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
