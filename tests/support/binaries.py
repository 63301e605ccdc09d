"""Small libraries with real headers and no code, and wheels that hold them."""

import base64
import hashlib
import re
import struct
import warnings
import zipfile

from bot.sandbox.wheels import make_wheel

X86_64, AARCH64, CUDA, AMDGPU = 62, 183, 190, 224
LINUX = "cp312-cp312-linux_x86_64"


def elf(*parts, machine=X86_64):
    """A library with each part at the start of a page."""
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HH", 3, machine)
    return b"".join(part + bytes(-len(part) % 4096) for part in (header, *parts))


def module(name, **options):
    return elf(f"\0PyInit_{name}\0".encode(), **options)


def pe(machine):
    return (b"MZ".ljust(60, b"\0") + struct.pack("<I4sH", 64, b"PE", machine)).ljust(512, b"\0")


def mach_o(*cpus):
    kinds = [{"x86_64": 0x1000007, "arm64": 0x100000C}[cpu] for cpu in cpus]
    if len(kinds) == 1:
        return struct.pack("<II", 0xFEEDFACF, *kinds)
    slices = b"".join(struct.pack(">I16x", kind) for kind in kinds)
    return struct.pack(">II", 0xCAFEBABE, len(kinds)) + slices


def fatbin(*targets, payload=256):
    """A CUDA fat binary with an entry for each target, such as sm_90a or compute_80."""
    entries = b""
    for target in targets:
        kind, version, suffix = re.fullmatch(r"(\w+)_(\d+)([af]?)", target).groups()
        flags = {"": 0, "a": 0x100000, "f": 0x200000}[suffix]
        number = {"compute": 1, "sm": 2, "lto": 8}[kind]
        entries += struct.pack("<HHIQ12xI8xQ16x", number, 0x101, 64, payload, int(version), flags)
        entries += bytes(payload)
    return bytes.fromhex("50ED55BA01001000") + struct.pack("<Q", len(entries)) + entries


def bundle(*targets):
    """A Clang offload bundle with an entry for each target, such as gfx90a:xnack-."""
    names = ["host-x86_64-unknown-linux--", *(f"hipv4-amdgcn-amd-amdhsa--{x}" for x in targets)]
    entries = b"".join(struct.pack("<QQQ", 0, 0, len(x)) + x.encode() for x in names)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + entries


def wheel_with(folder, members, project="ext", version="1.0", *, tag=LINUX, **options):
    """A sound wheel with further members. `members` may also be a function that edits them all.

    A member that is None is left out. A list of pairs may repeat a name.
    """
    path = make_wheel(folder, project, version, tag=tag, **options)
    with zipfile.ZipFile(path) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    record = next(name for name in found if name.endswith("/RECORD"))
    added = {} if callable(members) else members
    found |= {name: x.encode() if isinstance(x, str) else x for name, x in added.items()}
    if record not in added:
        rows = (f'"{x}",{_hash(data)},{len(data)}\n' for x, data in found.items() if data)
        found[record] = "".join(row for row in rows if record not in row).encode()
        found[record] += f"{record},,\n".encode()
    pairs = members(found) if callable(members) else found.items()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "w") as archive:
        for name, data in pairs:
            if data is not None:
                archive.writestr(name, data, zipfile.ZIP_DEFLATED)
    return path


def _hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
