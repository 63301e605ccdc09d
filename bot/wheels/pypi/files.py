"""PyPI's checks of a single file, which do not depend on what the project has already uploaded.

PyPI refuses a name that is not normalised, or has a local version or a platform such as
`linux_x86_64`. It refuses metadata that is invalid, or has a requirement by URL, an unknown
classifier, a bad address or URL, a description that does not render or a licence file that is
absent. It refuses an archive with an ambiguous ZIP layout, bad entry points or no RECORD, and one
that unpacks to over 64 MiB and 50 times its size.
"""

import configparser
import io
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO

from packaging.metadata import RawMetadata

from bot.errors import BadInput
from bot.files import MIB
from bot.wheels.dist_info import SCRIPT_GROUPS, is_valid_record, read_dist_info
from bot.wheels.metadata import FileName, parse_name, read_wheel, reading_archive
from bot.wheels.pypi.metadata import metadata_faults, read_fields
from bot.wheels.sdists import SUFFIX, is_sdist
from bot.wheels.zips import layout_faults

MAX_RATIO = 50
RATIO_FROM = 64 * MIB
_LINUX = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
_MACOS = "ppc|ppc64|i386|x86_64|arm64|intel|fat|fat3|fat64|universal|universal2"
_PLATFORM = re.compile(
    rf"""any | win32 | win_(amd64|arm64|ia64) | linux_armv[67]l
    | manylinux(1|2010)_(x86_64|i686) | manylinux2014_({_LINUX}|ppc64)
    | manylinux_\d+_\d+_({_LINUX}|riscv64|ppc64) | musllinux_\d+_\d+_({_LINUX}|riscv64)
    | macosx_(10_\d+|(1[1-5]|26)_0)_({_MACOS})
    | ios_\d+_\d+_(arm64|x86_64)_iphone(os|simulator)
    | android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64) | pyemscripten_\d+_\d+_wasm32""",
    re.VERBOSE,
)


def file_faults(name: str, file: IO[bytes]) -> Iterator[str]:
    """Yield a sentence for each reason why PyPI would refuse a file."""
    if not (parsed := parse_name(name)) or not name.endswith((".whl", SUFFIX)):
        yield "Its name is neither a wheel's nor a source distribution's."
        return
    yield from _name_faults(name, parsed)
    try:
        fields, unreadable = read_fields(read_wheel(name, file).metadata)
        if unreadable:
            yield f"Its metadata has unknown or malformed fields: {', '.join(unreadable)}."
        yield from metadata_faults(fields)
        file.seek(0)
        with reading_archive(name):
            yield from (
                _sdist_faults(file, fields) if is_sdist(name) else _wheel_faults(name, file, fields)
            )
    except BadInput as error:
        yield str(error).replace(name, "It", 1)
    except OSError as error:
        yield f"Its archive is damaged: {error}. Build it again."


def _name_faults(name: str, parsed: FileName) -> Iterator[str]:
    if parsed.version.local:
        yield f"Its version has a local part, +{parsed.version.local}. Build it without one."
    for tag in sorted({tag.platform for tag in parsed.tags}):
        if not _PLATFORM.fullmatch(tag):
            advice = " Run auditwheel repair in the build." if tag.startswith("linux_") else ""
            yield f"The platform tag {tag} is not accepted.{advice}"
    start = f"{parsed.project.replace('-', '_')}-"
    if is_sdist(name) and name != (proper := f"{start}{parsed.version}{SUFFIX}"):
        yield f"It must be named {proper}. Build it with newer tools."
    elif not name.startswith(start):
        yield f"Its name must start with {start!r}. Build it with newer tools."


def _wheel_faults(name: str, file: IO[bytes], fields: RawMetadata) -> Iterator[str]:
    info = "-".join(name.split("-")[:2]) + ".dist-info"
    licenses = (f"licenses/{path}" for path in fields.get("license_files", []))
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(RATIO_FROM, MAX_RATIO * file.seek(0, io.SEEK_END)):
            yield f"It unpacks to more than {MAX_RATIO} times its size."
        for fault in layout_faults(archive, file, for_pypi=True):
            yield f"Its archive has {fault}. Pack it again, as with `wheel pack`."
        for needed in ("METADATA", "WHEEL", "RECORD", *licenses):
            if f"{info}/{needed}" not in archive.NameToInfo:
                yield f"It lacks {info}/{needed}."
        files = read_dist_info(archive, info)
    if not is_valid_record(files.get("RECORD", b"")):
        yield "Its RECORD is invalid."
    if not _are_valid_entry_points(files.get("entry_points.txt", b"")):
        yield "Its entry_points.txt is invalid."


def _are_valid_entry_points(data: bytes) -> bool:
    """Check entry points with the parser that PyPI uses, which is stricter than the installers'."""
    parser = configparser.ConfigParser(delimiters=["="])
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(data.decode())
    except (UnicodeError, configparser.Error):
        return False
    groups = (parser[group] for group in SCRIPT_GROUPS if group in parser)
    return all(re.fullmatch(r"[\w.-]+", script) for group in groups for script in group)


def _sdist_faults(file: IO[bytes], fields: RawMetadata) -> Iterator[str]:
    with tarfile.open(fileobj=file, mode="r:gz") as archive:
        members = archive.getmembers()
    if zipfile.is_zipfile(file):
        yield "It is a ZIP archive as well as a tarball."
    if sparse := next((member.name for member in members if member.issparse()), None):
        yield f"Its member {sparse!r} is stored as a sparse file."
    names = {member.name for member in members}
    if any(name.startswith("/") for name in names) or not (top := posixpath.commonpath(names)):
        yield "Its members are not all in one folder."
        return
    for needed in ("PKG-INFO", *fields.get("license_files", [])):
        if f"{top}/{needed}" not in names:
            yield f"It lacks {top}/{needed}."
