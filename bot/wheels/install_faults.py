"""What pip or uv would refuse about a wheel, as far as its directory and `.dist-info` show."""

import configparser
import csv
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from email.parser import HeaderParser
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from bot import words
from bot.files import MIB

COMPRESSIONS = (ZIP_STORED, ZIP_DEFLATED)
MAX_LISTING = 64 * MIB
"""The most that is read of RECORD, WHEEL and entry_points.txt."""

_UNSAFE_PATH = re.compile(r"^([/\\]|[A-Za-z]:|$)|(^|[/\\])\.\.([/\\]|$)|[\x00-\x1f\x7f]")
_IN_DATA = re.compile(r"(purelib|platlib|headers|data)/.+|scripts/[^/]+")
_SCRIPT_TARGET = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*(\s*\[[^\]]+\])?")
_INTERPRETER = re.compile(r"(python(w|3|3\.\d+t?|w3\.\d+t)?|graalpy|pypy[23]?)(\.py|\.exe)?")


def broken(name: str, faults: Sequence[str]) -> str:
    """The message for a wheel with these faults."""
    return f"{name} is broken: {'; '.join(faults[:5])}. Build it again."


def read_text(archive: ZipFile, path: str) -> str | None:
    """A member's text, with U+FFFD for what is not UTF-8. None if it is absent or unreadable."""
    member = archive.NameToInfo.get(path)
    if member is None or member.compress_type not in COMPRESSIONS:
        return None
    with archive.open(member) as file:
        return file.read(MAX_LISTING).decode(errors="replace")


def install_faults(archive: ZipFile, info: str, project: str, version: Version) -> Iterator[str]:
    """Clauses that each name one fault. `info` is the folder that holds METADATA."""
    name, _, number = info.removesuffix(".dist-info").rpartition("-")
    public = canonicalize_version(number.partition("+")[0])
    if (canonicalize_name(name), public) != (project, canonicalize_version(version.public)):
        yield f"its folder {info[:100]!r} names another project or version"
    yield from _path_faults(archive)
    texts = {x: read_text(archive, f"{info}/{x}") for x in ("WHEEL", "RECORD", "entry_points.txt")}
    for each, text in texts.items():
        if text is None and each != "entry_points.txt":
            yield f"it has no {each} file"
        elif "\ufffd" in (text or ""):
            yield f"its {each} is not in UTF-8"
    if (text := texts["WHEEL"]) is not None:
        number = HeaderParser().parsestr(text).get("Wheel-Version", "")
        if not re.fullmatch(r"1\.\d+|0\.1", number.strip()):
            yield "its WHEEL file has no Wheel-Version that installers support"
    if not _is_record(texts["RECORD"] or ""):
        yield "its RECORD is not a table of paths, hashes and sizes"
    yield from _script_faults(texts["entry_points.txt"] or "", archive.NameToInfo)


def _path_faults(archive: ZipFile) -> Iterator[str]:
    members = [each for each in archive.infolist() if not each.is_dir()]
    paths = [each.orig_filename for each in members]
    folders = {posixpath.dirname(path) for path in archive.NameToInfo}
    parents = {x[: end.start()] for x in folders for end in re.finditer("/|$", x)}
    versions = Counter(path for path, _ in {(each.filename, each.CRC) for each in members})
    infos = sorted(x for x in parents if x.endswith(".dist-info") and "/" not in x)
    in_data = (path for path in paths if path.partition("/")[0].endswith(".data"))
    faults = {
        "several .dist-info folders": infos if infos[1:] else [],
        "a path that is unsafe to install": filter(_UNSAFE_PATH.search, paths),
        "two different members of one name": (x for x, count in versions.items() if count > 1),
        "a file and a folder of one name": sorted(parents.intersection(paths)),
        "a file in .data that fits no install scheme": (
            path for path in in_data if not _IN_DATA.fullmatch(path.partition("/")[2])
        ),
        "a member that is neither stored nor deflated": (
            each.filename for each in members if each.compress_type not in COMPRESSIONS
        ),
    }
    for fault, found in faults.items():
        if names := words.some(repr(each[:100]) for each in found):
            yield f"it has {fault}: {names}"


def _is_record(text: str) -> bool:
    try:
        rows = filter(None, csv.reader(text.splitlines()))
        return all(len(row) == 3 and (not row[2] or row[2].isdecimal()) for row in rows)
    except csv.Error:
        return False


def _script_targets(entry_points: str) -> dict[str, str]:
    """What each console or GUI script calls. Raises configparser.Error if the file is invalid."""
    parser = configparser.ConfigParser(delimiters=["="], interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string("\n".join(map(str.strip, entry_points.splitlines())))
    groups = (parser[group] for group in ("console_scripts", "gui_scripts") if group in parser)
    return {name: target for group in groups for name, target in group.items()}


def _script_faults(entry_points: str, members: Mapping[str, object]) -> Iterator[str]:
    try:
        targets = _script_targets(entry_points)
    except configparser.Error:
        yield "its entry_points.txt is invalid"
        return
    for name, target in targets.items():
        if not _SCRIPT_TARGET.fullmatch(target):
            yield f"its script {name[:100]!r} does not name a function as module:function"
    files = (path.partition(".data/scripts/")[2] for path in members if path.count("/") == 2)
    for name in (*targets, *filter(None, files)):
        if _INTERPRETER.fullmatch(name.lower()) or _UNSAFE_PATH.search(name):
            yield f"its script {name[:100]!r} would overwrite Python, or lie outside the scripts"
