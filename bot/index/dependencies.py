"""The links to other pipelines' packages that a staging index needs."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, is_normalized_name
from packaging.version import Version

from bot.errors import BadInput, Unavailable
from bot.files import MIB
from bot.index.fetch import Fetched, fetch
from bot.store.base import MAX_DOCUMENT, in_parallel
from bot.wheels.environment import Environment
from bot.wheels.metadata import MAX_METADATA, Wheel, pinned_version, read_wheel
from bot.wheels.pages import Link, parse_page

MAX_PROJECTS = 500
_MAX_ROOT = MIB
_BUILD_TOOLS = ("setuptools", "wheel")


def dependency_links(
    index_url: str, wheels: Sequence[Wheel], environment: Environment
) -> dict[str, list[Link]]:
    """By project, absolute links to what the build may need, and to no other build's wheel."""
    scheme, _, rest = index_url.partition("://")
    if scheme not in ("http", "https", "file") or "@" in rest.partition("/")[0]:
        raise BadInput("--dependency-index must be an http, https or file URL without a password.")
    index = _Index(index_url.rstrip("/") + "/", wheels, environment)
    # A source distribution may work out its requirements only when it is built. So every
    # project of a small index is offered, and requirements are followed as well.
    index.load([*index.listed(), *_BUILD_TOOLS])
    pending = [each for wheel in wheels for _, each in environment.requirements(wheel)]
    while pending:
        pending = index.follow(pending)
    if not any(index.pages.values()) and index.followed:
        raise Unavailable(f"{index_url} has none of the build's dependencies. Check its address.")
    return {project: links for project in index.pages if (links := index.offered(project))}


class _Index:
    def __init__(self, url: str, wheels: Sequence[Wheel], environment: Environment) -> None:
        self.url, self.environment = url, environment
        self.built = {wheel.project for wheel in wheels}
        self.labels = {f".{wheel.version.local}." for wheel in wheels if wheel.version.local}
        self.pins: set[Version | None] = set()
        self.pages: dict[str, list[Link]] = {}
        self.followed: set[str] = set()

    def listed(self) -> list[str]:
        links = self._page(self.url, _MAX_ROOT)
        names = {str(canonicalize_name(link.name)) for link in links if link.version is None}
        return sorted(filter(is_normalized_name, names)) if len(names) <= MAX_PROJECTS else []

    def load(self, projects: Iterable[str]) -> None:
        new = sorted(set(projects) - self.built - self.pages.keys())
        if len(self.pages) + len(new) > 2 * MAX_PROJECTS:
            raise BadInput(f"The build needs more than {2 * MAX_PROJECTS} projects of {self.url}.")
        pages = in_parallel(lambda name: self._page(f"{self.url}{name}/", MAX_DOCUMENT), new)
        self.pages.update(zip(new, pages, strict=True))

    def follow(self, requirements: list[Requirement]) -> list[Requirement]:
        """Load these requirements' pages, and return what they require in turn."""
        new = {
            f"{each.name}{sorted(each.extras)}{each.specifier}": each
            for each in requirements
            if canonicalize_name(each.name) not in self.built
        }
        fresh = [each for text, each in new.items() if text not in self.followed]
        self.followed.update(new)
        self.pins.update(map(pinned_version, fresh))
        self.load(canonicalize_name(each.name) for each in fresh)
        return [each for found in in_parallel(self._requires, fresh) for each in found]

    def offered(self, project: str) -> list[Link]:
        return [
            link
            for link in self.pages[project]
            if (version := link.version)
            and self.environment.accepts(link.name, link.requires_python)
            and not self._is_another_build(version)
        ]

    def _is_another_build(self, version: Version) -> bool:
        if version.local is None:
            return False
        return version not in self.pins or any(x in f".{version.local}." for x in self.labels)

    def _requires(self, requirement: Requirement) -> list[Requirement]:
        links = self.offered(canonicalize_name(requirement.name))
        usable = {x.version: x for x in links if self.environment.satisfies(x, requirement)}
        best = max(requirement.specifier.filter(filter(None, usable)), default=None)
        if best is None:
            return []
        try:
            lines = parse_email(self._metadata(usable[best]))[0].get("requires_dist", [])
            extras = ("", *requirement.extras)
            return [
                each
                for each in map(Requirement, lines)
                if any(self.environment.applies(each, extra) for extra in extras)
            ]
        except (BadInput, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error):
            return []  # The installer will name what is wrong with it.

    def _metadata(self, link: Link) -> bytes:
        url = link.href.partition("#")[0]
        if url.startswith("file:") and not self.url.startswith("file:"):
            return b""
        if link.has_sidecar and (sidecar := _fetch(f"{url}.metadata", MAX_METADATA).data):
            return sidecar
        archive = io.BytesIO(_fetch(url, MAX_DOCUMENT).data)
        if link.name.endswith(".whl"):
            return read_wheel(link.name, archive).metadata
        with tarfile.open(fileobj=archive) as source:
            for entry in source:
                if entry.name.split("/")[1:] == ["PKG-INFO"] and entry.isfile():
                    file = source.extractfile(entry)
                    return file.read(MAX_METADATA) if file else b""
        return b""

    def _page(self, url: str, limit: int) -> list[Link]:
        page = _fetch(url + "index.html" if url.startswith("file:") else url, limit)
        return parse_page(page.data.decode(errors="replace"), page.url)


def _fetch(url: str, limit: int) -> Fetched:
    """Fetch a file. Its data is empty if it is absent or over the limit."""
    answer = fetch(url, limit)
    if answer.status not in (200, 403, 404):  # S3 answers 403 for a key that does not exist.
        raise Unavailable(f"{url} answered {answer.status}. Try again.")
    return answer
