"""Makes small, installable, reproducible wheels that mimic a multi-arch PyTorch build."""

import base64
import gzip
import hashlib
import io
import random
import re
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import Version

PLATFORM_TAGS = {
    **dict.fromkeys(("linux", "linux-x86_64"), "linux_x86_64"),
    **dict.fromkeys(("linux-aarch64", "linux-arm64"), "linux_aarch64"),
    **dict.fromkeys(("macos", "macos-arm64"), "macosx_14_0_arm64"),
    "macos-x86_64": "macosx_14_0_x86_64",
    "windows": "win_amd64",
    "windows-arm64": "win_arm64",
}

# Devices whose names start alike also need one wheel that they share.
_SHARED = {"gfx110": "gfx110x", "gfx115": "gfx115x", "gfx120": "gfx12-0"}
# project: (its major version, how far its minor version is from the host's)
_VERSIONS = {"torchvision": (0, 15), "triton": (3, 0), "apex": (1, 0)}


def wheel_tag(platform: str, python: str) -> str:
    abi = "cp" + python.replace(".", "")
    return f"{abi.removesuffix('t')}-{abi}-{PLATFORM_TAGS[platform]}"


def make_wheel(
    directory: Path,
    project: str,
    version: str,
    *,
    tag: str = "py3-none-any",
    requires: Sequence[str] = (),
    extras: Mapping[str, Sequence[str]] | None = None,
    requires_python: str | None = ">=3.9",
    salt: str = "",
    size: int = 0,
) -> Path:
    """Write an installable wheel. `salt` varies its content, and `size` adds random bytes."""
    module = re.sub(r"[-.]", "_", project)
    info = f"{module}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {project}", f"Version: {version}"]
    metadata += [f"Requires-Python: {requires_python}"] if requires_python else []
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    for extra, wanted in (extras or {}).items():
        metadata.append(f"Provides-Extra: {extra}")
        metadata += [f'Requires-Dist: {requirement}; extra == "{extra}"' for requirement in wanted]
    files = {f"{module}/__init__.py": f"__version__ = {version!r}\nsalt = {salt!r}\n".encode()}
    if size:
        files[f"{module}/kernels.bin"] = random.Random(project + salt).randbytes(size)
    files[f"{info}/METADATA"] = "\n".join([*metadata, ""]).encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: wheelgate\nRoot-Is-Purelib: true\nTag: {tag}\n".encode()
    )
    record = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{module}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, data)
    return path


def make_sdist(
    directory: Path, project: str, version: str, *, salt: str = "", mtime: int = 0
) -> Path:
    """Write a source distribution that pip can build offline. `salt` varies its content."""
    with TemporaryDirectory() as scratch:
        wheel = make_wheel(Path(scratch), project, version, salt=salt)
        files = {wheel.name: wheel.read_bytes()}
    files["PKG-INFO"] = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n".encode()
    files["pyproject.toml"] = (
        b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    files["backend.py"] = (
        "import shutil\ndef build_wheel(wheel_directory, *rest, **more):\n"
        f"    shutil.copy({wheel.name!r}, wheel_directory)\n    return {wheel.name!r}\n"
    ).encode()
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{project}-{version}.tar.gz"
    with gzip.GzipFile(path, "w", mtime=mtime) as file, tarfile.TarFile(None, "w", file) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"{project}-{version}/{name}")
            entry.size, entry.mtime = len(data), mtime
            archive.addfile(entry, io.BytesIO(data))
    return path


def build_wheels(
    directory: Path,
    *,
    platform: str,
    python: str,
    version: str,
    devices: Sequence[str],
    packages: Sequence[str],
    requires: Sequence[str] = (),
    salt: str = "",
    size: int = 0,
) -> list[Path]:
    """Write the wheels of `packages` and their device wheels, for one platform and Python.

    `version` and `requires` apply to the first package. The others' versions are derived from it.
    """
    make = partial(make_wheel, directory, tag=wheel_tag(platform, python), salt=salt, size=size)
    host, paths = packages[0], []
    versions = {name: _companion_version(name, version) for name in packages} | {host: version}

    def pin(name: str) -> str:
        return f"{name}=={versions[name]}"

    for package in packages:
        split = package in (host, "torchvision")
        parts = {d: _device_wheels(package, d, package == host) for d in devices if split}
        every = sorted({name for names in parts.values() for name in names})
        versions |= dict.fromkeys(every, versions[package])
        paths += [make(name, versions[name], requires=[pin(package)]) for name in every]
        extras = {f"device-{device}": list(map(pin, names)) for device, names in parts.items()}
        extras |= {"device-all": list(map(pin, every))} if every else {}
        if package == host:
            needs = [*requires, *(pin(name) for name in packages[1:] if name == "triton")]
        else:
            needs = [] if package == "triton" else [pin(host)]
        paths.append(make(package, versions[package], requires=needs, extras=extras))
    return sorted(paths)


def _device_wheels(package: str, device: str, with_shared: bool) -> list[str]:
    shared = [name for start, name in _SHARED.items() if with_shared and device.startswith(start)]
    return [f"amd-{package}-device-{name}" for name in (device, *shared)]


def _companion_version(project: str, host_version: str) -> str:
    host = Version(host_version)
    major, offset = _VERSIONS.get(project, (host.major, 0))
    suffix = str(host).removeprefix(host.base_version)
    return f"{major}.{host.minor + offset}.{host.micro}{suffix}"


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
