"""Checks that a wheel's libraries work on every Python and platform that its tags claim."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from zipfile import ZipFile

from packaging.tags import Tag

from bot import words
from bot.files import MIB
from bot.wheels.platforms import CPUS, Platform, libc_of, pythons, tagged_platform

_MODULE = re.compile(r"(.+)\.(?:cpython-|cp)3(\d+)(t?)[a-z]?(?:-[^./]+)?\.(?:so|pyd)")
_LIBRARY = re.compile(r".+\.(so(?:\.\d+)*|dylib|pyd|dll)")
_SAMPLE = re.compile(r"(^|/)_*(tests?|testing|test_?data|examples?)/")


def tag_faults(archive: ZipFile, tags: frozenset[Tag], requires_python: str) -> Iterator[str]:
    """Yield a phrase if the tags claim a Python or platform that the libraries' names rule out."""
    libraries = [path for path in archive.NameToInfo if is_library(path)]
    if all(tag.platform != "any" for tag in tags):
        tagged = (python for python in pythons() if any(map(python.takes, tags)))
        promised = [str(python) for python in tagged if python.meets(requires_python)]
        yield from _python_faults(archive, libraries, promised)
        yield from _libc_faults(archive, libraries, tags)
        return
    libraries = [path for path in libraries if _is_compiled(archive, path)]
    # A DLL alone may be .NET's, which is portable.
    unix = [path for path in libraries if not path.endswith((".dll", ".pyd"))]
    native = unix or [path for path in libraries if path.endswith(".pyd")]
    if native and len(unix) in (0, len(libraries)):
        yield f"its tag promises every platform, but {native[0][:200]!r} is compiled for one"


def is_library(path: str) -> bool:
    """True for a shared library or an extension module, unless it is a test's or an example's."""
    return bool(_LIBRARY.fullmatch(path)) and not _SAMPLE.search(path)


def _is_compiled(archive: ZipFile, path: str) -> bool:
    """Whether a member is binary. The suffix does not tell: `words.so` may be Somali text."""
    with archive.open(path) as file:
        return b"\0" in file.read(64)


def _python_faults(archive: ZipFile, libraries: list[str], promised: list[str]) -> Iterator[str]:
    """Report an extension module that one of the Python versions in `promised` cannot import."""
    modules: dict[str, dict[str, str]] = defaultdict(dict)
    for found in filter(None, map(_MODULE.fullmatch, libraries)):
        modules[found[1]][f"3.{found[2]}{found[3]}"] = found[0]
    for stem, by_python in modules.items():
        others = (stem + ending for ending in (".py", ".so", ".abi3.so", ".pyd"))
        lacking = [python for python in promised if python not in by_python]
        path = min(by_python.values())
        if lacking and not archive.NameToInfo.keys() & others and _is_module(archive, path):
            yield (
                f"its tag promises Python {lacking[0]}, but {path[:200]!r} can be imported only "
                f"by {words.some(by_python)}"
            )
            return


def _libc_faults(archive: ZipFile, libraries: list[str], tags: frozenset[Tag]) -> Iterator[str]:
    """Report an extension module named for glibc in a musl wheel, or the reverse.

    Modules for Pythons before 3.11 are not checked, since both kinds were named `gnu`.
    """
    if not (libc := libc_of(tags)):
        return
    own, other = ("musl", "gnu") if libc == "musl" else ("gnu", "musl")
    named = re.compile(rf"(.+\.cpython-3(?:1[1-9]|2\d)t?-\w+-linux-){other}(\w*\.so)")
    for found in filter(None, map(named.fullmatch, libraries)):
        if found[1] + own + found[2] not in archive.NameToInfo and _is_module(archive, found[0]):
            yield f"its tag promises {libc}, where Python cannot import {found[0][:200]!r}"
            return


def _is_module(archive: ZipFile, path: str) -> bool:
    """Whether a library is a Python extension module, judged by its init symbol.

    Other libraries, such as those for `torch.ops.load_library`, may have any file name.
    """
    with archive.open(path) as file:
        data = b""
        while chunk := file.read(4 * MIB):
            data = data[-16:] + chunk
            if b"PyInit" in data or b"PyModExport" in data:
                return True
    return False


def platform_faults(tags: Collection[Tag], built: Collection[Platform]) -> Iterator[str]:
    """Yield a phrase if the tags claim a platform that none of the libraries is `built` for."""
    served = sorted({(platform.system, cpu) for platform in built for cpu in platform.cpus})
    if not served:
        return
    for name in sorted({tag.platform for tag in tags}):
        system, cpus, _ = tagged_platform(name)
        if lacking := [cpu for cpu in cpus if cpu in CPUS and (system, cpu) not in served]:
            has = words.some(f"{system} {cpu}" for system, cpu in served)
            yield f"its tag {name} promises {system} {lacking[0]}, but its libraries are for {has}"
            return
