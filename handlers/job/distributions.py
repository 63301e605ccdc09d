"""Lists the projects installed in a Python environment, and hashes the files of each.

A project's RECORD file only says which files to hash. A file that it omits, or that is gone, is
missing from the digest, so a false RECORD can cause a mismatch with a wheel but never a match.
"""

# Strings and os.path take a fraction of pathlib's time, for tens of thousands of files.
# ruff: noqa: PTH110, PTH113, PTH116, PTH117, PTH118, PTH120, PTH123, PTH202

import csv
import json
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from io import FileIO
from itertools import product, takewhile

from packaging.utils import canonicalize_name

from bot.errors import BadInput
from bot.files import MIB
from bot.wheels.digest import (
    PREFIX_FOLDERS,
    ContentFile,
    content_digest,
    installed_path,
    is_code,
    without_parents,
)
from bot.wheels.evidence import Installed
from bot.wheels.install_report import MAX_INSTALLED, Installation, parse_install_report
from bot.wheels.sdists import is_sdist
from bot.words import some
from handlers.job.interpreter import Interpreter, ask_interpreter

MAX_RECORD = 64 * MIB

# Top-level names that careless wheels ship, and that any checkout on PYTHONPATH may also have.
_NOT_THE_PRODUCT = PREFIX_FOLDERS | {
    "benchmarks",
    "docs",
    "examples",
    "scripts",
    "setup",
    "sitecustomize",
    "testing",
    "tools",
}


class UnprovenInstall(Exception):
    """Raised if a project's installed files may not be those that the tests import."""


@dataclass(frozen=True)
class Distribution:
    """One installed copy of a project, in the `sys.path` folder `site`."""

    site: str
    info: str
    """The name of its `.dist-info` or `.egg-info` entry in that folder."""

    @cached_property
    def name_and_version(self) -> tuple[str, str]:
        """The project's name and version, from its metadata or else from the folder's name."""
        name, _, version = self.info.rpartition(".")[0].partition("-")
        fields = {"name": name, "version": version.partition("-")[0]}
        file = "METADATA" if self.info.endswith(".dist-info") else "PKG-INFO"
        try:
            with open(f"{self.site}/{self.info}/{file}", encoding="utf-8") as stream:
                for line in takewhile(bool, stream.read(8192).splitlines()):
                    if found := re.fullmatch(r"(?i)(name|version): *(\S{1,200}) *", line):
                        fields[found[1].lower()] = found[2]
        except (OSError, ValueError):
            pass
        name, version = (text.encode(errors="replace").decode() for text in fields.values())
        return canonicalize_name(name), version

    @property
    def record(self) -> str:
        """The path of the project's RECORD file, which lists its installed files."""
        return os.path.join(self.site, self.info, "RECORD")

    @cached_property
    def recorded(self) -> frozenset[str]:
        """The paths in the project's RECORD file, normalised and relative to the folder `site`."""
        try:
            if os.path.getsize(self.record) > MAX_RECORD:
                raise UnprovenInstall(f"{self.record} is over the limit of {MAX_RECORD // MIB} MiB")
            with open(self.record, encoding="utf-8-sig", errors="replace", newline="") as stream:
                return frozenset(self._relative(row[0]) for row in csv.reader(stream) if row)
        except (FileNotFoundError, NotADirectoryError):
            raise UnprovenInstall(f"{self.info} has no RECORD") from None
        except (OSError, ValueError, csv.Error) as error:
            raise UnprovenInstall(f"{self.record} is unreadable ({error})") from None

    @property
    def project(self) -> str:
        return self.name_and_version[0]

    @property
    def files(self) -> frozenset[str]:
        """The paths in the project's RECORD file, or none if that file is absent or unreadable."""
        try:
            return self.recorded
        except UnprovenInstall:
            return frozenset()

    def place(self, path: str) -> str:
        """Return the real path of a file in RECORD, as `pip install --target` moves some files."""
        inner = without_parents(path)
        if inner != path and inner not in self.recorded and os.path.isfile(f"{self.site}/{inner}"):
            return inner
        return path

    def _relative(self, path: str) -> str:
        path = os.path.relpath(path, self.site) if os.path.isabs(path) else path
        return posixpath.normpath(path.replace("\\", "/"))


def read_environment(python: str, warn: Callable[[str], None]) -> Installation:
    """List what an interpreter has installed, with each project's digest."""
    interpreter = ask_interpreter(python)
    installed = hash_distributions(find_distributions(interpreter), interpreter, warn)
    return Installation(installed, interpreter.version)


def find_distributions(interpreter: Interpreter) -> list[Distribution]:
    """List every installed project in `sys.path` order, including copies that others shadow."""
    if sum(map(len, interpreter.sites.values())) > MAX_INSTALLED:
        raise BadInput(f"The environment has more than the limit of {MAX_INSTALLED} packages.")
    return [Distribution(site, info) for site, infos in interpreter.sites.items() for info in infos]


def in_use(distributions: Iterable[Distribution]) -> dict[str, list[Distribution]]:
    """Map each project to its installs in the first `sys.path` folder that has one."""
    found: dict[str, list[Distribution]] = {}
    for dist in distributions:
        copies = found.setdefault(dist.project, [])
        if not copies or copies[0].site == dist.site:
            copies.append(dist)
    return found


def hash_distributions(
    distributions: Sequence[Distribution],
    interpreter: Interpreter,
    warn: Callable[[str], None],
    only: Collection[str] = (),
) -> tuple[Installed, ...]:
    """Hash the installed files of each project, or only of the projects in `only`.

    If a project is installed in several folders, hash the copy that Python would import.
    """
    owned: dict[str, set[str]] = defaultdict(set)
    for dist in distributions:
        owned[dist.site].update(os.path.normcase(dist.place(path)) for path in dist.files)
    installed = []
    for project, copies in sorted(in_use(distributions).items()):
        if only and project not in only:
            continue
        try:
            digest = _digest(copies, owned[copies[0].site], interpreter, warn)
        except UnprovenInstall as doubt:
            digest = None
            warn(f"{project} cannot match a staged wheel: {doubt}.")
        version = copies[0].name_and_version[1]
        unknown = Installed(project=project, version=version, filename="", url="", sha256=None)
        entry = (_from_sdist(copies[0]) if digest else None) or unknown
        installed.append(entry.replace(content_sha256=digest))
    return tuple(installed)


def _from_sdist(distribution: Distribution) -> Installed | None:
    """Identify the sdist that a project was built from, if pip installed it by URL or path."""
    path = os.path.join(distribution.site, distribution.info, "direct_url.json")
    try:
        with open(path, encoding="utf-8") as stream:
            origin = json.loads(stream.read(MIB))
        # pip's install report embeds this same record (PEP 610).
        name, version = distribution.name_and_version
        entry = {"download_info": origin, "metadata": {"name": name, "version": version}}
        [found] = parse_install_report(json.dumps({"install": [entry]}), path).installed
    except (OSError, ValueError, BadInput):
        return None
    return found if found.sha256 and is_sdist(found.filename) else None


def is_test_module(name: str) -> bool:
    """Whether a module or package is named like tests, as `conftest` or `test_ops` is."""
    return bool(re.fullmatch(r"conftest|tests?|test_\w*|\w*_tests?", name))


def is_product(name: str, project: str = "") -> bool:
    """Whether a top-level name is a project's own code, unlike `tests`, `docs` or `tools`."""
    return name == project.replace("-", "_") or not (
        name in _NOT_THE_PRODUCT or is_test_module(name)
    )


def _digest(
    copies: Sequence[Distribution],
    owned: Collection[str],
    interpreter: Interpreter,
    warn: Callable[[str], None],
) -> str:
    distribution, site = copies[0], copies[0].site
    if len(copies) > 1:
        raise UnprovenInstall(f"{site} holds {some(copy.info for copy in copies)}")
    try:
        files = _existing(distribution, distribution.recorded)
        packaged = [path for path in files if not path.startswith("../")]
        _check_imports(distribution, packaged, interpreter.imports)
        # Hash unlisted code too: either RECORD is incomplete, or the tests ran with extra code.
        if strays := sorted(_unowned_code(site, packaged, owned)):
            warn(
                f"{distribution.project}'s folders hold code that no RECORD lists: {some(strays)}."
            )
        return content_digest([*files.values(), *_existing(distribution, strays).values()])
    except OSError as error:
        raise UnprovenInstall(f"{error.filename} is unreadable ({error.strerror})") from None


def _existing(distribution: Distribution, paths: Collection[str]) -> dict[str, ContentFile]:
    """Map a project's paths to the files to hash. Skip bytecode caches and missing files."""
    files = {}
    for path in paths:
        if "__pycache__/" in path and path.endswith(".pyc"):
            continue
        place = os.path.join(distribution.site, distribution.place(path))
        try:
            status = os.stat(place)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        if stat.S_ISREG(status.st_mode):
            opener = partial(FileIO, place)
            files[path] = ContentFile(installed_path(path), status.st_size, opener)
    return files


def _check_imports(
    distribution: Distribution, paths: Sequence[str], imports: Mapping[str, list[str]]
) -> None:
    """Raise UnprovenInstall if other files shadow one of the project's packages or modules."""
    by_top = defaultdict(list)
    for path in paths:
        by_top[path.partition("/")[0]].append(path)
    own = {os.path.normcase(os.path.join(distribution.site, top)) for top in by_top}
    for top, inside in sorted(by_top.items()):
        is_module = inside == [top] and top.endswith((".py", ".pyc", ".so", ".pyd"))
        name = top.partition(".")[0] if is_module else top
        is_data = inside == [top] and not is_module
        if is_data or name not in imports or not is_product(name, distribution.project):
            continue
        earlier = list(takewhile(lambda path: os.path.normcase(path) not in own, imports[name]))
        if earlier == imports[name]:
            raise UnprovenInstall(f"`import {name}` finds {some(earlier) or 'another module'}")
        # A namespace package has several folders, and the first that has a file wins.
        for folder, path in product(earlier, inside):
            rival = os.path.join(os.path.dirname(folder), path)
            if os.path.exists(rival):
                raise UnprovenInstall(f"{rival} comes before its own file")


def _unowned_code(site: str, paths: Sequence[str], owned: Collection[str]) -> Iterator[str]:
    """Yield the code files that no project's RECORD lists, in or under the folders of `paths`."""
    walked = {""}
    for start in sorted({path.rpartition("/")[0] for path in paths}):
        if start in walked or start.partition("/")[0] in PREFIX_FOLDERS:
            continue
        for folder, subfolders, names in os.walk(os.path.join(site, start)):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            inner = folder[len(site) :].replace(os.sep, "/").lstrip("/")
            walked.add(inner)
            for name in names:
                if os.path.normcase(path := f"{inner}/{name}") not in owned and is_code(name):
                    yield path
