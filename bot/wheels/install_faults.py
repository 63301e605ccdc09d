"""Checks for defects that make pip or uv refuse a wheel, from its file list and `.dist-info`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from zipfile import ZipFile

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from bot import words
from bot.wheels.dist_info import COMPRESSIONS, SCRIPT_GROUPS, entry_points, is_valid_record

_REQUIRED = ("METADATA", "WHEEL", "RECORD")
_UNSAFE_PATH = re.compile(r"^([/\\]|[A-Za-z]:|$)|(^|[/\\])\.\.([/\\]|$)|[\x00-\x1f\x7f]")
_MAX_PATH, _MAX_NAME = 1024, 255
_IN_DATA = re.compile(r"((purelib|platlib|headers|data)/.*|scripts/[^/]*)?")
_IN_SITE_PACKAGES = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
_SCRIPT_FILE = re.compile(r"[^/]+\.data/(?:scripts|data/bin)/([^/]+)")
_WHEEL_VERSION = re.compile(rb"^Wheel-Version: *(1\.\d+|0\.1)\s*$", re.MULTILINE)
_SCRIPT_TARGET = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*(\s*\[[^\]]+\])?")
_INTERPRETER = re.compile(r"(python(w|3|3\.\d+t?|w3\.\d+t)?|graalpy|pypy[23]?)(\.py|\.exe)?")


def broken(name: str, faults: Sequence[str]) -> str:
    """Format the message that refuses a wheel with these faults."""
    return f"{name} is broken: {'; '.join(faults[:5])}. Build it again."


def install_faults(
    archive: ZipFile, info: str, files: Mapping[str, bytes], project: str, version: Version
) -> Iterator[str]:
    """Yield a phrase for each defect that would stop an install, such as "it has no RECORD file".

    `info` is the name of the `.dist-info` folder, and `files` has that folder's contents by name.
    """
    name, _, number = info.removesuffix(".dist-info").rpartition("-")
    public = canonicalize_version(number.partition("+")[0])
    if (canonicalize_name(name), public) != (project, canonicalize_version(version.public)):
        yield f"its folder {info[:100]!r} names another project or version"
    yield from _path_faults(archive)
    yield from (f"it has no {name} file" for name in _REQUIRED if name not in files)
    for name, data in files.items():
        if data.decode(errors="ignore").encode() != data:
            yield f"its {name} is not in UTF-8"
    if "WHEEL" in files and not _WHEEL_VERSION.search(files["WHEEL"]):
        yield "its WHEEL file has no Wheel-Version that installers support"
    if not is_valid_record(files.get("RECORD", b"")):
        yield "its RECORD is not a table of paths, hashes and sizes"
    yield from islice(_script_faults(files.get("entry_points.txt", b""), archive.namelist()), 5)


def _path_faults(archive: ZipFile) -> Iterator[str]:
    names = [member.orig_filename for member in archive.infolist()]
    if long := next(filter(_is_too_long, names), None):
        yield f"it has a path that is too long to install: {long[:100]!r}"
        return
    members = [member for member in archive.infolist() if not member.is_dir()]
    contents = {(posixpath.normpath(member.filename), member.CRC) for member in members}
    versions = Counter(path for path, _ in contents)
    files = {_IN_SITE_PACKAGES.sub("", path) for path in versions}
    folders = {posixpath.dirname(_IN_SITE_PACKAGES.sub("", path)) for path in names}
    parents = {folder[: end.start()] for folder in folders for end in re.finditer("/|$", folder)}
    infos = sorted(
        top for top in {path.partition("/")[0] for path in names} if top.endswith(".dist-info")
    )
    in_data = (path.partition("/") for path in names)
    faults = {
        "several .dist-info folders": infos if infos[1:] else [],
        "a path that is unsafe to install": filter(_UNSAFE_PATH.search, names),
        "two different members of one name": (path for path in versions if versions[path] > 1),
        "a file and a folder of one name": sorted(parents & files),
        "a member of .data that fits no install scheme": (
            top + slash + rest
            for top, slash, rest in in_data
            if top.endswith(".data") and not (slash and _IN_DATA.fullmatch(rest))
        ),
        "a member that is neither stored nor deflated": (
            member.filename for member in members if member.compress_type not in COMPRESSIONS
        ),
    }
    for fault, found in faults.items():
        if listed := words.some(repr(path[:100]) for path in found):
            yield f"it has {fault}: {listed}"


def _is_too_long(path: str) -> bool:
    return len(path) > _MAX_PATH or max(map(len, path.encode().split(b"/"))) > _MAX_NAME


def _script_faults(declared: bytes, paths: Sequence[str]) -> Iterator[str]:
    scripts = [found[1] for found in map(_SCRIPT_FILE.fullmatch, paths) if found]
    seen = set()
    for group, name, target, line in entry_points(declared):
        if not (group and name) or (group, name) in seen:
            yield f"its entry_points.txt is invalid at {line[:100]!r}"
        elif group in SCRIPT_GROUPS:
            seen.add((group, name))
            scripts.append(name)
            if not _SCRIPT_TARGET.fullmatch(target):
                yield f"its script {name[:100]!r} does not name a function as module:function"
    for name in scripts:
        if _INTERPRETER.fullmatch(name.lower()) or "/" in name or _UNSAFE_PATH.search(name):
            yield f"its script {name[:100]!r} would overwrite Python, or lie outside the scripts"
