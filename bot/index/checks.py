"""Checking that cells can be released together, and planning their promotion. Read-only.

The codes of its refusals are:

- `staged_missing`, `staged_changed`: a staged file is gone, or its size, ETag or SHA-256 is not the
  manifest's.
- `bad_wheel`: the archive or its METADATA is unreadable, or disagrees with the file's name.
- `broken_wheel`: pip or uv would refuse it, or its libraries do not serve its tags.
- `bad_requirement`: it requires something by URL, or versions that exclude each other.
- `no_gpu_code`: the build has GPU code, but none for one of a family's devices.
- `not_owned`: `packages` is set, and a project is in neither it nor `owns`.
- `wrong_cell`: a wheel is for another Python, system or CPU.
- `duplicate_project`: a project has a second wheel for one C library.
- `wrong_layout`: a build does not have exactly one value for a placeholder in the store's path.
- `incomplete`: one of `packages`, a device's extra, or a required wheel of the workflow's own is
  missing.
- `unnamed_family`: the build has device wheels of a family that `--families` left out.
- `conflict`: the name is or was released with other bytes, another cell has other bytes under it,
  or retention removed it.
- `pypi`: PyPI would refuse a file of a project in the channel's `pypi`.

A build ships with only a warning if `keep_released` kept untested bytes, one of its files is
yanked, pip will prefer another build of its version, or its metadata would mislead uv.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from packaging.utils import canonicalize_name

from bot.errors import BadInput
from bot.index.conflicts import NameCheck
from bot.index.needs import PagesRead, UnmetNeeds
from bot.index.pages import key_of
from bot.index.plan import Item, Plan
from bot.index.pypi import pypi_faults
from bot.index.staged import check_staged
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels import contents as rules
from bot.wheels.contents import Contents, Problem, WheelSet
from bot.wheels.environment import Environment
from bot.wheels.layout import Destination
from bot.wheels.manifest import PLACEHOLDER, Manifest, StagedFile
from bot.wheels.metadata import Wheel, project_of
from bot.wheels.pages import Link
from bot.wheels.platforms import named_platform
from bot.wheels.pypi.projects import UploadLimits, without_variants
from bot.wheels.receipt import ReleasedFile
from bot.wheels.released import extras_left_behind
from bot.wheels.sdists import is_sdist
from bot.wheels.set_faults import set_problems
from bot.wheels.warnings import outranked_warning, tag_warning, uneven_requirements

MAX_SIDECARS = 4
"""The most released wheels of one version whose requirements are compared with a new wheel's."""


def prepare(
    cells: Sequence[Sequence[Manifest]],
    destination: Destination,
    contents: Contents,
    open_source: Callable[[str], Store] = open_store,
) -> Plan:
    """Check that cells, each a list of manifests, can ship together, and plan their promotion."""
    if bad := tuple(_bad_cells(cells, destination)):
        return Plan(destination, bad)
    manifests = [manifest for cell in cells for manifest in cell]
    folders = {manifest.folder_of(file) for manifest in manifests for file in manifest.files}
    sources = {url: open_source(url) for url in folders}
    # Of several sdists of one name the first ships, and one from Windows may have CRLF.
    ordered = sorted(manifests, key=lambda m: named_platform(m.platform).system == "win")
    staged = [(manifest, file) for manifest in ordered for file in manifest.files]
    found = in_parallel(lambda pair: _staged(*pair, sources, destination), staged)
    if bad := tuple(item for item in found if isinstance(item, Problem)):
        return Plan(destination, bad)

    names = NameCheck(destination, contents, [item for item in found if isinstance(item, Item)])
    problems, warnings, needs = [*names.problems], [*names.warnings], []
    doubts: dict[str, str] = {}
    for folder, links in names.links.items():
        wheels = [item.wheel for item in names.items.values() if item.folder == folder]
        warnings += filter(None, map(tag_warning, wheels))
        doubts |= _uneven_requirements(names.store, folder, wheels, links)
    files: dict[str, list[ReleasedFile]] = defaultdict(list)
    for manifest in manifests:
        index = destination.index(manifest.path_values)
        items = [names.items[destination.key(index, file.name)] for file in manifest.files]
        batch = [item for item in names.items.values() if item.index == index]
        try:
            build = _wheel_set(manifest, [item.wheel for item in items])
            problems += set_problems(build, contents)
            needs.append((manifest, rules.needs(build, [item.wheel for item in batch], contents)))
            warnings += _shadowed(build, items, batch, names.links)
            files[manifest.location] = list(_released_files(manifest, build, items, names.store))
        except BadInput as error:
            problems.append(Problem("bad_wheel", str(error)))
    own = ((m.axes, f.name) for m, f in staged if contents.goes_to_pypi(project_of(f.name)))
    if for_pypi := frozenset(without_variants(own)):
        going = [file for some in files.values() for file in some if file.name in for_pypi]
        problems += _pypi_problems(going, names, UploadLimits(contents.pypi_file_limit))
    unmet = UnmetNeeds(destination, contents.pins_from, needs, PagesRead())
    return Plan(
        destination,
        for_pypi=for_pypi,
        problems=tuple(dict.fromkeys(problems + unmet.problems)),
        waiting=tuple(dict.fromkeys(names.waiting + unmet.waiting)),
        outage=unmet.outage,
        awaited=unmet if unmet.waiting and not names.waiting else None,
        warnings=tuple(dict.fromkeys((*warnings, *doubts.values()))),
        doubts=doubts,
        files=tuple(tuple(file for m in cell for file in files[m.location]) for cell in cells),
        items=tuple(names.items.values()),
        pages=names.pages,
    )


def _title(manifest: Manifest) -> str:
    axes = map("=".join, manifest.axes.items())
    return ", ".join([manifest.platform, f"Python {manifest.python}", manifest.ref, *axes])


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
        elif unknown := PLACEHOLDER.search(destination.index(manifest.path_values)):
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
    index = destination.index(manifest.path_values)
    spare = is_sdist(file.name) and file not in manifest.testable
    return Item(index, destination.key(index, file.name), wheel, info, file.sha256, source, spare)


def _wheel_set(manifest: Manifest, wheels: Sequence[Wheel]) -> WheelSet:
    environment = Environment.of(manifest.platform, manifest.python, wheels)
    facts = extras_left_behind(manifest), manifest.gpu_code
    return WheelSet(_title(manifest), manifest.families, environment, wheels, *facts)


def _released_files(
    manifest: Manifest, build: WheelSet, items: Sequence[Item], store: Store
) -> Iterator[ReleasedFile]:
    """Yield a receipt entry for each of a manifest's files."""
    for file, item in zip(manifest.files, items, strict=True):
        yield ReleasedFile(
            name=file.name,
            url=store.url + item.key,
            size=item.info.size,
            sha256=item.sha256,
            kept=item.sha256 != file.sha256,
            requires=build.requires(item.wheel),
            extras=build.extras(item.wheel),
            dependencies=build.dependencies(item.wheel),
            gpu_code=file.gpu_code if item.sha256 == file.sha256 else None,
        )


def _shadowed(
    build: WheelSet, items: Sequence[Item], batch: Sequence[Item], links: Mapping[str, list[Link]]
) -> Iterator[str]:
    """Warn of each new file that pip would skip for a released file or another in `batch`."""
    # pip cannot prefer another version of a wheel that an extra pins.
    pinned = {canonicalize_name(need.name) for _, extra, need in build.requirements if extra}
    for item in (item for item in items if item.wheel.project not in pinned):
        page = links[item.folder] + [other.link for other in batch if other.folder == item.folder]
        if warning := outranked_warning(item.wheel, page, build.environment):
            yield warning


def _uneven_requirements(
    store: Store, folder: str, wheels: Sequence[Wheel], page: Sequence[Link]
) -> dict[str, str]:
    """Warn where a project's wheels of one version, new or released, differ in requirements."""
    found: dict[str, str] = {}
    for version in sorted({wheel.version for wheel in wheels if wheel.tags}):
        new = [wheel for wheel in wheels if wheel.tags and wheel.version == version]
        distinct = {wheel.metadata_sha256: wheel for wheel in reversed(new)}
        others = [(x.name, x.metadata) for x in distinct.values() if x is not new[0]]
        links = (x for x in page if x.version == version and x.yanked is None and x.has_sidecar)
        unread = {x.sidecar_sha256: x for x in links if x.sidecar_sha256 not in distinct}
        for link in list(unread.values())[:MAX_SIDECARS]:
            if (key := key_of(folder, link)) and (sidecar := store.read(f"{key}.metadata")):
                others.append((link.name, sidecar.data))
        for name, metadata in others:
            found = uneven_requirements(new[0], name, metadata) | found
    return found


def _pypi_problems(
    files: Sequence[ReleasedFile], names: NameCheck, limits: UploadLimits
) -> Iterator[Problem]:
    """Check files against PyPI's rules now, since a release would use up their version."""
    store, distinct = names.store, {(file.name, file.sha256): file for file in files}.values()
    by_key = {file.url.removeprefix(store.url): file for file in distinct}
    now = datetime.now(UTC)
    found = pypi_faults(by_key, lambda key: names.items[key].open(store), None, limits, now)
    for name, faults in found.items():
        reasons = " ".join(" ".join(faults).split())
        yield Problem("pypi", f"PyPI would refuse {name}. {reasons}")
