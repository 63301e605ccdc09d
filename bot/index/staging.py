"""Uploading a build to a staging store, and deleting old builds from it."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bot.errors import BadInput, Refused
from bot.index.dependencies import dependency_links
from bot.index.dist import (
    HashedFile,
    check_wheels,
    hash_file,
    read_dist,
    shared_set,
    split_by_python,
)
from bot.index.readers import check_plain
from bot.index.stage_checks import StageChecks
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import WheelSet
from bot.wheels.layout import FAMILY, home_of, path_pattern
from bot.wheels.manifest import EVERY, PLACEHOLDER, Manifest, StagedFile, fill_path, run_prefix
from bot.wheels.pages import Link, render_page, wheel_link
from bot.wheels.warnings import tag_warning

_BUILD_KEY = re.compile(r"\d+/attempt-\d+/[^/]*-[0-9a-f]{12}/")
_OWN_FLAGS = {"python": "--python 3.12", "platform": "--platform linux", "family": "--families A"}


class StageReport:
    """Progress callbacks that `stage` calls from several threads. This base class does nothing."""

    def warn(self, message: str) -> None: ...

    def left_out(self, name: str, reason: str) -> None: ...

    def hashing(self, sizes: Mapping[str, int]) -> None: ...

    def sent(self, name: str, position: int) -> None: ...

    def staged(self, file: StagedFile, *, uploaded: bool) -> None: ...


def stage(
    dist: Path,
    to: str | None,
    *,
    platform: str,
    pythons: Sequence[str],
    families: Sequence[str],
    url: str | None = None,
    dependency_index: str | None = None,
    sdists: bool = False,
    checks: StageChecks | None = None,
    report: StageReport | None = None,
    **origin: Any,
) -> list[Manifest]:
    """Upload the wheels in `dist` with one package index, and return a manifest for each Python.

    Each Python's files go to a prefix that only its build uses. With no `pythons`, the versions
    come from the wheels' tags. `origin` has the manifests' other fields: the run, the job, the ref
    and the commits. With no `to`, nothing is uploaded. If both the platform and the Python are
    `EVERY`, all cells share the build.
    """
    _check_repository(origin["repository"])
    dist, families = Path(dist), tuple(dict.fromkeys(families))
    report, checks = report or StageReport(), checks or StageChecks()
    if not families:
        raise BadInput('No family is named. Give the built ones, as in --families "A;B".')
    if to is not None:
        _check_store(to, url, families)
    wheels = read_dist(dist, sdists, report.left_out)
    if is_shared := [platform, *pythons] == [EVERY, EVERY]:
        builds = {EVERY: shared_set(wheels, families)}
        # Several jobs may share files, and each needs labels of its own.
        kinds = sorted({wheel.project + ".sdist" * (not wheel.tags) for wheel in wheels})
        origin["axes"] = {"files": "+".join(kinds)}
    else:
        builds = split_by_python(wheels, platform, pythons, families)
    try:
        cell: dict[str, Any] = {"platform": platform, "python": ";".join(builds)}
        whole = Manifest(**origin | cell, families=families, location="", files=())
    except ValueError as error:
        raise BadInput(f"Cannot stage this build: {error}.") from None
    cells = [(whole.replace(python=python), build) for python, build in builds.items()]
    if to:
        # With one Python, the index and the files share their folder.
        index = open_store(_folder(to, whole))
        index_url = _folder(url, whole) if url else index.public_url
        cells = [(m.replace(location=_folder(to, m), index_url=index_url), b) for m, b in cells]

    warnings = list(filter(None, map(tag_warning, wheels)))
    if sdists and not is_shared and all(wheel.tags for wheel in wheels):
        warnings.append(f"--sdists is given, but there is no sdist in {dist}.")
    links = [x for cell in cells for x in _look_ahead(*cell, dependency_index, checks, warnings)]
    for warning in dict.fromkeys(warnings):
        report.warn(warning)

    sizes = {wheel.name: (dist / wheel.name).stat().st_size for wheel in wheels}
    report.hashing(sizes)
    # Hashing finds a damaged member, so it ends before the first upload.
    found = in_parallel(partial(hash_file, dist), wheels, os.cpu_count() or 1)
    hashed, manifests = dict(zip(sizes, found, strict=True)), []
    for _, build in cells:
        code = {name for wheel in build.wheels for name in hashed[wheel.name].gpu_code}
        check_wheels(replace(build, gpu_code=code))
    for manifest, build in cells:
        upload = partial(_upload, open_store(manifest.location) if to else None, build, report)
        files = in_parallel(upload, (hashed[wheel.name] for wheel in build.wheels))
        # One job may rewrite several Pythons, each of which is a release of its own.
        fits = build.environment.accepts
        originals = {name: sha for name, sha in manifest.rewrites.items() if fits(name, None)}
        manifests.append(manifest.replace(files=tuple(files), rewrites=originals))
        folder = "../" if len(cells) == 1 else f"../../{manifest.build_label}/"
        for wheel, file in zip(build.wheels, files, strict=True):
            links.append((wheel.project, wheel_link(folder + quote(file.name), file.sha256, wheel)))
    if to:
        _write_index(index, links)
    return manifests


def _check_store(to: str, url: str | None, families: Sequence[str]) -> None:
    if FAMILY in to + (url or "") and len(families) > 1:
        raise BadInput(f"A store with {FAMILY} takes one family for each build. Stage each alone.")
    store = open_store(to.partition("{")[0])  # Names a bad URL as the user wrote it.
    if not (public_url := url or store.public_url).startswith("file://"):
        check_plain(public_url)


def _look_ahead(
    manifest: Manifest,
    build: WheelSet,
    dependency_index: str | None,
    checks: StageChecks,
    warnings: list[str],
) -> list[tuple[str, Link]]:
    """Add to `warnings` what may delay a build's release, and return links to its dependencies."""
    warnings += checks.warnings(build, manifest)
    if not dependency_index:
        return []
    elsewhere = partial(checks.met_elsewhere, manifest)
    pages = dependency_links(_filled(dependency_index, manifest), build, elsewhere, warnings.append)
    return [(project, link) for project, links in pages.items() for link in links]


def _write_index(store: Store, links: Iterable[tuple[str, Link]]) -> None:
    """Write each project's page, then the root page. If a file has two links, the last is used."""
    now = datetime.now(timezone.utc)
    pages: dict[str, dict[str, Link]] = {}
    for project, link in links:
        pages.setdefault(f"{project}/", {})[link.name] = link.dated(now)
    in_parallel(lambda folder: write_page(store, folder, pages[folder].values()), pages)
    write_page(store, "", map(Link, sorted(pages)))


def write_page(store: Store, folder: str, links: Iterable[Link]) -> None:
    """Write an index page unconditionally. That is safe only for a page with a single writer."""
    data = render_page(folder.rstrip("/") or "Index", links).encode()
    for key in store.page_keys(folder):
        store.put(key, data)


def clean_staging(
    staging: str,
    repository: str,
    older_than: datetime,
    spare: Collection[int],
    keep: Collection[str] = (),
) -> list[int]:
    """Delete the staged builds of runs last written before `older_than`, and return the run ids.

    The runs in `spare` are left alone, and so are the builds at the locations in `keep`.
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
    """Expand the placeholders in a staging store's URL into the folders that exist."""
    home = home_of(staging)
    folder, _, rest = staging.removeprefix(home).partition("/")
    if not PLACEHOLDER.search(staging):
        return [staging]
    found = filter(path_pattern(folder).fullmatch, open_store(home).folders(""))
    return [root for name in found for root in _roots(f"{home}{name}/{rest}")]


def _folder(base: str, manifest: Manifest) -> str:
    """Return a build's folder under `base`, which is a staging store or the URL that serves it."""
    run = run_prefix(_filled(base, manifest), manifest.repository, manifest.run_id)
    return f"{run}attempt-{manifest.run_attempt}/{manifest.build_label}/"


def _filled(template: str, manifest: Manifest) -> str:
    url = fill_path(template, manifest.path_values)
    if left := PLACEHOLDER.search(url):
        flag = _OWN_FLAGS.get(left[1], f"--axis {left[1]}=VALUE")
        advice = f"Give each call one, of letters, digits and . _ + -, as in {flag}."
        if left[1] == "ref":
            advice = "A path cannot hold the ref. Take that out."
        raise BadInput(
            f"{template} has {left[0]}, and this build has no one value for it that fits a path. "
            + advice
        )
    return url


def _check_repository(repository: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", repository, re.ASCII):
        raise BadInput(f"{repository[:100]!r} is not a repository. Write it like owner/name.")


def _upload(
    store: Store | None, build: WheelSet, report: StageReport, hashed: HashedFile
) -> StagedFile:
    """Upload a file, unless `store` is None, and return its entry for the manifest."""
    wheel, path, etag = hashed.wheel, hashed.path, hashed.sha256
    try:
        if store:
            etag = store.upload(wheel.name, path, hashed.sha256, partial(report.sent, wheel.name))
    except SourceChanged:
        raise Refused(f"{path} changed during its upload. Stage after the build ends.") from None
    if store and wheel.has_sidecar:
        store.put(f"{wheel.name}.metadata", wheel.metadata)
    file = StagedFile(
        name=wheel.name,
        size=hashed.size,
        sha256=hashed.sha256,
        etag=etag,
        content_sha256=hashed.content_sha256,
        extras=build.extras(wheel),
        requires=build.requires(wheel),
        dependencies=build.dependencies(wheel),
        gpu_code=hashed.gpu_code,
    )
    report.staged(file, uploaded=store is not None)
    return file
