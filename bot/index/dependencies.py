"""Finding the links to other pipelines' packages that a staging index must list."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, filterfalse
from urllib.parse import quote

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, is_normalized_name
from packaging.version import Version

from bot.errors import BadInput, Unavailable
from bot.files import MIB
from bot.index.fetch import Fetched, fetch
from bot.store.base import MAX_DOCUMENT, in_parallel
from bot.wheels.contents import Contents, Need, WheelSet, needs
from bot.wheels.metadata import MAX_METADATA, pinned_version, project_of, read_wheel
from bot.wheels.pages import Link, parse_page

MAX_PROJECTS = 500
_MAX_ROOT = MIB
_MAX_PROBES = 10
_API_VERSION = b"pypi:repository-version"  # PEP 629
_BUILD_TOOLS = ("setuptools", "wheel")


def dependency_links(
    index_url: str,
    build: WheelSet,
    elsewhere: Callable[[Need], bool],
    warn: Callable[[str], object],
) -> dict[str, list[Link]]:
    """Collect, by project, a dependency index's links to the packages that a build may need.

    Links are absolute, and other builds' wheels are left out. Raises BadInput if the URL is no
    package index. A pinned version that the index lacks may only be late, so it gets a warning,
    unless `elsewhere` says that another index has it.

    Once that version appears, re-running the tests is enough if the index had only earlier
    versions, whose links show where it will be. Otherwise the build must be re-run.
    """
    scheme, _, rest = index_url.partition("://")
    if scheme not in ("http", "https", "file") or "@" in rest.partition("/")[0]:
        raise BadInput("--dependency-index must be an http, https or file URL without a password.")
    index = _Index(index_url.rstrip("/") + "/", build)
    # A source distribution may work out its requirements only when it is built. So every
    # project of a small index is offered, and requirements are followed as well.
    index.load([*(index.listed if len(index.listed) <= MAX_PROJECTS else ()), *_BUILD_TOOLS])
    direct = {x for env in index.environments for w in build.wheels for _, x in env.requirements(w)}
    index.follow(direct, direct=True)
    if index.followed and not index.exists():
        raise BadInput(
            f"--dependency-index {index_url} is no package index that this job can read: it "
            f"answers {index.root.status}, and no project's page under it lists a file. Check "
            "the address and who may read it. A new index needs one project, as in setuptools/."
        )
    lacking = [need for need in needs(build, build.wheels, Contents()) if index.lacks(need)]
    for need in filterfalse(elsewhere, lacking):
        advice = "If the tests take it from there, re-run the build once it appears."
        if index.anticipate(need.requirement):
            advice = (
                "The staging index links to where it will be: re-run the tests once it is. If "
                "they take it from another index, say so in the policy and give --policy."
            )
        warn(f"{need}, which {index_url} lacks so far. {advice}")
    return {project: links for project in index.pages if (links := index.offered(project))}


class _Index:
    def __init__(self, url: str, build: WheelSet) -> None:
        self.url, self.environments = url, build.environment.for_each_python(build.wheels)
        self.built = {wheel.project for wheel in build.wheels}
        self.labels = {f".{w.version.local}." for w in build.wheels if w.version.local}
        self.pins: set[Version | None] = set()
        self.unpinned: set[str] = set()
        self.asked: dict[str, set[SpecifierSet]] = defaultdict(set)
        """By project, the required versions, which are linked whatever their local part is."""
        self.pages: dict[str, list[Link]] = {}
        self.expected: dict[str, list[Link]] = defaultdict(list)
        self.followed: set[Requirement] = set()
        self._lines: dict[str, list[Requirement]] = {}
        self.root = _fetch_page(url, _MAX_ROOT)
        names = {str(canonicalize_name(x.name)) for x in _links(self.root) if x.version is None}
        self.listed = sorted(filter(is_normalized_name, names))

    def exists(self) -> bool:
        """Whether the URL is a package index: a project page lists a file, or the index is empty.

        The HTTP status cannot tell: S3 answers 403 both for a missing key and for denied access.
        """
        if _API_VERSION in self.root.data and not _links(self.root):
            return True
        others = (x for x in (*self.built, *self.listed[:_MAX_PROBES]) if x not in self.pages)
        pages = chain(self.pages.items(), ((name, self._page(name)) for name in others))
        return any(x.version and project_of(x.name) == name for name, page in pages for x in page)

    def load(self, projects: Iterable[str]) -> None:
        new = sorted(set(projects) - self.built - self.pages.keys())
        if len(self.pages) + len(new) > 2 * MAX_PROJECTS:
            raise BadInput(f"The build needs more than {2 * MAX_PROJECTS} projects of {self.url}.")
        self.pages.update(zip(new, in_parallel(self._page, new), strict=True))

    def follow(self, requirements: Iterable[Requirement], *, direct: bool = False) -> None:
        """Load the index pages of these requirements and of their transitive dependencies."""
        while pending := [x for x in requirements if canonicalize_name(x.name) not in self.built]:
            for need in pending:
                project, pin = canonicalize_name(need.name), pinned_version(need)
                self.pins.add(pin)
                if not pin:
                    self.unpinned.add(project)
                # A direct requirement may be a wheel that the build itself should have included.
                if not direct or project == "torch" or (pin and not pin.local):
                    self.asked[project].add(need.specifier)
            fresh = set(pending) - self.followed
            self.followed |= fresh
            self.load(canonicalize_name(need.name) for need in fresh)
            requirements = {need for found in in_parallel(self._requires, fresh) for need in found}
            direct = False

    def offered(self, project: str) -> list[Link]:
        links = [*self._usable(project), *self.expected.get(project, ())]
        return [x for x in links if x.version and not self._is_another_build(project, x.version)]

    def lacks(self, need: Need) -> bool:
        return not (need.own or need.is_met_by(self.pages.get(need.project, ())))

    def anticipate(self, pin: Requirement) -> bool:
        """Add links to a pinned version that is not published yet. Returns True if any was added.

        The URLs are guessed from the latest version's. Projects that are versioned together, such
        as `rocm` and `rocm-sdk-core`, get such links too.
        """
        project, coming = canonicalize_name(pin.name), pinned_version(pin)
        latest = max(filter(None, (link.version for link in self._usable(project))), default=None)
        if not (coming and latest and latest < coming) or self._is_another_build(project, coming):
            return False
        extras = f"[{','.join(pin.extras)}]"
        self.follow([Requirement(f"{project}{extras}=={latest}")])
        in_step = {canonicalize_name(x.name) for x in self.followed if pinned_version(x) == latest}
        for name in self.pages:
            links = self._usable(name)
            related = name in in_step or name.startswith(f"{project}-")
            if related and all(link.version != coming for link in links):
                self.asked[name].add(SpecifierSet(f"=={coming}"))
                models = (link for link in links if link.version == latest)
                self.expected[name] += filter(None, (_renamed(x, latest, coming) for x in models))
        return bool(self.expected[project])

    def _usable(self, project: str) -> list[Link]:
        return [
            link
            for link in self.pages[project]
            if any(env.accepts(link.name, link.requires_python) for env in self.environments)
        ]

    def _is_another_build(self, project: str, version: Version) -> bool:
        asked = self.asked.get(project, ())
        if version.local is None or any(spec.contains(version, prereleases=True) for spec in asked):
            return False
        required = version in self.pins or project in self.unpinned
        return not required or any(label in f".{version.local}." for label in self.labels)

    def _requires(self, requirement: Requirement) -> list[Requirement]:
        """List the dependencies of the best match for a requirement, for each of the Pythons."""
        links, found = self.offered(canonicalize_name(requirement.name)), []
        for environment in self.environments:
            usable = {x.version: x for x in links if environment.satisfies(x, requirement)}
            best = max(requirement.specifier.filter(filter(None, usable)), default=None)
            with suppress(BadInput):  # The installer will name what is wrong with it.
                found += [
                    need
                    for need in (self._required_by(usable[best]) if best else ())
                    if any(environment.applies(need, extra) for extra in ("", *requirement.extras))
                ]
        return found

    def _required_by(self, link: Link) -> list[Requirement]:
        """Read a linked file's requirements. Like uv, assume that a version's files all agree."""
        key = f"{project_of(link.name)} {link.version}"
        if key not in self._lines:
            try:
                lines = parse_email(self._metadata(link))[0].get("requires_dist", [])
                self._lines[key] = list(map(Requirement, lines))
            except (BadInput, ValueError):
                self._lines[key] = []
        return self._lines[key]

    def _metadata(self, link: Link) -> bytes:
        url = link.href.partition("#")[0]
        if url.startswith("file:") and not self.url.startswith("file:"):
            return b""
        if link.has_sidecar and (sidecar := _fetch(f"{url}.metadata", MAX_METADATA).data):
            return sidecar
        return read_wheel(link.name, io.BytesIO(_fetch(url, MAX_DOCUMENT).data)).metadata

    def _page(self, project: str) -> list[Link]:
        return _links(_fetch_page(f"{self.url}{project}/", MAX_DOCUMENT))


def _fetch_page(url: str, limit: int) -> Fetched:
    return _fetch(url + "index.html" if url.startswith("file:") else url, limit)


def _links(page: Fetched) -> list[Link]:
    return parse_page(page.data.decode(errors="replace"), page.url)


def _renamed(link: Link, old: Version, new: Version) -> Link | None:
    """Guess the link to version `new` of a file from its link for version `old`, with no hash."""
    href = link.href.partition("#")[0]
    for safe in ("", "+!"):
        before, after = (quote(str(version), safe) for version in (old, new))
        href = re.sub(rf"(?<=[-/]){re.escape(before)}(?=[-/]|\.tar\.gz$)", after, href)
    renamed = Link(href, tuple(x for x in link.attributes if x[0] == "data-requires-python"))
    return renamed if renamed.version == new else None


def _fetch(url: str, limit: int) -> Fetched:
    """Fetch a file. Its data is empty if it is absent or over the limit."""
    answer = fetch(url, limit)
    if answer.status == 401:
        raise BadInput(f"{url} asks for a login, which test jobs lack. Give a public index.")
    if answer.status not in (200, 403, 404):  # S3 answers 403 for a key that does not exist.
        raise Unavailable(f"{url} answered {answer.status}. Try again.")
    return answer
