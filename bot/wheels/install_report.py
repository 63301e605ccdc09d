"""Reading pip's install report."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from bot.errors import BadInput
from bot.files import check_json_size
from bot.plain import Plain
from bot.wheels.evidence import Installed
from bot.wheels.pages import Link

MAX_INSTALLED = 2000
MAX_URL = 16_384
MAX_WORD = 1000


@dataclass(frozen=True)
class Installation:
    """The installed projects, from pip's install report or from inspecting an environment."""

    installed: tuple[Installed, ...] = ()
    interpreter: str | None = None
    """The version of the Python that was installed into, such as 3.12."""


@dataclass(frozen=True)
class _Archive:
    hashes: dict[str, str] = field(default_factory=dict)
    hash: str = ""


@dataclass(frozen=True)
class _Download:
    url: str
    archive_info: _Archive = _Archive()


@dataclass(frozen=True)
class _Project:
    name: str
    version: str


@dataclass(frozen=True)
class _Entry:
    download_info: _Download
    metadata: _Project


@dataclass(frozen=True)
class _Markers:
    python_version: str | None = None


@dataclass(frozen=True, kw_only=True)
class _InstallReport(Plain):
    install: tuple[_Entry, ...]
    environment: _Markers = _Markers()


def parse_install_report(text: str, name: str) -> Installation:
    check_json_size(text, name)
    try:
        # Each package has this key, and counting it spares parsing them.
        if text.count('"download_info"') > MAX_INSTALLED:
            raise ValueError(f"it lists more than the limit of {MAX_INSTALLED} packages")
        report = _InstallReport.from_json(text)
        python = report.environment.python_version
        if python is not None and not re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,3}", python):
            raise ValueError("environment.python_version is not a version")
        return Installation(tuple(map(_installed, report.install)), python)
    except ValueError as error:
        raise BadInput(
            f"{name} is not a usable install report ({str(error)[:200]}). "
            "Write it with pip install --report."
        ) from None


def _installed(entry: _Entry) -> Installed:
    project, download = entry.metadata, entry.download_info
    archive = download.archive_info
    sha256 = archive.hashes.get("sha256") or archive.hash.partition("sha256=")[2]
    if len(download.url) > MAX_URL:
        raise ValueError(f"a URL is longer than the limit of {MAX_URL} characters")
    if max(map(len, (project.name, project.version, sha256))) > MAX_WORD:
        raise ValueError(f"a name, version or hash is over the limit of {MAX_WORD} characters")
    url = urlsplit(download.url)
    # An artifact is widely readable, and a password or a signed query must not end up in one.
    public = url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()
    return Installed(
        project=canonicalize_name(project.name),
        version=project.version,
        filename=Link(public).name,
        url=public,
        sha256=sha256 or None,
    )
