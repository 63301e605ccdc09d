"""Whether GPU code runs on a device. Code is named as compilers do: sm_90a, compute_80, gfx942."""

import re
from collections.abc import Collection, Iterable, Sequence

UNREAD_CUDA, UNREAD_ROCM = "unread CUDA code", "unread ROCm code"
"""Markers for GPU code of unknown architecture. It is assumed to run on all its vendor's GPUs."""

_CUDA_CODE = re.compile(r"(sm|compute)_(\d+)([af]?)")
_CUDA_DEVICE = re.compile(r"(?<![a-z0-9])sm[_-]?(\d{2,3})[af]?(?![a-z0-9])")
_ROCM_DEVICE = re.compile(r"(?<![a-z0-9])gfx\d{1,2}[0-9a-fx]{2}(?![a-z0-9])")
_ROCM_GENERIC = re.compile(r"gfx(\d+)(?:-(\d))?-generic")
_GFX9_GENERIC = {
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx942", "gfx950"),
}


def devices_without_code(code: Collection[str], family: str, devices: Sequence[str]) -> list[str]:
    """List a family's devices on which none of a build's GPU code runs.

    Without `devices`, they are taken from the family's name. A name without an architecture, such
    as h100, is not checked, and neither is a build without any GPU code.
    """
    names = " ".join(devices or [family]).lower() if code else ""
    cuda = [
        found[0]
        for found in _CUDA_DEVICE.finditer(names)
        if UNREAD_CUDA not in code and not any(_runs_on_cuda(name, int(found[1])) for name in code)
    ]
    rocm = [
        device
        for device in _ROCM_DEVICE.findall(names)
        if UNREAD_ROCM not in code and not any(_runs_on_rocm(name, device) for name in code)
    ]
    return cuda + rocm


def are_of_another_family(gpus: Iterable[str], names: Iterable[str]) -> bool:
    """Whether none of a runner's GPUs belongs to a family, given the family's name and devices.

    Returns False if either the GPUs or the family name no architecture.
    """
    shown, wanted = (" ".join(side).lower() for side in (gpus, names))
    cuda, rocm = _CUDA_DEVICE.findall(shown), _ROCM_DEVICE.findall(shown)
    own_cuda, own_rocm = _CUDA_DEVICE.findall(wanted), _ROCM_DEVICE.findall(wanted)
    fits = [_runs_on_cuda(f"sm_{own}", int(gpu)) for own in own_cuda for gpu in cuda]
    fits += [_runs_on_rocm(gpu, own) for own in own_rocm for gpu in rocm]
    return bool((cuda or rocm) and (own_cuda or own_rocm)) and not any(fits)


def _runs_on_cuda(code: str, device: int) -> bool:
    """Whether CUDA code runs on a device of this compute capability.

    A cubin runs on later minor versions, and PTX on all later versions. The suffix `a` limits code
    to its exact version, and `f` to its major version.
    """
    if not (found := _CUDA_CODE.fullmatch(code)):
        return False
    kind, version, suffix = found[1], int(found[2]), found[3]
    if suffix == "a":
        return device == version
    any_major = kind == "compute" and not suffix
    return device >= version and (any_major or device // 10 == version // 10)


def _runs_on_rocm(code: str, device: str) -> bool:
    """Whether ROCm code runs on a device, in whose name an x stands for any digit (gfx94x)."""
    if code not in _GFX9_GENERIC and (generic := _ROCM_GENERIC.fullmatch(code)):
        major, minor = generic.groups()  # Generic code runs on a whole series.
        return device[3:-2] == major and (not minor or device[-2] in (minor, "x"))
    pattern = "gfx" + device[3:].replace("x", ".")
    return any(re.fullmatch(pattern, target) for target in _GFX9_GENERIC.get(code, [code]))


def in_order(code: Iterable[str]) -> tuple[str, ...]:
    """Deduplicate architectures and sort them by number, so that sm_90 precedes sm_100."""
    return tuple(sorted(set(code), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(4), name)))
