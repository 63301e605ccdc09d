"""Which released files an installer picks for the requirements of other files.

Markers are ignored: that keeps at most a version too many, and a wrong guess could lose one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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

Fixed = tuple[tuple[str, str], ...]
"""The versions that installing a file fixes, by project: its own, and those that it pins."""


class Declared(NamedTuple):
    """What a file's metadata requires."""

    requires_python: str = ""
    requires: Sequence[Requirement] = ()


class Dependency(NamedTuple):
    """A requirement, with the tags and the Requires-Python of the file that has it."""

    project: str
    specifier: str
    tags: str
    requires_python: str
    fixed: Fixed = ()


class Candidate(NamedTuple):
    """A file in the store that may meet a requirement."""

    key: str
    version: Version
    tags: frozenset[Tag]
    requires_python: str
    offered: bool
    """False if it is yanked, or its promotion is unfinished."""
    requires: Sequence[Requirement] = ()
    """Known once it is verified."""

    @property
    def rank(self) -> tuple[bool, Version]:
        return self.offered, self.version

    def conflicts_with(self, fixed: Fixed) -> bool:
        """True if it needs another version of a fixed project, so that pip passes it over."""
        versions = dict(fixed)
        return any(
            not _admits(each, version)
            for each in self.requires
            if (version := versions.get(canonicalize_name(each.name))) and _is_plain(each)
        )


def dependencies_of(files: Mapping[str, Declared], *, whole: bool = False) -> set[Dependency]:
    """The requirements of some files, given by name, under any extra.

    `whole` files stay or go together, so an exact pin that they meet themselves is left out, and
    pip need not backtrack for any other requirement that they meet.
    """
    names = {name: parsed for name in files if (parsed := parse_name(name))}
    among = _platforms(each.tags for each in names.values())
    served = {x: machines(names[x].tags, files[x].requires_python, among) for x in names}
    by_project = defaultdict(list)
    for name, parsed in names.items():
        by_project[parsed.project].append(name)

    def is_met_within(name: str, project: str, specifier: SpecifierSet) -> bool:
        wheels = (x for x in by_project[project] if names[x].tags)
        meeting = (x for x in wheels if specifier.contains(names[x].version, prereleases=True))
        return not served[name].difference(*(served[x] for x in meeting))

    found = set()
    for name, parsed in names.items():
        tags = " ".join(sorted(map(str, parsed.tags)))
        python, requires = files[name]
        pins = ((canonicalize_name(x.name), pinned_version(x)) for x in requires if _is_plain(x))
        fixed = tuple((x, str(v)) for x, v in [(parsed.project, parsed.version), *pins] if v)
        for each in requires:
            project = canonicalize_name(each.name)
            is_met = whole and is_met_within(name, project, each.specifier)
            if not pinned_version(each):
                found.add(
                    Dependency(project, _specifier(each), tags, python, () if is_met else fixed)
                )
            elif not is_met:
                found.add(Dependency(project, _specifier(each), tags, python))
    return found


def _is_plain(requirement: Requirement) -> bool:
    return "extra" not in str(requirement.marker)


def _admits(requirement: Requirement, version: str) -> bool:
    """A pin on `2.0` leaves room for `2.0+cpu`."""
    pinned = pinned_version(requirement)
    is_variant = pinned is not None and Version(pinned.public) == Version(version)
    return is_variant or requirement.specifier.contains(version, prereleases=True)


def _specifier(requirement: Requirement) -> str:
    """A requirement by URL asks for the version in its file's name."""
    version = Link(requirement.url).version if requirement.url else None
    return f"==={version}" if version else str(requirement.specifier)


def picked(
    dependencies: Iterable[Dependency],
    at_stake: Mapping[str, Collection[Version]],
    candidates_of: Callable[[str], Iterable[Sequence[Candidate]]],
    verified: Callable[[Candidate], Candidate | None],
) -> set[str]:
    """The keys of the files that meet these dependencies best, on any machine that has them.

    Only a dependency that admits one of its project's versions `at_stake` is resolved.
    `candidates_of` gives a project's files for each index, the highest rank first, and `verified`
    gives one as the store has it, or None if it is lost or damaged.
    """
    askers: dict[tuple[str, str], list[Dependency]] = defaultdict(list)
    for each in dependencies:
        if each.project in at_stake:
            askers[each.project, each.specifier].append(each)
    found: set[str] = set()
    for (project, text), same in askers.items():
        specifier = SpecifierSet(text)
        if not any(specifier.contains(each, prereleases=True) for each in at_stake[project]):
            continue
        for candidates in candidates_of(project):
            meeting = [x for x in candidates if specifier.contains(x.version, prereleases=True)]
            best = set(_picks(same, meeting, verified))
            found.update(file.key for file in best)
            old = list(
                filter(None, (verified(x) for x in meeting if x.version in at_stake[project]))
            )
            for fixed, some in groupby(sorted(same, key=lambda x: x.fixed), lambda x: x.fixed):
                # Where the best files conflict with the asker, pip backtracks to an older one.
                is_stuck = any(file.conflicts_with(fixed) for file in best)
                if is_stuck and not all(file.conflicts_with(fixed) for file in old):
                    found.update(x.key for x in _picks(list(some), meeting, verified, fixed))
    return found


def _picks(
    askers: Sequence[Dependency],
    meeting: Sequence[Candidate],
    verified: Callable[[Candidate], Candidate | None],
    fixed: Fixed = (),
) -> Iterator[Candidate]:
    """The files that pip takes, with and without `--pre`, and with and without `--only-binary`.

    Where only yanked files meet a requirement, the highest counts: a pin takes it, and an unyank
    offers it again.
    """
    among = _platforms({*(_tags(x.tags) for x in askers), *(x.tags for x in meeting)})
    asking = frozenset().union(*(machines(_tags(x.tags), x.requires_python, among) for x in askers))

    def serves(file: Candidate) -> Machines:
        return machines(file.tags, file.requires_python, among)

    for prereleases, sdists in product((True, False), repeat=2):
        allowed = (
            file
            for file in meeting
            if (prereleases or not file.version.is_prerelease) and (sdists or file.tags)
        )
        left = asking
        for _, equals in groupby(allowed, lambda file: file.rank):
            useful = (verified(file) for file in equals if not left.isdisjoint(serves(file)))
            files = [file for file in useful if file and not file.conflicts_with(fixed)]
            yield from files
            if files and not (left := left.difference(*map(serves, files))):
                break


@lru_cache(maxsize=1024)
def _tags(text: str) -> frozenset[Tag]:
    return frozenset().union(*map(parse_tag, text.split()))


def _platforms(tag_sets: Iterable[frozenset[Tag]]) -> frozenset[str]:
    return frozenset(tag.platform for tags in tag_sets for tag in tags)
