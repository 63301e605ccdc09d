"""Checks that a ZIP archive's local headers, which uv reads, match its central directory."""

import io
import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import IO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from bot.wheels.dist_info import COMPRESSIONS

_HEADER = struct.Struct("<4s2xHH4xLLLHH")
_END = struct.Struct("<4s6xH10x")
_HAS_DESCRIPTOR = 0x08
_ZIP64, _UNICODE_PATH = 0x0001, 0x7075
_SEE_ZIP64 = 0xFFFFFFFF
_TAKEN_BY_INSTALLERS = _TWICE, _COMMENT, _DESCRIPTOR = (
    "two members of one name",
    "a member with a comment",
    "a data descriptor, as when it is written to a stream",
)


def layout_faults(archive: ZipFile, file: IO[bytes], *, for_pypi: bool) -> list[str]:
    """Describe each kind of ZIP layout fault once. PyPI refuses more kinds than uv does."""
    first: dict[str, str] = {}
    for fault, where in _all_faults(archive, file, file.seek(0, io.SEEK_END)):
        if for_pypi or fault not in _TAKEN_BY_INSTALLERS:
            first.setdefault(fault, where)
    return [f"{fault} ({where[:100]!r})" for fault, where in first.items()]


def _all_faults(archive: ZipFile, file: IO[bytes], size: int) -> Iterator[tuple[str, str]]:
    """Yield every layout fault, with the name of the member at which it was found."""
    entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
    names = Counter(entry.orig_filename for entry in entries)
    yield from ((_TWICE, name) for name, n in names.items() if n > 1)
    starts = [*(entry.header_offset for entry in entries), archive.start_dir]
    if starts[0]:
        yield "data before its first member", next(iter(names), "")
    for entry, following in zip(entries, starts[1:], strict=True):
        for fault in _entry_faults(entry, file, following):
            yield fault, entry.orig_filename
    file.seek(max(size - _END.size - len(archive.comment), 0))
    mark, count = _END.unpack(file.read(_END.size))
    if mark != b"PK\x05\x06" or re.search(b"[\x01-\x08]", archive.comment):
        yield "data after its end", next(reversed(names), "")
    elif count not in (len(entries), 0xFFFF):
        yield "a wrong count of its members", str(count)


def _entry_faults(entry: ZipInfo, file: IO[bytes], following: int) -> Iterator[str]:
    if entry.compress_type not in COMPRESSIONS:
        yield "a member that is neither stored nor deflated"
    if entry.is_dir() and entry.file_size:
        yield "a folder with contents of its own"
    if entry.comment:
        yield _COMMENT
    if re.search(r"[\x00-\x1f\x7f]", entry.orig_filename):
        yield "a control character in a name"
    file.seek(max(entry.header_offset, 0))
    header = file.read(_HEADER.size).ljust(_HEADER.size)
    mark, flags, method, crc, packed, size, name_size, extra_size = _HEADER.unpack(header)
    name, extras = file.read(name_size), _extras(file.read(extra_size))
    if extras is None:
        yield "a malformed extra field"
        return
    if len(wide := extras.get(_ZIP64, b"")) >= 8:
        size = int.from_bytes(wide[:8], "little") if size == _SEE_ZIP64 else size
        packed = int.from_bytes(wide[8:16] or wide[:8], "little")
    end = file.tell() + entry.compress_size
    if flags & _HAS_DESCRIPTOR:
        yield _DESCRIPTOR
        if method == ZIP_STORED and not entry.is_dir():
            yield "an uncompressed member with a data descriptor"
        file.seek(end)
        file.seek(end + 4 * (file.read(4) == b"PK\x07\x08"))
        form = struct.Struct("<LQQ" if following - file.tell() >= 20 else "<LLL")
        crc, packed, size = form.unpack(file.read(form.size).ljust(form.size))
        end = file.tell()
    listed = entry.compress_type, entry.CRC, entry.compress_size, entry.file_size
    is_its_own = (mark, name) == (b"PK\x03\x04", entry.orig_filename.encode())
    if not is_its_own or (method, crc, packed, size) != listed:
        yield "a header that differs from its directory"
    elif end != following:
        yield "members that overlap, or data between them"


def _extras(data: bytes) -> dict[int, bytes] | None:
    """Parse a header's extra fields by id. Returns None if they are malformed or ambiguous."""
    found: dict[int, bytes] = {}
    while data:
        kind, end = int.from_bytes(data[:2], "little"), 4 + int.from_bytes(data[2:4], "little")
        if end > len(data) or (kind in found and kind in (_ZIP64, _UNICODE_PATH)):
            return None
        found[kind], data = data[4:end], data[end:]
    return found if len(found.get(_ZIP64, b"")) in (0, 8, 16, 24, 28) else None
