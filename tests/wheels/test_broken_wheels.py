"""Wheels that users could not install are refused at `stage`, and again by the release's checks."""

import subprocess
import zipfile
from unittest.mock import patch

import pytest

from bot.errors import BadInput
from bot.wheels.contents import Contents
from tests.support.binaries import AARCH64, LINUX, elf, mach_o, module, pe, wheel_with
from tests.support.http_stub import serving_folder
from tests.support.installs import Venv

INFO = "ext-1.0.dist-info/"
PURE, ABI3 = "py3-none-any", "cp39-abi3-linux_x86_64"
FOR_311 = "ext/_gemm.cpython-311-x86_64-linux-gnu.so"


def info_named(name):
    return lambda members: [(x.replace(INFO, name), data) for x, data in members.items()]


def scripts(*lines):
    return {INFO + "entry_points.txt": "\n".join(["[console_scripts]", *lines])}


UNINSTALLABLE = {
    "no WHEEL file": {INFO + "WHEEL": None},
    "no RECORD file": {INFO + "RECORD": None},
    "no Wheel-Version": {INFO + "WHEEL": "Root-Is-Purelib: true\n"},
    "no Wheel-Version that": {INFO + "WHEEL": "Wheel-Version: 2.0\n"},
    "WHEEL is not in UTF-8": {INFO + "WHEEL": b"Wheel-Version: 1.0\nGenerator: \xe9\n"},
    "RECORD is not a table": {INFO + "RECORD": "ext/__init__.py,sha256=x,large\n"},
    "'other-1.0.dist-info' names another project": info_named("other-1.0.dist-info/"),
    "several .dist-info folders": {"ext-0.9.dist-info/top_level.txt": "ext"},
    "unsafe to install: '../up.py'": {"../up.py": "x"},
    "unsafe to install: '/": {"/nowhere/ext.py": "x"},
    "two different members": lambda members: [*members.items(), ("ext/__init__.py", b"other")],
    "a file and a folder of one name": {"ext/ops": "x", "ext/ops/add.py": "x"},
    "scheme: 'ext-1.0.data/lib/a.so'": {"ext-1.0.data/lib/a.so": "x"},
    "scheme: 'ext-1.0.data/notes'": {"ext-1.0.data/notes": "x"},
    "scheme: 'ext-1.0.data/scripts/sub/run'": {"ext-1.0.data/scripts/sub/run": "x"},
    "'run' does not name a function": scripts("run = ext"),
    "'go' does not name a function": scripts("go = ext : main"),
    "entry_points.txt is invalid": scripts("run"),
    "'python3' would overwrite": scripts("python3 = ext:main"),
    "'../run' would overwrite": scripts("../run = ext:main"),
    "'python' would overwrite": {"ext-1.0.data/scripts/python": "#!python\n"},
}
ODD_BUT_SOUND = {
    "a later minor format": {INFO + "WHEEL": "Wheel-Version: 1.9\n"},
    "a folder in another spelling": info_named("Ext-1.0.0.dist-info/"),
    "a vendored project": {"ext/_vendor/six-1.dist-info/METADATA": "Name: six"},
    "one member twice": lambda members: [*members.items(), next(iter(members.items()))],
    "a RECORD that lists little": {INFO + "RECORD": f"{INFO}RECORD,,\n"},
    "every scheme": {f"ext-1.0.data/{x}/{x}": "x" for x in ("data", "headers", "scripts")},
    "scripts with spaces": scripts("  run-it = ext.cli:App.main [gpu]", "# a comment"),
    "dots in a name": {"ext/..data/a..b": "x"},
}


def refusals(site, wheel, **cell):
    """What `stage` says, and what the release's checks say if an older client staged the wheel."""
    with pytest.raises(BadInput) as at_stage:
        site.stage(wheel.parent, **cell)
    assert not (site.scratch / "staging").exists()
    with (
        patch("bot.index.dist.set_problems", return_value=iter(())),
        patch("bot.index.staging.check_wheels"),
    ):
        manifest = site.stage(wheel.parent, **cell)
    [problem] = site.prepare(manifest, contents=Contents()).problems
    return str(at_stage.value), problem.message


def is_released(site, wheel, **cell):
    receipt = site.promote(site.stage(wheel.parent, **cell), contents=Contents())
    return [file.name for file in receipt.cells[0].files] == [wheel.name]


def installers_that_refuse(wheel, tmp_path):
    """uv checks more as it downloads than it does of a local file."""
    with serving_folder(wheel.parent) as url:
        for name, *options in (["uv", "--no-offline"], ["pip"]):
            try:
                getattr(Venv.create(tmp_path / name), name)(*options, url + wheel.name)
            except subprocess.CalledProcessError:
                yield name


@pytest.mark.parametrize("fault", UNINSTALLABLE)
def test_a_wheel_that_an_installer_refuses_is_refused(local, tmp_path, fault):
    wheel = wheel_with(tmp_path / "dist", UNINSTALLABLE[fault])
    assert all(fault in message for message in refusals(local, wheel))


@pytest.mark.parametrize("version", ["0.9", "1.0.post1", "1.0rc1"])
def test_a_dist_info_of_another_version_is_refused(local, tmp_path, version):
    wheel = wheel_with(tmp_path / "dist", info_named(f"ext-{version}.dist-info/"))
    assert all("another project or version" in message for message in refusals(local, wheel))


@pytest.mark.slow
@pytest.mark.parametrize("fault", UNINSTALLABLE)
def test_pip_or_uv_does_refuse_it(tmp_path, fault):
    wheel = wheel_with(tmp_path / "dist", UNINSTALLABLE[fault], tag=PURE)
    assert any(installers_that_refuse(wheel, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("oddity", ODD_BUT_SOUND)
def test_an_odd_wheel_that_both_install_is_released(local, tmp_path, oddity):
    wheel = wheel_with(tmp_path / "dist", ODD_BUT_SOUND[oddity], tag=PURE)
    assert not any(installers_that_refuse(wheel, tmp_path))
    assert is_released(local, wheel)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda data: data + b"signature", "data after its end"),
        (lambda data: b"#!/bin/sh\n" + data, "data before its first member"),
        (lambda data: data[:22] + b"\1\0\0\0" + data[26:], "a header that differs"),
    ],
)
def test_an_archive_that_reads_otherwise_from_its_front_is_refused(local, tmp_path, change, fault):
    wheel = wheel_with(tmp_path / "dist", {})
    wheel.write_bytes(change(wheel.read_bytes()))
    with pytest.raises(BadInput, match=fault):
        local.stage(wheel.parent)


def test_a_member_in_bzip2_is_refused(local, tmp_path):
    wheel = wheel_with(tmp_path / "dist", {})
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("ext/table.bin", "x", zipfile.ZIP_BZIP2)
    with pytest.raises(BadInput, match="neither stored nor deflated"):
        local.stage(wheel.parent)


@pytest.mark.parametrize(
    ("tag", "path", "fault"),
    [
        (ABI3, FOR_311, "promises Python 3.9, but"),
        (LINUX, FOR_311, "promises Python 3.12, but"),
        ("py3-none-linux_x86_64", FOR_311.replace("311", "39"), "promises Python 3.10, but"),
        (LINUX, FOR_311.replace("311", "312t"), "can be imported only by 3.12t"),
        (PURE, FOR_311, "promises every platform"),
        (PURE, "ext/libkernels.so.1", "promises every platform"),
        (PURE, "ext/_gemm.pyd", "promises every platform"),
    ],
)
def test_a_tag_that_promises_more_than_the_members_is_refused(local, tmp_path, tag, path, fault):
    wheel = wheel_with(tmp_path / "dist", {path: module("_gemm")}, tag=tag)
    assert all(fault in message and path in message for message in refusals(local, wheel))


@pytest.mark.parametrize(
    ("tag", "members", "requires_python"),
    [
        (ABI3, {FOR_311: elf(b"for torch.ops.load_library")}, None),
        (ABI3, {FOR_311: module("_gemm"), "ext/_gemm.py": "slow = True"}, None),
        (ABI3, {FOR_311: module("_gemm"), "ext/_gemm.abi3.so": module("_gemm")}, None),
        (ABI3, {FOR_311.replace("11", x): module("_gemm") for x in ("11", "12")}, ">=3.11,<3.13"),
        (PURE, {"ext/attach.so": elf(), "ext/attach.dll": pe(0x8664)}, None),
        (PURE, {"ext/Runtime.dll": pe(0x14C), "ext/tests/sample.so": elf()}, None),
        (LINUX, {"ext/_c.so": elf(), "ext/cross/_c.so": elf(machine=AARCH64)}, None),
    ],
)
def test_a_tag_that_holds_is_released(local, tmp_path, tag, members, requires_python):
    wheel = wheel_with(tmp_path / "dist", members, tag=tag, requires_python=requires_python)
    assert is_released(local, wheel)


@pytest.mark.parametrize(
    ("platform", "tag", "library", "fault"),
    [
        ("linux-aarch64", "manylinux_2_28_aarch64", elf(), "linux arm64, but .* linux x86_64"),
        ("macos", "macosx_11_0_universal2", mach_o("arm64"), "mac x86_64, but .* mac arm64"),
        ("windows-arm64", "win_arm64", pe(0x8664), "win arm64, but .* win x86_64"),
        ("macos", "macosx_11_0_arm64", elf(machine=AARCH64), "mac arm64, but .* linux arm64"),
        ("macos", "macosx_11_0_universal2", mach_o("x86_64", "arm64"), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_promised_cpu_needs_a_library(local, tmp_path, platform, tag, library, fault):
    wheel = wheel_with(tmp_path / "dist", {"ext/_c.abi3.so": library}, tag=f"cp39-abi3-{tag}")
    if fault is None:
        assert is_released(local, wheel, platform=platform)
        return
    with pytest.raises(BadInput, match=fault):
        local.stage(wheel.parent, platform=platform)


@pytest.mark.parametrize(
    ("requires", "fault"),
    [
        (["triton @ file:///build/triton-3.0-py3-none-any.whl"], "only the build machine"),
        (["triton @ git+file:///build/triton"], "only the build machine"),
        (["triton @ ../triton"], "only the build machine"),
        (["triton @ http://127.0.0.1:8080/triton.whl"], "only the build machine"),
        (["ext[gpu] @ https://wheels.example/ext.whl"], "ext by URL"),
        (["torch>=2.14,<2.13"], "which no version meets"),
        (["torch==2.13.*", "torch==2.14.0; sys_platform == 'linux'"], "which no version meets"),
    ],
)
def test_a_requirement_that_no_user_can_meet_is_refused(local, tmp_path, requires, fault):
    wheel = wheel_with(tmp_path / "dist", {}, requires=requires)
    with pytest.raises(BadInput, match=fault):
        local.stage(wheel.parent)


def test_only_the_policy_knows_that_a_project_named_by_url_is_the_workflows_own(local):
    manifest = local.one(requires=["ext-kernels @ https://wheels.example/k.whl"])
    assert not local.prepare(manifest, contents=Contents(["ext"])).problems
    [problem] = local.prepare(manifest, contents=Contents(["ext"], ["ext-*"])).problems
    assert "ext-kernels by URL" in problem.message


def test_requirements_for_different_machines_do_not_conflict(local, tmp_path):
    requires = ["numpy<2; python_version < '3.10'", "numpy>=2; python_version >= '3.10'"]
    wheel = wheel_with(tmp_path / "dist", {}, requires=requires, extras={"old": ["numpy<1.20"]})
    assert is_released(local, wheel)
