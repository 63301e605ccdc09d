"""A content digest that is the same for a wheel and for the files installed from it.

Paths are normalised so that they do not depend on the installer or the machine, and files that
installers add or rewrite are left out. Build and test jobs may run different versions of wheelgate,
so changing these rules would make good installs mismatch.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import IO
from zipfile import ZipFile, ZipInfo

from packaging.utils import canonicalize_name

from bot.files import MIB
from bot.wheels.binaries import Binaries
from bot.wheels.dist_info import SCRIPT_GROUPS, entry_points
from bot.wheels.metadata import MAX_METADATA, project_of, reading_archive

PREFIX_FOLDERS = frozenset({"bin", "etc", "include", "man", "share"})
"""Folders installed outside site-packages, or beside the packages by `pip install --target`."""

_CHUNK = MIB // 4
_THREADS = min(os.cpu_count() or 1, 4)
_BY_INSTALLER = re.compile(
    r"[^/]+\.dist-info/(RECORD(\.jws|\.p7s)?|INSTALLER|REQUESTED"
    r"|(direct_url|provenance_url|uv_cache|uv_build)\.json)"
)
_LAUNCHER = re.compile(r"bin/([^/]+?)(\.exe|-script\.pyw?|\.pya)?")
_HEADER = re.compile(r"include/(?:site/)?(?:python\d[\w.]*/)?([^/]+)/(.+)")
_SITE_PACKAGES = re.compile(r"(lib(64)?/python[^/]+|Lib)/site-packages/")
_INTERPRETER_LINE = re.compile(
    rb"#!python.*\n?"
    rb'|#!.*[/\\][\w.-]*python[\w.-]*"?\r?\n'
    # For an interpreter whose path is long, has a space or may move.
    rb"""|#!/bin/sh\n'''exec' .*python.* "\$0" "\$@"\n' '''\n"""
)
_CODE = re.compile(r".*\.(py|pyc|pyd|so(\.\d+)*|dll|dylib|cubin|hsaco|kpack)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ContentFile:
    path: str
    """The normalised path, from `member_path` or `installed_path`."""
    size: int
    open: Callable[[], IO[bytes]]
    watch: Callable[[bytes], None] | None = None
    """Called with each chunk that is read for the digest."""


def wheel_digest(name: str, file: IO[bytes], binaries: Binaries | None = None) -> str:
    """Compute a wheel's content digest. Its members are scanned by `binaries` in the same pass."""
    project = project_of(name)
    with reading_archive(name), ZipFile(file) as archive:

        def open_member(member: ZipInfo) -> IO[bytes]:
            # Early releases of Python 3.12 and 3.13 misread a header if another thread reads too.
            # Only zipfile's own lock keeps readers out without serialising their decompression.
            with archive._lock:  # type: ignore[attr-defined]
                return archive.open(member)

        return content_digest(
            ContentFile(
                member_path(path, project),
                member.file_size,
                partial(open_member, member),
                binaries.watcher(path) if binaries else None,
            )
            for path, member in archive.NameToInfo.items()
            if not member.is_dir()
        )


def content_digest(files: Iterable[ContentFile]) -> str:
    """SHA-256 over the sorted paths and hashes of the files that an installer copies unchanged."""
    files = list(files)
    commands = {name for file in files for name in _commands(file)}
    kept = [file for file in files if not _is_generated(file.path, commands)]
    # Threads help only with large files: with small ones they wait for each other's GIL.
    large = sorted((file for file in kept if file.size >= MIB), key=lambda file: -file.size)
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="digest") as pool:
        pending = pool.map(_entry, large)
        entries = [_entry(file) for file in kept if file.size < MIB]
        entries += pending
    return hashlib.sha256(b"".join(sorted(entries))).hexdigest()


def member_path(name: str, project: str) -> str:
    """Normalise the path of a wheel's member, to match `installed_path` of its installed copy."""
    path = posixpath.normpath(name.replace("\\", "/"))
    top, _, rest = path.partition("/")
    if not top.endswith(".data"):
        return _common_path(path, outside=False)
    scheme, _, path = rest.partition("/")
    if scheme in ("purelib", "platlib"):
        return _common_path(path, outside=False)
    if scheme == "data" and (site := _SITE_PACKAGES.match(path)):
        return _common_path(path[site.end() :], outside=False)
    folder = {"scripts": "bin/", "headers": f"include/{project}/", "data": ""}
    return _common_path(folder.get(scheme, f"{top}/{scheme}/") + path, outside=True)


def installed_path(path: str) -> str:
    """Normalise an installed file's path, given relative to site-packages, for the digest."""
    inner = without_parents(path)
    return _common_path(inner, outside=inner != path)


def without_parents(path: str) -> str:
    while path.startswith("../"):
        path = path[3:]
    return path


def is_code(name: str) -> bool:
    """Whether a file of this name can be imported, or loaded as a library or as GPU kernels."""
    return bool(_CODE.fullmatch(name))


def _common_path(path: str, *, outside: bool) -> str:
    top, slash, rest = path.partition("/")
    top = {"Scripts": "bin", "Include": "include"}.get(top, top)
    if not slash or top not in PREFIX_FOLDERS:
        return f"../{path}" if outside else path
    if header := _HEADER.fullmatch(f"{top}/{rest}"):
        return f"include/{canonicalize_name(header[1])}/{header[2]}"
    return f"{top}/{rest}"


def _commands(file: ContentFile) -> list[str]:
    """List the console and GUI scripts if the file is entry_points.txt, or else nothing."""
    if not file.path.endswith(".dist-info/entry_points.txt") or file.path.count("/") != 1:
        return []
    with file.open() as stream:
        declared = entry_points(stream.read(MAX_METADATA))
    return [entry.name for entry in declared if entry.group in SCRIPT_GROUPS]


def _is_generated(path: str, commands: Collection[str]) -> bool:
    if path.endswith(".pyc"):
        return path.split("/")[-2:-1] == ["__pycache__"]
    if launcher := _LAUNCHER.fullmatch(path):
        return launcher[1] in commands
    return bool(_BY_INSTALLER.fullmatch(path))


def _entry(file: ContentFile) -> bytes:
    digest = hashlib.sha256()
    with file.open() as stream:
        chunk = stream.read(_CHUNK)
        if file.path.startswith("bin/") and (line := _INTERPRETER_LINE.match(chunk[:8192])):
            chunk = b"#!python\n" + chunk[line.end() :]
        while chunk:
            if file.watch:
                file.watch(chunk)
            digest.update(chunk)
            chunk = stream.read(_CHUNK)
    return file.path.encode(errors="surrogatepass") + b"\0" + digest.digest()
