"""Detect which CPUs and GPUs a wheel has code for, as its members are streamed."""

import re
import struct
from collections.abc import Callable

from bot.wheels.gpu_code import UNREAD_CUDA, UNREAD_ROCM
from bot.wheels.platforms import Platform
from bot.wheels.tag_faults import is_library

_ELF, _PE = b"\x7fELF", b"MZ"
_MACH_O, _MACH_O_FAT = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_FATBIN = bytes.fromhex("50ED55BA01001000")
_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"

_ELF_CPUS = {
    3: "i686",
    21: "ppc64le",
    22: "s390x",
    40: "armv7l",
    62: "x86_64",
    183: "arm64",
    243: "riscv64",
}
_PE_CPUS = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "arm64"}
_MACH_O_CPUS = {0x1000007: "x86_64", 0x100000C: "arm64"}
_ELF_CUDA, _ELF_AMDGPU = 190, 224

_FATBIN_HEADER = struct.Struct("<8xQ")
_FATBIN_ENTRY = struct.Struct("<H2xIQ12xI8xQ")
_CUDA_KINDS = {1: "compute", 2: "sm"}
_CUDA_SUFFIXES = {0x100000: "a", 0x200000: "f"}

_BUNDLE_ALIGNMENT = 512
"""The step, in bytes, at which a file is searched for Clang offload bundles.

Clang aligns bundles to a page, but in a Windows library only this alignment is certain.
"""
_BUNDLE_HEADER = 4096
_COMPRESSED_BUNDLE = re.compile(rb"CCOB[\x01-\x09]\0[\0-\x03]\0")
_AMD_TARGET = re.compile(rb"amdgcn-amd-amdhsa--?(gfx\d+(?:-\d+)?-generic|gfx\d{1,2}[0-9a-f]{2})")
_UNREAD_FILES = {"ptx": UNREAD_CUDA, "kpack": UNREAD_ROCM}
_VENDORS_LIBRARY = re.compile(
    r"(^|/)(lib)?(cu(blas|dnn|fft|file|pti|rand|solver|sparse)|nccl|npp|nv(jpeg|perf|shmem)"
    r"|(roc|hip)(blas|fft|rand|solver|sparse)|rccl|MIOpen|amdhip|hsa-runtime)"
)
"""Matches bundled NVIDIA and AMD libraries, whose GPU code does not count as the wheel's own."""


class Binaries:
    """Collects the platforms and GPU architectures of a wheel's members. It is thread-safe."""

    def __init__(self) -> None:
        self.platforms: set[Platform] = set()
        """The system and CPUs of each of the wheel's libraries."""
        self.gpu_code: set[str] = set()

    def watcher(self, path: str) -> Callable[[bytes], None]:
        """Return a function to call with each chunk of a member, in order.

        Each chunk but the last must be a multiple of 512 bytes.
        """
        return _MemberScan(self, path).read


class _MemberScan:
    """Adds one member's platform and GPU architectures to a `Binaries`."""

    def __init__(self, found: Binaries, path: str) -> None:
        self._platforms, self._gpu_code, self._path = found.platforms, found.gpu_code, path
        self._may_embed: bool | None = None
        self._rest, self._skip, self._left_in_fatbin = b"", 0, 0

    def read(self, chunk: bytes) -> None:
        if self._may_embed is None:
            self._may_embed = self._read_header(chunk)
        if self._may_embed:
            self._find_cuda(chunk)
            self._find_rocm(chunk)

    def _read_header(self, first: bytes) -> bool:
        """Record the platform and GPU code in a first chunk. Returns whether to scan the rest."""
        if (platform := _platform(first)) and is_library(self._path):
            self._platforms.add(platform)
        loose = _loose_gpu_code(self._path, first)
        may_embed = first.startswith((_ELF, _PE, _FATBIN, _BUNDLE, b"CCOB"))
        if not (loose or may_embed) or _VENDORS_LIBRARY.search(self._path):
            return False
        self._gpu_code |= loose
        return may_embed

    def _find_cuda(self, chunk: bytes) -> None:
        """Record the architectures of a chunk's CUDA fat binaries, reading only their headers."""
        data, at = self._rest + chunk, self._skip
        while at + _FATBIN_ENTRY.size <= len(data):
            if self._left_in_fatbin:
                at += self._read_entry(data, at)
            elif data.startswith(_FATBIN, at):
                [self._left_in_fatbin] = _FATBIN_HEADER.unpack_from(data, at)
                at += _FATBIN_HEADER.size
            elif (at := data.find(_FATBIN, at)) < 0:
                at = len(data) - len(_FATBIN)
        self._rest, self._skip = data[at:], max(at - len(data), 0)

    def _read_entry(self, data: bytes, at: int) -> int:
        """Note the architecture of a fat binary's entry, and return the entry's length."""
        kind, header, payload, version, flags = _FATBIN_ENTRY.unpack_from(data, at)
        length: int = header + payload
        if not _FATBIN_ENTRY.size <= length <= self._left_in_fatbin:
            self._gpu_code.add(UNREAD_CUDA)
            self._left_in_fatbin = 0
            return 0
        suffix = next((text for flag, text in _CUDA_SUFFIXES.items() if flags & flag), "")
        known = kind in _CUDA_KINDS and 10 <= version < 1000
        self._gpu_code.add(f"{_CUDA_KINDS[kind]}_{version}{suffix}" if known else UNREAD_CUDA)
        self._left_in_fatbin -= length
        return length

    def _find_rocm(self, chunk: bytes) -> None:
        for found in re.finditer(rb"[_C]", chunk[::_BUNDLE_ALIGNMENT]):
            at = found.start() * _BUNDLE_ALIGNMENT
            if _COMPRESSED_BUNDLE.match(chunk, at):
                self._gpu_code.add(UNREAD_ROCM)
            elif chunk.startswith(_BUNDLE, at) and chunk[at + 25 : at + 32] == bytes(7):
                self._gpu_code |= _bundle_targets(chunk[at : at + _BUNDLE_HEADER])


def _bundle_targets(header: bytes) -> set[str]:
    """List the GPUs of a Clang offload bundle, plus UNREAD_ROCM if an entry names none."""
    targets = _AMD_TARGET.findall(header)
    unread = {UNREAD_ROCM} if len(targets) < header[len(_BUNDLE)] - 1 else set()
    return {target.decode() for target in targets} | unread


def _loose_gpu_code(path: str, first: bytes) -> set[str]:
    """Return the architectures of a standalone GPU code file, such as a cubin."""
    if (machine := _elf_machine(first)) == _ELF_CUDA and len(first) >= 64:
        return {f"sm_{first[49] if first[8] >= 8 else first[48]}"}  # By the ELF's ABI version.
    if machine == _ELF_AMDGPU:
        return {target.decode() for target in _AMD_TARGET.findall(first)} or {UNREAD_ROCM}
    return {marker} if (marker := _UNREAD_FILES.get(path.rpartition(".")[2])) else set()


def _elf_machine(first: bytes) -> int | None:
    if not first.startswith(_ELF):
        return None
    return int.from_bytes(first[18:20], "big" if first[5:6] == b"\2" else "little")


def _platform(first: bytes) -> Platform | None:
    """Read a binary's system and CPUs from its header. Returns None if they are unknown."""

    def little(at: int, size: int = 4) -> int:
        return int.from_bytes(first[at : at + size], "little")

    if first.startswith(_PE) and first.startswith(b"PE\0\0", little(60)):
        system, cpus = "win", [_PE_CPUS.get(little(little(60) + 4, 2))]
    elif first.startswith(_MACH_O):
        system, cpus = "mac", [_MACH_O_CPUS.get(little(4))]
    elif first.startswith(_MACH_O_FAT):
        starts = range(8, 8 + 20 * min(int.from_bytes(first[4:8], "big"), 8), 20)
        kinds = (int.from_bytes(first[at : at + 4], "big") for at in starts)
        system, cpus = "mac", [*map(_MACH_O_CPUS.get, kinds)]
    else:
        system, cpus = "linux", [_ELF_CPUS.get(_elf_machine(first) or 0)]
    return Platform(system, tuple(filter(None, cpus))) if any(cpus) else None
