"""Putting a build into a staging store, and clearing old ones away."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from bot.errors import BadInput, Refused, first_problem
from bot.index.dependencies import dependency_links
from bot.index.dist import HashedFile, hash_file, read_dist
from bot.index.forecast import forecast, met_elsewhere
from bot.index.pages import Pages
from bot.policy.model import Policy
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents, WheelSet, set_problems
from bot.wheels.environment import Environment
from bot.wheels.layout import FAMILY, home_of, path_pattern
from bot.wheels.manifest import PLACEHOLDER, Manifest, StagedFile, fill_path, run_prefix
from bot.wheels.pages import Link, wheel_link
from bot.wheels.warnings import tag_warning

_BUILD_KEY = re.compile(r"\d+/attempt-\d+/[^/]*-[0-9a-f]{12}/")


class StageReport:
    """What `stage` tells as it works, from several threads. This one says nothing."""

    def warn(self, message: str) -> None: ...

    def left_out(self, name: str, reason: str) -> None: ...

    def hashing(self, sizes: Mapping[str, int]) -> None: ...

    def sent(self, name: str, position: int) -> None: ...

    def uploaded(self, file: StagedFile) -> None: ...


def stage(
    dist: Path,
    to: str,
    *,
    repository: str,
    run_id: int,
    run_attempt: int,
    platform: str,
    python: str,
    ref: str,
    families: Sequence[str],
    axes: Mapping[str, str] | None = None,
    commit: str | None = None,
    sources: Mapping[str, str] | None = None,
    url: str | None = None,
    dependency_index: str | None = None,
    sdists: bool = False,
    policy: Policy | None = None,
    report: StageReport | None = None,
) -> Manifest:
    """Upload the wheels in `dist`, with an index, to a prefix that only this build uses.

    With the `policy`, the report is told what would keep the build from its release.
    """
    _check_repository(repository)
    dist, families, report = Path(dist), tuple(dict.fromkeys(families)), report or StageReport()
    if not families:
        raise BadInput('No family is named. Give the built ones, as in --families "A;B".')
    if FAMILY in to + (url or "") and len(families) > 1:
        raise BadInput(f"A store with {FAMILY} takes one family for each build. Stage each alone.")
    try:
        manifest = Manifest(
            repository=repository,
            run_id=run_id,
            run_attempt=run_attempt,
            platform=platform,
            python=python,
            ref=ref,
            axes=dict(axes or {}),
            families=families,
            commit=commit,
            sources=dict(sources or {}),
            location=to,
            files=(),
        )
    except ValidationError as error:
        raise BadInput(f"Cannot stage this build: {first_problem(error)}.") from None
    open_store(to.partition("{")[0])  # Names a bad URL as the user wrote it.
    manifest = manifest.replace(location=_folder(to, manifest))
    store, index_url = open_store(manifest.location), url and _folder(url, manifest)

    wheels = read_dist(dist, sdists, report.left_out)
    environment = Environment.of(platform, python, wheels)
    build = WheelSet(f"{platform}, Python {python}", families, environment, wheels)
    if problem := next(set_problems(build, Contents()), None):
        raise BadInput(problem.message)
    if sdists and all(wheel.tags for wheel in wheels):
        report.warn(f"--sdists is given, but there is no sdist in {dist}.")
    for warning in filter(None, [*map(tag_warning, wheels), *forecast(build, manifest, policy)]):
        report.warn(warning)
    pages: dict[str, list[Link]] = {}
    if dependency_index:
        elsewhere = partial(met_elsewhere, manifest, policy)
        pages = dependency_links(_filled(dependency_index, manifest), build, elsewhere, report.warn)

    report.hashing({wheel.name: (dist / wheel.name).stat().st_size for wheel in wheels})
    # Hashing finds a damaged member, so it ends before the first upload.
    hashed = in_parallel(partial(hash_file, dist), wheels, os.cpu_count() or 1)
    files = in_parallel(lambda each: _upload(store, each, build, report), hashed)
    for wheel, file in zip(wheels, files, strict=True):
        link = wheel_link(f"../{quote(file.name)}", file.sha256, wheel)
        pages.setdefault(wheel.project, []).append(link)
    now = datetime.now(UTC)
    dated = {f"{name}/": [link.dated(now) for link in links] for name, links in pages.items()}
    in_parallel(lambda folder: Pages(store).overwrite(folder, dated[folder]), dated)
    Pages(store).overwrite("", map(Link, sorted(dated)))
    return manifest.replace(files=tuple(files), index_url=index_url or store.public_url)


def clean_staging(
    staging: str,
    repository: str,
    older_than: datetime,
    spare: Collection[int],
    keep: Collection[str] = (),
) -> list[int]:
    """Delete the builds of each run whose last write is older, and return those runs' ids.

    `spare` are runs to leave alone, and `keep` the locations of single builds.
    """
    _check_repository(repository)
    removed, kept = set(), tuple(keep)
    for root in _roots(staging):
        store = open_store(f"{root.rstrip('/')}/{repository.lower()}/")
        for run in store.folders(""):
            if not re.fullmatch(r"[0-9]+", run) or int(run) in spare:
                continue
            # Only what `stage` wrote, whatever else someone keeps under this prefix.
            keys = {key: at for key, at in store.walk(f"{run}/").items() if _BUILD_KEY.match(key)}
            unused = [key for key in keys if not (store.url + key).startswith(kept)]
            if unused and max(keys.values()) < older_than:
                store.delete(unused)
                removed.add(int(run))
    return sorted(removed)


def _roots(staging: str) -> list[str]:
    """The store itself or, if its path has placeholders, those that exist."""
    home = home_of(staging)
    folder, _, rest = staging.removeprefix(home).partition("/")
    if not PLACEHOLDER.search(staging):
        return [staging]
    found = filter(path_pattern(folder).fullmatch, open_store(home).folders(""))
    return [root for name in found for root in _roots(f"{home}{name}/{rest}")]


def _folder(base: str, manifest: Manifest) -> str:
    """The build's own part of a store, or of the URL that serves it."""
    run = run_prefix(_filled(base, manifest), manifest.repository, manifest.run_id)
    return f"{run}attempt-{manifest.run_attempt}/{manifest.build_label}/"


def _filled(template: str, manifest: Manifest) -> str:
    url = fill_path(template, manifest.path_values)
    if left := PLACEHOLDER.search(url):
        raise BadInput(
            f"{template} has {left[0]}, and this build has no one value for it that fits a path. "
            f"Give one of letters, digits and . _ + -, as in --axis {left[1]}=VALUE."
        )
    return url


def _check_repository(repository: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", repository, re.ASCII):
        raise BadInput(f"{repository[:100]!r} is not a repository. Write it like owner/name.")


def _upload(store: Store, hashed: HashedFile, build: WheelSet, report: StageReport) -> StagedFile:
    wheel, path = hashed.wheel, hashed.path
    try:
        etag = store.upload(wheel.name, path, hashed.sha256, partial(report.sent, wheel.name))
    except SourceChanged:
        raise Refused(f"{path} changed during its upload. Stage after the build ends.") from None
    if wheel.has_sidecar:
        store.put(f"{wheel.name}.metadata", wheel.metadata)
    file = StagedFile(
        name=wheel.name,
        size=hashed.size,
        sha256=hashed.sha256,
        etag=etag,
        content_sha256=hashed.content_sha256,
        extras=build.extras(wheel),
        requires=build.requires(wheel),
    )
    report.uploaded(file)
    return file
