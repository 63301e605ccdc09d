"""`stage` records each wheel's GPU code, and a family that none of it runs on is refused."""

import random
import shutil
import subprocess

import pytest

from bot.errors import BadInput
from bot.wheels.binaries import Binaries
from bot.wheels.contents import Contents
from bot.wheels.gpu_code import UNREAD_CUDA, UNREAD_ROCM, devices_without_code
from tests.support.binaries import AMDGPU, bundle, elf, fatbin, wheel_with

TARGETS = ("compute_90a", "compute_120", "sm_80", "sm_90a", "sm_100f")


def code_of(data, path="ext/_c.so", chunk=4096):
    watch = (binaries := Binaries()).watcher(path)
    for start in range(0, len(data), chunk):
        watch(data[start : start + chunk])
    return binaries.gpu_code


def generated(tmp_path):
    return elf(fatbin(*TARGETS[:2]), fatbin(*TARGETS[2:]))


def compiled(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void twice(float *x) { *x *= 2; }")
    targets = [f"-gencode=arch=compute_{x.partition('_')[2]},code={x}" for x in TARGETS]
    command = ["nvcc", "-shared", "-Xcompiler=-fPIC", *targets, "k.cu", "-o", "k.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    return (tmp_path / "k.so").read_bytes()


BY_NVCC = [pytest.param(compiled, marks=pytest.mark.slow)] if shutil.which("nvcc") else []


@pytest.mark.parametrize("make", [generated, *BY_NVCC])
def test_the_manifest_and_the_receipt_name_the_architectures(local, tmp_path, make):
    wheel = wheel_with(tmp_path / "dist", {"ext/_c.so": make(tmp_path)})
    manifest = local.stage(wheel.parent, families=["sm80", "sm90", "sm103", "sm121"])
    receipt = local.promote(manifest, contents=Contents())
    assert manifest.files[0].gpu_code == receipt.cells[0].files[0].gpu_code == TARGETS


@pytest.mark.parametrize(
    ("library", "families", "lacking", "has"),
    [
        (fatbin("sm_80", "sm_86"), ["sm80", "sm90"], "sm90", "sm_80, sm_86"),
        (fatbin("sm_90", "compute_90"), ["sm80"], "sm80", "compute_90, sm_90"),
        (bundle("gfx90a:xnack-", "gfx1100"), ["gfx94X-dcgpu"], "gfx94x", "gfx90a, gfx1100"),
        (fatbin("sm_90"), ["gfx1151"], "gfx1151", "sm_90"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_family_without_code_is_refused(local, tmp_path, library, families, lacking, has):
    wheel = wheel_with(tmp_path / "dist", {"ext/_c.so": elf(library)})
    with pytest.raises(BadInput, match=f"{families[-1]}, but .* runs on {lacking}. It has {has}"):
        local.stage(wheel.parent, families=families)
    assert not (tmp_path / "staging").exists()


def test_a_release_needs_gpu_code_for_every_device_of_the_family(local, tmp_path):
    wheel = wheel_with(tmp_path / "dist", {"ext/_c.so": elf(bundle("gfx1100"))})
    manifest = local.stage(wheel.parent, families=["gfx110X"])
    contents = Contents(devices={"gfx110X": ["gfx1100", "gfx1101"]})
    [problem] = local.prepare(manifest, contents=contents).problems
    assert (problem.code, "runs on gfx1101." in problem.message) == ("no_gpu_code", True)


def test_gpu_code_of_a_cells_wheels_counts_together(local, tmp_path):
    for project in ("sm_80", "sm_90"):
        wheel_with(tmp_path / "dist", {f"{project}/_c.so": elf(fatbin(project))}, project)
    manifest = local.stage(tmp_path / "dist", families=["sm80", "sm90"])
    assert not local.prepare(manifest, contents=Contents()).problems


def test_a_shared_wheel_need_not_have_gpu_code_for_every_family(local, tmp_path):
    wheel = wheel_with(tmp_path / "dist", {"ext/k.fatbin": fatbin("sm_90")}, tag="py3-none-any")
    manifest = local.stage(wheel.parent, platform="any", python="any", families=["sm80", "sm90"])
    assert manifest.gpu_code == {"sm_90"}


@pytest.mark.parametrize(
    "path", ["ext.libs/libnvjpeg-d896.so.13", "ext/lib/cupti/libcheckpoint.so", "cublas64_12.dll"]
)
def test_gpu_code_in_a_bundled_vendor_library_does_not_count(path):
    assert code_of(elf(fatbin("sm_90")), path) == set()


@pytest.mark.parametrize(
    ("path", "data", "code"),
    [
        ("_c.so", elf(b"CCOB\3\0\1\0 compressed"), {UNREAD_ROCM}),
        ("_c.so", elf(bundle("gfx942", "amdgcnspirv")), {"gfx942", UNREAD_ROCM}),
        ("_c.so", elf(bundle("gfx11-generic")), {"gfx11-generic"}),
        ("_c.so", elf(fatbin("sm_80", "lto_90")), {"sm_80", UNREAD_CUDA}),
        ("_c.so", elf(fatbin("sm_80")[:16] + b"\xff" * 64), {UNREAD_CUDA}),
        ("_c.so", elf(b"__CLANG_OFFLOAD_BUNDLE__ is only mentioned"), set()),
        ("k.hsaco", elf(b"amdgcn-amd-amdhsa--gfx950", machine=AMDGPU), {"gfx950"}),
        ("k.fatbin", fatbin("sm_75"), {"sm_75"}),
        ("k.kpack", b"KPAK", {UNREAD_ROCM}),
        ("k.ptx", b".version 9.0", {UNREAD_CUDA}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_form_of_gpu_code_is_detected(path, data, code):
    assert code_of(data, path, chunk=8192) == code


@pytest.mark.parametrize(
    ("code", "runs_on", "not_on"),
    [
        ("sm_80", "sm80 sm86 sm_89", "sm75 sm90"),
        ("sm_86", "sm86 sm89", "sm80"),
        ("compute_80", "sm80 sm90 sm120", "sm75"),
        ("sm_100a", "sm100 sm100a", "sm103"),
        ("compute_90a", "sm90", "sm100"),
        ("compute_100f", "sm100 sm103", "sm120"),
        ("gfx942", "gfx942 gfx94X-dcgpu", "gfx950 gfx90a"),
        ("gfx11-generic", "gfx1100 gfx1151 gfx110X-all", "gfx1201"),
        ("gfx9-generic", "gfx900 gfx906 gfx90X", "gfx908 gfx90a gfx942"),
        ("gfx9-4-generic", "gfx94X gfx950", "gfx906 gfx90a"),
        ("gfx10-3-generic", "gfx1030 gfx103X", "gfx1010"),
        (UNREAD_CUDA, "sm50 sm120", "gfx942"),
        (UNREAD_ROCM, "gfx942", "sm90"),
        ("sm_50", "h100 cpu wheels wasm32", "hopper-sm90"),
    ],
)
def test_gpu_code_serves_only_compatible_devices(code, runs_on, not_on):
    names = f"{runs_on} {not_on}".split()
    assert [x for x in names if devices_without_code([code], x, ())] == not_on.split()
    assert not any(devices_without_code([], x, ()) for x in names)


def test_fat_binaries_are_found_wherever_the_chunks_end():
    for seed in range(200):
        rng, data, wanted = random.Random(seed), elf(), set()
        for _ in range(rng.randrange(4)):
            targets = rng.sample(TARGETS, rng.randint(1, 3))
            data += rng.randbytes(rng.randrange(900)) + fatbin(*targets, payload=rng.randrange(900))
            wanted.update(targets)
        assert code_of(data, chunk=512) == wanted, seed
