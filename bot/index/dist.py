"""Choosing, reading and hashing the files of a build's directory."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from bot.errors import BadInput
from bot.files import MIB
from bot.wheels.binaries import Binaries
from bot.wheels.contents import Contents, WheelSet
from bot.wheels.digest import wheel_digest
from bot.wheels.environment import Environment
from bot.wheels.gpu_code import in_order
from bot.wheels.install_faults import broken
from bot.wheels.manifest import MAX_FILES, check_file_name
from bot.wheels.metadata import (
    NoSdist,
    Wheel,
    parse_name,
    read_wheel,
    reading_archive,
    sdist_digest,
)
from bot.wheels.sdists import is_sdist
from bot.wheels.set_faults import set_problems, wheel_problems
from bot.wheels.tag_faults import platform_faults
from bot.wheels.zips import layout_faults

_SHARED = "every cell"


@dataclass(frozen=True)
class HashedFile:
    wheel: Wheel
    path: Path
    size: int
    sha256: str
    content_sha256: str | None = None
    gpu_code: tuple[str, ...] = ()


def read_dist(dist: Path, sdists: bool, left_out: Callable[[str, str], object]) -> list[Wheel]:
    """Read the wheels and sdists to stage. Calls `left_out(name, reason)` for each skipped file."""
    chosen, has_sdist = [], False
    for path in sorted(dist.glob("*")):
        like_sdist = is_sdist(path.name) and parse_name(path.name) is not None
        has_sdist |= like_sdist
        if path.is_dir():
            left_out(f"{path.name}/", "it is a folder")
        elif path.name.endswith(".whl") or (sdists and like_sdist):
            chosen.append(path)
        elif like_sdist:
            left_out(path.name, "it is not a wheel. If it is an sdist, --sdists stages it")
        else:
            left_out(path.name, "it is neither a wheel nor an sdist in a .tar.gz")
    if len(chosen) > MAX_FILES:
        raise BadInput(f"{dist} holds {len(chosen)} files, more than the limit of {MAX_FILES}.")
    wheels = []
    for path in chosen:
        try:
            with path.open("rb") as file:
                wheels.append(read_wheel(check_file_name(path.name), file))
        except NoSdist:
            left_out(path.name, "it has no PKG-INFO, so it is not an sdist")
        except ValueError as error:
            raise BadInput(f"{error}. Rename it, or take it out of {dist}.") from None
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if not wheels:
        advice = "Give the directory that holds the .whl files."
        advice = "To stage an sdist, give --sdists." if has_sdist and not sdists else advice
        raise BadInput(f"There is no wheel{' or sdist' * sdists} in {dist}. {advice}")
    return wheels


def split_by_python(
    wheels: Sequence[Wheel], platform: str, pythons: Sequence[str], families: Sequence[str]
) -> dict[str, WheelSet]:
    """Group the files by the Python versions that can install them.

    With no `pythons`, the versions come from the wheels' tags. Raises BadInput if a file fits no
    Python, or if one Python's files are not a valid wheel set.
    """
    pythons = pythons or _tagged_pythons(wheels)
    environments = {python: Environment.of(platform, python, wheels) for python in pythons}
    chosen: dict[str, list[Wheel]] = {python: [] for python in environments}
    for wheel in wheels:
        file = wheel.name, wheel.requires_python
        able = [python for python, env in environments.items() if env.accepts(*file)]
        if not able:
            raise BadInput(
                f"{wheel.name} cannot be installed on {platform}, Python {' or '.join(chosen)}. "
                "Stage only the wheels of these cells, or correct --platform and --python."
            )
        for python in able:
            chosen[python].append(wheel)
    builds = {}
    for python, own in chosen.items():
        environment = Environment.of(platform, python, own)
        builds[python] = WheelSet(f"{platform}, Python {python}", families, environment, own)
        if problem := next(set_problems(builds[python], Contents()), None):
            raise BadInput(problem.message)
    return builds


def shared_set(wheels: Sequence[Wheel], families: Sequence[str]) -> WheelSet:
    """Make one wheel set that all cells share. Raises BadInput for a wheel that is not pure."""
    for wheel in wheels:
        if any((tag.abi, tag.platform) != ("none", "any") for tag in wheel.tags):
            raise BadInput(f"{wheel.name} is no pure wheel, so stage it without --shared.")
    # The release checks the set again in each cell's own environment.
    return WheelSet(_SHARED, families, Environment.of("linux", "3.12", wheels), wheels)


def _tagged_pythons(wheels: Sequence[Wheel]) -> list[str]:
    """List the CPython versions that the wheels' ABI tags name, such as 3.12 for cp312-cp312."""
    abis = (re.fullmatch(r"cp3(\d+)(t?)", tag.abi) for wheel in wheels for tag in wheel.tags)
    if not (found := sorted({(int(abi[1]), abi[2]) for abi in abis if abi})):
        raise BadInput("No wheel is for one Python alone, so name the cell's with --python.")
    return [f"3.{minor}{threading}" for minor, threading in found]


def check_wheels(build: WheelSet) -> None:
    """Raise BadInput for a wheel that users could not install, or run on a family's GPUs."""
    if build.title == _SHARED:  # Its GPU code counts with each cell's own, which is not here.
        build = replace(build, gpu_code=())
    if problem := next(wheel_problems(build, Contents()), None):
        raise BadInput(problem.message)


def hash_file(dist: Path, wheel: Wheel) -> HashedFile:
    """Hash a wheel or sdist, and raise BadInput if a member of its archive is damaged."""
    path = dist / wheel.name
    try:
        with path.open("rb") as file:
            sha256, size = _sha256(file), file.tell()
            if wheel.tags:
                return HashedFile(wheel, path, size, sha256, *_read_members(wheel, file))
            file.seek(0)
            sdist_digest(wheel.name, file)
            return HashedFile(wheel, path, size, sha256)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror or error}.") from None


def hash_originals(folder: Path, dist: Path) -> dict[str, str]:
    """Return the SHA-256 of each wheel and sdist that `wheelgate fetch` put in a folder.

    Raises BadInput if a wheel in `dist` has a binary that no fetched wheel has, since it is then a
    different build and not a repackaged one.
    """
    hashes, members = {}, set[tuple[int, int]]()
    for path in sorted(path for path in folder.rglob("*") if parse_name(path.name)):
        try:
            with path.open("rb") as file:
                hashes[path.name] = _sha256(file)
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if not hashes:
        raise BadInput(f"There is no wheel in {folder}. Give --rewrites what `fetch` downloaded.")
    for path in folder.rglob("*.whl"):
        with _opened(path) as archive:
            members.update((member.CRC, member.file_size) for member in archive.infolist())
    for path in sorted(dist.glob("*.whl")):
        with _opened(path) as archive:
            changed = (m for m in archive.infolist() if (m.CRC, m.file_size) not in members)
            if binary := next((m for m in changed if b"\0" in archive.open(m).read(MIB)), None):
                raise BadInput(
                    f"{binary.filename} in {path.name} is in no wheel of {folder}, and a rewrite "
                    "may change only text. Rewrite the wheels that were fetched."
                )
    return hashes


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    with reading_archive(path.name), ZipFile(path) as archive:
        yield archive


def _sha256(file: IO[bytes]) -> str:
    # The job client runs on Python 3.10, which lacks `hashlib.file_digest`.
    digest = hashlib.sha256()
    while chunk := file.read(MIB):
        digest.update(chunk)
    return digest.hexdigest()


def _read_members(wheel: Wheel, file: IO[bytes]) -> tuple[str, tuple[str, ...]]:
    """Return a wheel's content digest and the GPU architectures that it has code for.

    Raises BadInput if the archive is malformed, or a binary does not fit the platform tag.
    """
    digest = wheel_digest(wheel.name, file, binaries := Binaries())
    with ZipFile(file) as archive:
        layout = layout_faults(archive, file, for_pypi=False)
    faults = [f"its archive has {fault}" for fault in layout]
    if faults := [*faults, *platform_faults(wheel.tags, binaries.platforms)]:
        raise BadInput(broken(wheel.name, faults))
    return digest, in_order(binaries.gpu_code)
