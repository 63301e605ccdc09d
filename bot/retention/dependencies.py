"""Finding the released files that must stay so that the remaining releases can be installed.

Markers and extras are ignored: that may keep too much, but a wrong guess could lose a file.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from bot.wheels.machines import Machines, machines
from bot.wheels.metadata import parse_name, pinned_version
from bot.wheels.pages import Link


class Declared(NamedTuple):
    """The Requires-Python and the requirements in a file's metadata."""

    requires_python: str = ""
    requires: Sequence[Requirement] = ()


class KeptFile(NamedTuple):
    """The version, tags and requirements of a kept file, as a release's summary stores them."""

    project: str
    version: str
    tags: str
    requires_python: str
    requires: tuple[tuple[str, str], ...]
    """The file's requirements, each as a project name and a version specifier."""


KeptCell = tuple[KeptFile, ...]
"""Files that retention keeps and that are installed together, such as one cell's wheels."""


class Candidate(NamedTuple):
    """A file in the store that may meet a requirement."""

    key: str
    version: Version
    tags: frozenset[Tag]
    requires_python: str
    offered: bool
    """False if the file is yanked, or its promotion is unfinished."""
    requires: Sequence[Requirement] = ()
    """The file's requirements. Empty until its metadata has been read from the store."""

    @property
    def rank(self) -> tuple[bool, Version]:
        return self.offered, self.version


class Constraint(NamedTuple):
    """A project's required or `installed` version, on the platforms and Pythons in `where`."""

    project: str
    specifier: str
    where: Machines
    installed: bool = False

    def conflicts_with(self, other: "Constraint") -> bool:
        return (
            self.project == other.project
            and _are_disjoint(self.specifier, other.specifier)
            and not self.where.isdisjoint(other.where)
        )

    def unmet(self, others: Iterable["Constraint"]) -> "Constraint":
        """Narrow this constraint to the platforms and Pythons where nothing installed meets it."""
        installed = (other for other in others if other.installed and other.project == self.project)
        met = (x.where for x in installed if not _are_disjoint(self.specifier, x.specifier))
        return self._replace(where=self.where.difference(*met))


def kept_cell(files: Mapping[str, Declared]) -> KeptCell:
    """Summarise the versions, tags and requirements of files, given their metadata by file name."""
    return tuple(
        KeptFile(
            parsed.project,
            str(parsed.version),
            " ".join(sorted(map(str, parsed.tags))),
            files[name].requires_python,
            _pairs(files[name].requires),
        )
        for name in sorted(files)
        if (parsed := parse_name(name))
    )


def _pairs(requires: Iterable[Requirement]) -> tuple[tuple[str, str], ...]:
    """Turn requirements into (project, specifier) pairs. A URL pins its file name's version."""
    found = set()
    for required in requires:
        version = Link(required.url).version if required.url else None
        specifier = f"=={version}" if version else str(required.specifier)
        found.add((canonicalize_name(required.name), specifier))
    return tuple(sorted(found))


@dataclass(frozen=True)
class Index:
    """Resolves requirements against the files of one index."""

    files_of: Callable[[str], Sequence[Candidate]]
    """Lists a project's files: installable ones first, and then by descending version."""
    verified: Callable[[Candidate], Candidate | None]
    """Returns a candidate with its metadata from the store, or None if it is lost or damaged."""
    platforms: frozenset[str]
    """The platform tags of the store's files."""

    def needed(self, cells: Collection[KeptCell], at_stake: Collection[str]) -> set[str]:
        """Find the keys of the files that these cells need in order to stay installable.

        They are the highest version that meets each requirement, each local variant that meets a
        pin, and one set of versions that installs with the whole cell. If no such set is found,
        every file that the cell could use is needed. This is worked out with and without `--pre`
        and `--only-binary`. The result is complete only for the projects in `at_stake`.
        """
        tags = {file.tags for cell in cells for file in cell}
        among = self.platforms.union(tag.platform for text in tags for tag in _tags(text))
        modes = [_Mode(pre, sdists, among) for pre, sdists in product((True, False), repeat=2)]
        found, asked = set[str](), set[Constraint]()
        for cell in cells:
            own = [constraint for file in cell for constraint in _constraints_of(file, among)]
            installed = [constraint for constraint in own if constraint.installed]
            wanted = [c for c in own if not c.installed and self.files_of(c.project)]
            unmet = [left for need in wanted if (left := need.unmet(installed)).where]
            asked.update(unmet, (need for need in wanted if not _is_pin(need.specifier)))
            if not unmet:
                continue
            for mode in modes:
                if (resolved := self._resolve(own, unmet, mode)) is None:
                    found |= self._all_usable(unmet)
                    break
                found |= resolved
        for need, mode in product((need for need in asked if need.project in at_stake), modes):
            found.update(self._highest(need, mode))
        return found

    def _meeting(self, project: str, text: str) -> Iterator[Candidate]:
        specifier, files = SpecifierSet(text), self.files_of(project)
        return (file for file in files if specifier.contains(file.version, prereleases=True))

    def _highest(self, asked: Constraint, mode: "_Mode") -> Iterator[str]:
        """Yield the highest match's key for each platform and Python, or all keys for a pin."""
        left, meeting = asked.where, self._meeting(asked.project, asked.specifier)
        for _, equals in groupby(filter(mode.allows, meeting), lambda file: file.rank):
            files = list(filter(None, (self.verified(f) for f in equals if left & mode.serves(f))))
            yield from (file.key for file in files)
            if not _is_pin(asked.specifier):
                left = left.difference(*map(mode.serves, files))
            if not left:
                break

    def _resolve(
        self, own: Sequence[Constraint], unmet: Sequence[Constraint], mode: "_Mode"
    ) -> set[str] | None:
        """Resolve requirements transitively, picking the highest version that fits earlier picks.

        Returns the files' keys. It never backtracks, and returns None where pip would have to.
        """
        known, keys = list(own), set()
        queue = sorted(unmet, key=lambda need: not _is_pin(need.specifier))
        for number, asked in enumerate(queue):
            left, blocked = asked.unmet(known).where, Machines()
            if not left:
                continue
            meeting = list(self._meeting(asked.project, asked.specifier))
            if number >= len(unmet) and self.files_of(asked.project) and not meeting:
                return None
            for listed in sorted(meeting, key=lambda f: not (f.offered and mode.allows(f))):
                if not (listed.offered and mode.allows(listed)) and left & blocked:
                    return None  # pip falls back on such a file only if no other matches.
                if not (left & mode.serves(listed) and (file := self.verified(listed))):
                    continue
                where = left & mode.serves(file)
                version = Constraint(asked.project, f"==={file.version}", where, installed=True)
                requires = [Constraint(*required, where) for required in _pairs(file.requires)]
                if any(new.conflicts_with(old) for new in (version, *requires) for old in known):
                    blocked |= where
                    continue
                keys.add(file.key)
                known += [version, *requires]
                queue += requires
                left -= where
            if left & blocked:
                return None
        return keys

    def _all_usable(self, unmet: Iterable[Constraint]) -> set[str]:
        """Return the keys of all files that meet these requirements, or their transitive ones."""
        keys, seen = set[str](), set[tuple[str, str]]()
        asked = {(asked.project, asked.specifier) for asked in unmet}
        while asked := asked - seen:
            seen |= asked
            meeting = (file for pair in asked for file in self._meeting(*pair))
            files = list(filter(None, map(self.verified, meeting)))
            keys.update(file.key for file in files)
            asked = {required for file in files for required in _pairs(file.requires)}
        return keys


class _Mode(NamedTuple):
    """Whether pip may take pre-releases and sdists. `among` has all the platform tags in use."""

    prereleases: bool
    sdists: bool
    among: frozenset[str]

    def allows(self, file: Candidate) -> bool:
        version_fits = self.prereleases or not file.version.is_prerelease
        return version_fits and (self.sdists or bool(file.tags))

    def serves(self, file: Candidate) -> Machines:
        return machines(file.tags, file.requires_python, self.among)


def _constraints_of(file: KeptFile, among: frozenset[str]) -> list[Constraint]:
    """Make constraints of a file's version and requirements. An sdist never counts as installed."""
    where = machines(_tags(file.tags), file.requires_python, among)
    version = Constraint(file.project, f"==={file.version}", where, installed=bool(file.tags))
    return [version, *(Constraint(*required, where) for required in file.requires)]


@lru_cache(maxsize=1 << 16)
def _are_disjoint(one: str, other: str) -> bool:
    return (SpecifierSet(one) & SpecifierSet(other)).is_unsatisfiable()


@lru_cache(maxsize=1 << 16)
def _is_pin(specifier: str) -> bool:
    return pinned_version(Requirement(f"any{specifier}")) is not None


@lru_cache(maxsize=1024)
def _tags(text: str) -> frozenset[Tag]:
    return frozenset().union(*map(parse_tag, text.split()))
