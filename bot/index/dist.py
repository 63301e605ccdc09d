"""Choosing, reading and hashing the files of a build's directory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bot.errors import BadInput
from bot.wheels.digest import wheel_digest
from bot.wheels.manifest import MAX_FILES, check_file_name
from bot.wheels.metadata import NoSdist, Wheel, parse_name, read_wheel, sdist_digest
from bot.wheels.sdists import is_sdist


@dataclass(frozen=True)
class HashedFile:
    wheel: Wheel
    path: Path
    size: int
    sha256: str
    content_sha256: str | None


def read_dist(dist: Path, sdists: bool, left_out: Callable[[str, str], object]) -> list[Wheel]:
    """The files to stage. `left_out` gets the name of each other one, and the reason."""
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


def hash_file(dist: Path, wheel: Wheel) -> HashedFile:
    """It reads every member, so it finds a damaged one."""
    path = dist / wheel.name
    try:
        with path.open("rb") as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
            if wheel.tags:
                return HashedFile(wheel, path, size, sha256, wheel_digest(wheel.name, file))
            file.seek(0)
            sdist_digest(wheel.name, file)
            return HashedFile(wheel, path, size, sha256, None)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror or error}.") from None
