"""Every check of a promotion. Nothing here writes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import IO

from packaging.utils import canonicalize_name

from bot.errors import BadInput, Unavailable
from bot.index.catalog import holders_of
from bot.index.ledger import read_yanks, receipt_key
from bot.index.needs import Awaited, NeedChecker
from bot.index.pages import Pages, SeenPage, key_of
from bot.index.problems import built_twice, conflict, left_behind
from bot.index.pypi import pypi_faults
from bot.index.retention.removed import name_problems
from bot.index.staged import check_staged
from bot.index.versions import differing_requirements
from bot.store.base import Info, SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels import contents as rules
from bot.wheels.contents import Contents, Problem, WheelSet
from bot.wheels.environment import Environment
from bot.wheels.layout import Destination, href
from bot.wheels.long_pages import same_or_preferred
from bot.wheels.manifest import PLACEHOLDER, Manifest, StagedFile
from bot.wheels.metadata import Wheel, project_of, sdist_digest
from bot.wheels.pages import SUPERSEDED, Link, wheel_link
from bot.wheels.platforms import named_platform
from bot.wheels.pypi.projects import UploadLimits, without_variants
from bot.wheels.receipt import ReleasedFile
from bot.wheels.released import extras_left_behind
from bot.wheels.sdists import is_sdist
from bot.wheels.warnings import shadow_warning, tag_warning


@dataclass(frozen=True)
class Item:
    """One file of the release, as it will be once the promotion is over."""

    index: str
    key: str
    wheel: Wheel
    info: Info
    sha256: str
    source: Store | None
    """The staging prefix to copy from, or None if the release store has the file."""
    spare: bool = False
    """It is an sdist beside a wheel of its project, so no test installed it."""

    @property
    def folder(self) -> str:
        return f"{self.index}{self.wheel.project}/"

    @property
    def link(self) -> Link:
        return wheel_link(href(self.index, self.key), self.sha256, self.wheel)


@dataclass(frozen=True)
class Plan:
    destination: Destination
    problems: tuple[Problem, ...] = ()
    waiting: tuple[str, ...] = ()
    outage: bool = False
    """An index that might end the waiting could not be read."""
    awaited: Awaited | None = field(default=None, repr=False)
    """Set if it waits for dependencies, and for nothing else."""
    warnings: tuple[str, ...] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)
    """The warnings that a maintainer must accept once, each by a key that outlasts the version."""
    files: tuple[tuple[ReleasedFile, ...], ...] = ()
    """For each cell, in order. Empty if a staged file could not be read."""
    items: tuple[Item, ...] = field(default=(), repr=False)
    pages: dict[str, SeenPage] = field(default_factory=dict, repr=False)
    """Each page as the checks saw it, by folder."""
    for_pypi: frozenset[str] = frozenset()
    """The names of the files that go on to PyPI."""


def prepare(
    cells: Sequence[Sequence[Manifest]],
    destination: Destination,
    contents: Contents,
    open_source: Callable[[str], Store] = open_store,
) -> Plan:
    """Check that all these cells can ship together. Each cell is its manifests."""
    manifests = [manifest for cell in cells for manifest in cell]
    if problems := tuple(_bad_cells(cells, destination)):
        return Plan(destination, problems)
    sources = {
        url: open_source(url) for url in {m.folder_of(f) for m in manifests for f in m.files}
    }
    # Of several sdists of one name the first ships, and one from Windows may have CRLF.
    ordered = sorted(manifests, key=lambda each: named_platform(each.platform).system == "win")
    wanted = [(manifest, file) for manifest in ordered for file in manifest.files]
    found = in_parallel(lambda pair: _staged(*pair, sources, destination), wanted)
    if problems := tuple(each for each in found if isinstance(each, Problem)):
        return Plan(destination, problems)

    checker = _Checker(destination, contents, [each for each in found if isinstance(each, Item)])
    files: dict[str, list[ReleasedFile]] = defaultdict(list)
    for manifest in manifests:
        try:
            checker.check_set(manifest)
            files[manifest.location] = list(checker.files(manifest))
        except BadInput as error:
            checker.problems.append(Problem("bad_wheel", str(error)))
    own = ((m.axes, f.name) for m, f in wanted if contents.goes_to_pypi(project_of(f.name)))
    if for_pypi := frozenset(without_variants(own)):
        checker.check_for_pypi([x for xs in files.values() for x in xs if x.name in for_pypi])
    return Plan(
        destination,
        for_pypi=for_pypi,
        problems=tuple(dict.fromkeys(checker.problems + checker.needs.problems)),
        waiting=tuple(dict.fromkeys(checker.waiting + checker.needs.waiting)),
        outage=checker.needs.outage,
        awaited=None if checker.waiting else checker.needs.awaited(),
        warnings=tuple(dict.fromkeys((*checker.warnings, *checker.doubts.values()))),
        doubts=checker.doubts,
        files=tuple(tuple(file for m in cell for file in files[m.location]) for cell in cells),
        items=tuple(checker.items.values()),
        pages=checker.pages,
    )


def released_sha256(store: Store, key: str, info: Info) -> str:
    return info.checksum or info.recorded or store.sha256(key, info)


def _title(manifest: Manifest) -> str:
    axes = map("=".join, manifest.axes.items())
    return ", ".join([manifest.platform, f"Python {manifest.python}", manifest.ref, *axes])


def _index(manifest: Manifest, destination: Destination) -> str:
    return destination.index(manifest.path_values)


def _bad_cells(cells: Sequence[Sequence[Manifest]], destination: Destination) -> Iterator[Problem]:
    if not cells or not all(cells):
        yield Problem("incomplete", "A cell has no manifest. Run wheelgate stage in its build job.")
    for manifest in (manifest for cell in cells for manifest in cell):
        if destination.per_family and len(manifest.families) != 1:
            yield Problem(
                "wrong_layout",
                f"{destination.store} has one index for each family, but {_title(manifest)} staged "
                f"{len(manifest.families)} families as one build. Stage each on its own.",
            )
        elif unknown := PLACEHOLDER.search(_index(manifest, destination)):
            yield Problem(
                "wrong_layout",
                f"{destination.store} has an index for each {unknown[1]}, but {_title(manifest)} "
                f"has none that fits a path. Give wheelgate stage --axis {unknown[1]}=VALUE.",
            )


def _staged(
    manifest: Manifest, file: StagedFile, sources: Mapping[str, Store], destination: Destination
) -> Item | Problem:
    source = sources[manifest.folder_of(file)]
    if isinstance(checked := check_staged(source, manifest, file), Problem):
        return checked
    info, wheel = checked
    index = _index(manifest, destination)
    spare = is_sdist(file.name) and file not in manifest.testable
    return Item(index, destination.key(index, file.name), wheel, info, file.sha256, source, spare)


class _Checker:
    """Checks staged files against the release store and against each other."""

    def __init__(self, destination: Destination, contents: Contents, staged: list[Item]) -> None:
        self.destination, self.contents = destination, contents
        self.store = open_store(destination.home)
        self.problems: list[Problem] = []
        self.waiting: list[str] = []
        self.warnings: list[str] = []
        self.doubts: dict[str, str] = {}
        self._sets: dict[str, WheelSet] = {}
        self._digests: dict[str, str] = {}

        staged = sorted(staged, key=lambda item: item.spare)
        first = {item.key: item for item in reversed(staged)}
        settled = in_parallel(self._released_or_staged, reversed(first.values()))
        self.items = {item.key: item for item in settled}
        folders = sorted({item.folder for item in settled})
        seen = in_parallel(Pages(self.store).read, folders, self.store.pages_at_once)
        self.pages = dict(zip(folders, seen, strict=True))
        self._links = {folder: self._rivals(folder) for folder in folders}
        self._yanks = read_yanks(self.store)
        self._marks = self._yanks.marks()
        self.needs = NeedChecker(self.store, destination, contents.pins_from)
        hashes = {key: item.sha256 for key, item in self.items.items()}
        self.problems += name_problems(self.store, destination, hashes, self._yanks)
        for item in staged:
            self._check_file(item)
        tested = {(item.key, item.sha256) for item in staged}
        kept = [i for i in settled if (i.key, i.sha256) not in tested and self._keeps(i)]
        self._check_kept(kept)
        for folder in folders:
            wheels = [item.wheel for item in settled if item.folder == folder]
            self.warnings += filter(None, map(tag_warning, wheels))
            self.doubts |= differing_requirements(self.store, folder, wheels, self._links[folder])

    def files(self, manifest: Manifest) -> Iterator[ReleasedFile]:
        build = self._set_of(manifest)
        for file, item in zip(manifest.files, self._items_of(manifest), strict=True):
            yield ReleasedFile(
                name=file.name,
                url=self.store.url + item.key,
                size=item.info.size,
                sha256=item.sha256,
                kept=item.sha256 != file.sha256,
                requires=build.requires(item.wheel),
                extras=build.extras(item.wheel),
                dependencies=build.dependencies(item.wheel),
                gpu_code=file.gpu_code if item.sha256 == file.sha256 else None,
            )

    def check_set(self, manifest: Manifest) -> None:
        index, items = _index(manifest, self.destination), self._items_of(manifest)
        build = self._set_of(manifest)
        environment = build.environment
        self.problems += rules.set_problems(build, self.contents)

        batch = [item for item in self.items.values() if item.index == index]
        self.needs.check(manifest, rules.needs(build, [x.wheel for x in batch], self.contents))

        # A wheel that an extra pins is never picked by its rank.
        pinned = {canonicalize_name(each.name) for _, extra, each in build.requirements if extra}
        for item in (item for item in items if item.wheel.project not in pinned):
            page = self._links[item.folder] + [i.link for i in batch if i.folder == item.folder]
            if warning := shadow_warning(item.wheel, page, environment):
                self.warnings.append(warning)

    def check_for_pypi(self, files: Sequence[ReleasedFile]) -> None:
        """Hold files against PyPI's rules now, while their version is not yet spent."""
        distinct = {(file.name, file.sha256): file for file in files}.values()
        by_key = {file.url.removeprefix(self.store.url): file for file in distinct}
        limits, now = UploadLimits(self.contents.pypi_file_limit), datetime.now(UTC)
        found = pypi_faults(by_key, lambda key: self._open(self.items[key]), None, limits, now)
        for name, faults in found.items():
            reasons = " ".join(" ".join(faults).split())
            self.problems.append(Problem("pypi", f"PyPI would refuse {name}. {reasons}"))

    @contextmanager
    def _open(self, item: Item) -> Iterator[IO[bytes]]:
        store, key = (item.source, item.wheel.name) if item.source else (self.store, item.key)
        try:
            with store.open(key, item.info) as file:
                yield file
        except SourceChanged:
            raise Unavailable(f"{store.url}{key} is changing. Try again.") from None

    def _rivals(self, folder: str) -> list[Link]:
        """The links of a page that a check can be about."""
        versions = {str(x.wheel.version) for x in self.items.values() if x.folder == folder}
        return self.pages[folder].merged.of_versions(*map(same_or_preferred, versions))

    def _set_of(self, manifest: Manifest) -> WheelSet:
        if manifest.location not in self._sets:
            wheels = [item.wheel for item in self._items_of(manifest)]
            environment = Environment.of(manifest.platform, manifest.python, wheels)
            facts = extras_left_behind(manifest), manifest.gpu_code
            build = WheelSet(_title(manifest), manifest.families, environment, wheels, *facts)
            self._sets[manifest.location] = build
        return self._sets[manifest.location]

    def _items_of(self, manifest: Manifest) -> list[Item]:
        index = _index(manifest, self.destination)
        return [self.items[self.destination.key(index, file.name)] for file in manifest.files]

    def _released_or_staged(self, item: Item) -> Item:
        """The released file of that name if there is one, or else the staged one."""
        info = self.store.stat(item.key)
        if info is None:
            return item
        try:
            sha256 = released_sha256(self.store, item.key, info)
            kept = sha256 != item.sha256 and self._keeps(item)
            wheel = self.store.wheel(item.key, info) if kept else item.wheel
        except SourceChanged:
            raise Unavailable(f"{self.store.url}{item.key} is changing. Try again.") from None
        return replace(item, wheel=wheel, info=info, sha256=sha256, source=None)

    def _keeps(self, item: Item) -> bool:
        """Whether other bytes under its name may ship in its place."""
        return is_sdist(item.wheel.name) or self.contents.keeps(item.wheel.project)

    def _digest(self, item: Item) -> str:
        if item.sha256 not in self._digests:
            with self._open(item) as file:
                self._digests[item.sha256] = sdist_digest(item.wheel.name, file)
        return self._digests[item.sha256]

    def _check_kept(self, kept: list[Item]) -> None:
        """Only released bytes may be kept, and none that an unfinished promotion left behind."""
        names = [item.wheel.name for item in kept]
        holders = holders_of(self.store, self.destination, names) if kept else {}
        for item in kept:
            name, held = item.wheel.name, holders.get(item.key)
            if held is None:
                # The first release copied its files before it wrote any record of them.
                listed = any(link.name == name for link in self._links[item.folder])
                if not listed and (item.info.recorded or not self.store.records_hashes):
                    self.problems.append(left_behind(name))
            elif held.ours and not any(self.store.stat(receipt_key(x)) for x in held.receipts):
                if live := sorted(set(held.receipts) - self._yanks.yanked_receipts()):
                    self.waiting.append(f"Promotion {live[0]} is still publishing {name}.")
                else:
                    self.problems.append(left_behind(name))

    def _may_differ(self, link: Link, item: Item) -> bool:
        """Whether a link that the item's would replace may stand for other bytes."""
        if link.sha256:
            return link.sha256 != item.sha256
        if (key := key_of(item.folder, link)) is None:
            return True
        info = self.store.stat(key)
        try:
            return info is not None and released_sha256(self.store, key, info) != item.sha256
        except SourceChanged:
            return True

    def _check_file(self, staged: Item) -> None:
        final, name = self.items[staged.key], staged.wheel.name
        holder = "Another cell of this run" if final.source else "The release store"
        listed = [link for link in self._links[final.folder] if link.name == name]
        differs = final.sha256 != staged.sha256
        if differs and is_sdist(name):  # Its bytes hold the time of its build.
            differs = self._digest(final) != self._digest(staged)
        if differs and staged.spare:
            self.warnings.append(f"{holder} already has {name} with other contents, which ships.")
        elif differs and self.contents.keeps(staged.wheel.project):
            self.warnings.append(
                f"{holder} already has {name} with other bytes, which keep_released keeps. "
                "This cell did not test them."
            )
        elif differs:
            self.problems.append(
                built_twice(final.wheel) if final.source else conflict(name, holder)
            )
        elif final.source and any(self._may_differ(link, final) for link in listed):
            self.problems.append(
                Problem(
                    "conflict",
                    f"The release index already links to {name} elsewhere, with other or "
                    "unknown bytes. Give the build a new version, or check the channel's layout.",
                )
            )
        if self._marks.get(final.key) is not None or any(
            x.yanked not in (None, SUPERSEDED) for x in listed
        ):
            self.warnings.append(
                f"{name} is yanked and stays so: only an exact pin installs it. "
                "Run wheelgate unyank to offer it again."
                if self.destination.pages
                else f"{name} was yanked, and this release offers it again."
            )
