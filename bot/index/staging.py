"""Putting a build into a staging store, and clearing old ones away."""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from bot.errors import BadInput, Refused, first_problem
from bot.index.dependencies import dependency_links
from bot.index.pages import Pages
from bot.store.base import SourceChanged, Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents, WheelSet, set_problems
from bot.wheels.digest import wheel_digest
from bot.wheels.environment import Environment
from bot.wheels.layout import FAMILY, home_of
from bot.wheels.manifest import (
    MAX_FILES,
    Manifest,
    StagedFile,
    build_label,
    check_wheel_name,
    run_prefix,
)
from bot.wheels.metadata import Wheel, read_wheel
from bot.wheels.pages import Link, wheel_link

_BUILD_KEY = re.compile(r"\d+/attempt-\d+/[^/]*-[0-9a-f]{12}/")


@dataclass(frozen=True)
class _HashedWheel:
    wheel: Wheel
    path: Path
    size: int
    sha256: str
    content_sha256: str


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
    commit: str | None = None,
    url: str | None = None,
    dependency_index: str | None = None,
) -> Manifest:
    """Upload the wheels in `dist`, with an index, to a prefix that only this build uses."""
    _check_repository(repository)
    families = tuple(dict.fromkeys(families))
    if not families:
        raise BadInput('No family is named. Give the built ones, as in --families "A;B".')
    if FAMILY in to + (url or "") and len(families) > 1:
        raise BadInput(f"A store with {FAMILY} takes one family for each build. Stage each alone.")
    folder = f"attempt-{run_attempt}/{build_label(platform, python, ref, families)}/"

    def under(base: str) -> str:
        return run_prefix(base.replace(FAMILY, families[0]), repository, run_id) + folder

    try:
        manifest = Manifest(
            repository=repository,
            run_id=run_id,
            run_attempt=run_attempt,
            platform=platform,
            python=python,
            ref=ref,
            families=families,
            commit=commit,
            location=under(to),
            files=(),
        )
    except ValidationError as error:
        raise BadInput(f"Cannot stage this build: {first_problem(error)}.") from None
    open_store(to.partition(FAMILY)[0])  # Names a bad URL as the user wrote it.
    store = open_store(manifest.location)

    wheels = _read_wheels(Path(dist))
    environment = Environment.of(platform, python, wheels)
    build = WheelSet(f"{platform}, Python {python}", families, environment, wheels)
    if problem := next(set_problems(build, Contents()), None):
        raise BadInput(problem.message)
    pages = dependency_links(dependency_index, wheels, environment) if dependency_index else {}

    extras = {wheel.name: build.extras(wheel) for wheel in wheels}
    # Hashing finds a damaged member, so it ends before the first upload.
    hashed = in_parallel(lambda wheel: _hash(Path(dist), wheel), wheels, os.cpu_count() or 1)
    files = in_parallel(lambda each: _upload(store, each, extras[each.wheel.name]), hashed)
    for wheel, file in zip(wheels, files, strict=True):
        pages[wheel.project] = [wheel_link(f"../{quote(file.name)}", file.sha256, wheel)]
    in_parallel(lambda project: Pages(store).overwrite(f"{project}/", pages[project]), pages)
    Pages(store).overwrite("", [Link(f"{project}/") for project in sorted(pages)])
    return manifest.replace(files=tuple(files), index_url=under(url) if url else store.public_url)


def clean_staging(
    staging: str, repository: str, older_than: datetime, spare: Collection[int]
) -> list[int]:
    """Delete the builds of each run whose last write is older, and return those runs' ids."""
    _check_repository(repository)
    removed = set()
    for root in _roots(staging):
        store = open_store(f"{root.rstrip('/')}/{repository.lower()}/")
        for run in store.folders(""):
            if not re.fullmatch(r"[0-9]+", run) or int(run) in spare:
                continue
            # Only what `stage` wrote, whatever else someone keeps under this prefix.
            keys = {key: at for key, at in store.walk(f"{run}/").items() if _BUILD_KEY.match(key)}
            if keys and max(keys.values()) < older_than:
                store.delete(keys)
                removed.add(int(run))
    return sorted(removed)


def _roots(staging: str) -> list[str]:
    """The store itself or, if it has one for each family, those that exist."""
    if FAMILY not in staging:
        return [staging]
    home = home_of(staging)
    before, _, after = staging.removeprefix(home).partition("/")[0].partition(FAMILY)
    pattern = re.compile(f"{re.escape(before)}(.+){re.escape(after)}")
    matches = map(pattern.fullmatch, open_store(home).folders(""))
    return [staging.replace(FAMILY, match[1]) for match in matches if match]


def _check_repository(repository: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", repository, re.ASCII):
        raise BadInput(f"{repository[:100]!r} is not a repository. Write it like owner/name.")


def _read_wheels(dist: Path) -> list[Wheel]:
    paths = sorted(dist.glob("*.whl"))
    if not paths:
        raise BadInput(
            f"There is no wheel in {dist}. Give the directory that holds the .whl files."
        )
    if len(paths) > MAX_FILES:
        raise BadInput(f"{dist} holds {len(paths)} wheels, more than the limit of {MAX_FILES}.")
    wheels = []
    for path in paths:
        try:
            with path.open("rb") as file:
                wheels.append(read_wheel(check_wheel_name(path.name), file))
        except ValueError as error:
            raise BadInput(f"{error}. Rename it, or take it out of {dist}.") from None
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    return wheels


def _hash(dist: Path, wheel: Wheel) -> _HashedWheel:
    path = dist / wheel.name
    try:
        with path.open("rb") as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
            return _HashedWheel(wheel, path, size, sha256, wheel_digest(wheel.name, file))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror or error}.") from None


def _upload(store: Store, hashed: _HashedWheel, extras: dict[str, tuple[str, ...]]) -> StagedFile:
    wheel, path = hashed.wheel, hashed.path
    try:
        etag = store.upload(wheel.name, path, hashed.sha256)
    except SourceChanged:
        raise Refused(f"{path} changed during its upload. Stage after the build ends.") from None
    store.put(f"{wheel.name}.metadata", wheel.metadata)
    return StagedFile(
        name=wheel.name,
        size=hashed.size,
        sha256=hashed.sha256,
        etag=etag,
        content_sha256=hashed.content_sha256,
        extras=extras,
    )
