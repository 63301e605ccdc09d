"""Reading the text files in a wheel's `.dist-info` folder."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from bot.files import MIB

COMPRESSIONS = (ZIP_STORED, ZIP_DEFLATED)
SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_MAX_READ = 64 * MIB


class EntryPoint(NamedTuple):
    group: str
    name: str
    """The entry point's name. Empty if the line has no `=`."""
    target: str
    line: str


def read_dist_info(archive: ZipFile, folder: str) -> dict[str, bytes]:
    """Read METADATA, WHEEL, RECORD and entry_points.txt, skipping absent or unreadable ones."""
    files = {}
    for name in ("METADATA", "WHEEL", "RECORD", "entry_points.txt"):
        member = archive.NameToInfo.get(f"{folder}/{name}")
        if member and member.compress_type in COMPRESSIONS:
            with archive.open(member) as file:
                files[name] = file.read(_MAX_READ)
    return files


def entry_points(data: bytes) -> Iterator[EntryPoint]:
    """Parse entry_points.txt, yielding invalid lines too. Content digests depend on the result."""
    group = ""
    for line in map(str.strip, io.StringIO(data.decode(errors="replace"), newline=None)):
        if line.startswith("[") and line.endswith("]"):
            group = line.strip("[] ")
        elif line and not line.startswith("#"):
            name, equals, target = map(str.strip, line.partition("="))
            yield EntryPoint(group, name if equals else "", target, line)


def is_valid_record(data: bytes) -> bool:
    """Whether pip and uv can parse a RECORD file. Blank lines, as from CR CR LF, make pip fail."""
    try:
        rows = csv.reader(io.StringIO(data.decode(), newline=None))
        return all(len(row) >= 3 and (not row[2] or row[2].isdecimal()) for row in rows)
    except (UnicodeError, csv.Error):
        return False
