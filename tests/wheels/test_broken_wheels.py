"""Wheels that users could not install are refused at `stage`, and again by the release's checks."""

import io
import subprocess
import time
import zipfile
from unittest.mock import patch

import pytest

from bot.errors import BadInput
from bot.wheels.contents import Contents
from tests.support.binaries import AARCH64, LINUX, elf, mach_o, module, pe, wheel_with
from tests.support.http_stub import serving_folder
from tests.support.installs import Venv

INFO = "ext-1.0.dist-info/"
METADATA = b"Metadata-Version: 2.1\nName: ext\nVersion: 1.0\n"
PURE, ABI3 = "py3-none-any", "cp39-abi3-linux_x86_64"
FOR_311 = "ext/_gemm.cpython-311-x86_64-linux-gnu.so"
FOR_312 = FOR_311.replace("311", "312")
MANYLINUX, MUSLLINUX = "cp312-cp312-manylinux_2_28_x86_64", "cp312-cp312-musllinux_1_2_x86_64"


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
    "'pypy' would overwrite": {"ext-1.0.data/data/bin/pypy": "x"},
    "'sub/run' would overwrite": scripts("sub/run = ext:main"),
    "'both' does not name": scripts("both = ext", "[gui_scripts]", "both = ext:main"),
    "invalid at 'run = ext:b'": scripts("run = ext:a", "run = ext:b"),
    "invalid at '; a comment'": scripts("; a comment"),
    "METADATA is not in UTF-8": {INFO + "METADATA": METADATA + b"Author: Jos\xe9\n"},
    "its RECORD is not": {INFO + "RECORD": "ext/__init__.py,,\r\r\n"},
    "has no Wheel-Version": {INFO + "WHEEL": "wheel-version: 1.0\n"},
    "folders: 'ext-1.0.dist-info', 'x.dist-info'": {"x.dist-info": "x"},
    "too long to install": {"ext/" + "a" * 256: "x"},
    "of one name: 'ext/__init__.py'": {"./ext/__init__.py": "other"},
    "a folder of one name: 'ext'": {"ext-1.0.data/purelib/ext": "x"},
    "scheme: 'ext-1.0.data/lib/'": {"ext-1.0.data/lib/": ""},
    "scheme: 'ext-1.0.data/scripts/sub/'": {"ext-1.0.data/scripts/sub/": ""},
}
ODD_BUT_SOUND = {
    "a later minor format": {INFO + "WHEEL": "Wheel-Version: 1.9\n"},
    "a folder in another spelling": info_named("Ext-1.0.0.dist-info/"),
    "a vendored project": {"ext/_vendor/six-1.dist-info/METADATA": "Name: six"},
    "one member twice": lambda members: [*members.items(), next(iter(members.items()))],
    "a RECORD that lists little": {INFO + "RECORD": f"{INFO}RECORD,,\n"},
    "every scheme": {f"ext-1.0.data/{x}/{x}": "x" for x in ("data", "headers", "scripts")},
    "scripts with spaces": scripts("  run-it = ext.cli:App.main [gpu]", "# a comment"),
    "entries for folders": {f"ext-1.0.data/{x}": "" for x in ("", "scripts/", "data/", "data/a/")},
    "a replacement character": {INFO + "METADATA": METADATA + "\n\ufffd".encode()},
    "a RECORD from Windows": {INFO + "RECORD": f"{INFO}RECORD,,\r\n"},
    "a RECORD with a further column": {INFO + "RECORD": f"{INFO}RECORD,,,\n"},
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


def test_scripts_under_a_heading_with_spaces_are_checked_too(local, tmp_path):
    members = {INFO + "entry_points.txt": "[ console_scripts ]\nrun = ext"}
    wheel = wheel_with(tmp_path / "dist", members)
    assert all("'run' does not name a function" in message for message in refusals(local, wheel))


@pytest.mark.parametrize("version", ["0.9", "1.0.post1", "1.0rc1"])
def test_a_dist_info_of_another_version_is_refused(local, tmp_path, version):
    wheel = wheel_with(tmp_path / "dist", info_named(f"ext-{version}.dist-info/"))
    assert all("another project or version" in message for message in refusals(local, wheel))


@pytest.mark.slow
@pytest.mark.parametrize("fault", UNINSTALLABLE)
def test_pip_or_uv_really_refuses_each_uninstallable_wheel(tmp_path, fault):
    wheel = wheel_with(tmp_path / "dist", UNINSTALLABLE[fault], tag=PURE)
    assert any(installers_that_refuse(wheel, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("oddity", ODD_BUT_SOUND)
def test_an_odd_wheel_that_pip_and_uv_install_is_released(local, tmp_path, oddity):
    wheel = wheel_with(tmp_path / "dist", ODD_BUT_SOUND[oddity], tag=PURE)
    assert not any(installers_that_refuse(wheel, tmp_path))
    assert is_released(local, wheel)


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zipped(data, to=io.BytesIO, method=zipfile.ZIP_DEFLATED, more=(), zip64=False):
    """The same members in a new archive. One that is written to a `Pipe` has data descriptors."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := to(), "w", method) as new:
        for name, content in [*((x, old.read(x)) for x in old.namelist()), *more]:
            with new.open(name, "w", force_zip64=zip64) as member:
                member.write(content)
    return out.getvalue()


MISREAD = [
    (lambda data: data + b"signature", "data after its end"),
    (lambda data: data[:-2] + b"\4\0PK\3\4", "data after its end"),
    (lambda data: b"#!/bin/sh\n" + data, "data before its first member"),
    (lambda data: data[:8] + b"\0" + data[9:], "a header that differs"),
    (lambda data: data[:14] + b"\1\0\0\0" + data[18:], "a header that differs"),
    (lambda data: data[:22] + b"\1\0\0\0" + data[26:], "a header that differs"),
    (lambda data: zipped(data, Pipe).replace(b"PK\7\x08", b"PK\7\x09", 1), "a header that differs"),
    (lambda data: data[:-14] + b"\x63\0\x63\0" + data[-10:], "a wrong count"),
    (lambda data: zipped(data, Pipe, zipfile.ZIP_STORED), "an uncompressed member"),
    (lambda data: zipped(data, more=[("ext/ops/", b"x")]), "a folder with contents"),
]


@pytest.mark.parametrize(("change", "fault"), MISREAD)
def test_a_zip_whose_headers_contradict_its_directory_is_refused(local, tmp_path, change, fault):
    wheel = wheel_with(tmp_path / "dist", {})
    wheel.write_bytes(change(wheel.read_bytes()))
    with pytest.raises(BadInput, match=fault):
        local.stage(wheel.parent)


@pytest.mark.slow
@pytest.mark.parametrize(("change", "fault"), MISREAD)
def test_uv_really_refuses_each_inconsistent_zip(tmp_path, change, fault):
    wheel = wheel_with(tmp_path / "dist", {}, tag=PURE)
    wheel.write_bytes(change(wheel.read_bytes()))
    assert "uv" in installers_that_refuse(wheel, tmp_path)


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("to", [io.BytesIO, Pipe])
def test_each_sound_form_of_archive_is_released(local, tmp_path, to, zip64):
    wheel = wheel_with(tmp_path / "dist", {})
    wheel.write_bytes(zipped(wheel.read_bytes(), to, zip64=zip64))
    assert is_released(local, wheel)


@pytest.mark.parametrize(
    "members",
    [scripts(*["junk"] * 200_000), scripts("a" + " " * 200_000 + "b"), {"a/" * 30_000 + "b": "x"}],
    ids=["lines", "spaces", "folders"],
)
def test_an_oversized_listing_is_refused_quickly(local, tmp_path, members):
    wheel, start = wheel_with(tmp_path / "dist", members), time.process_time()
    with pytest.raises(BadInput, match=r"invalid|too long"):
        local.stage(wheel.parent)
    assert time.process_time() - start < 1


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
        (MANYLINUX, FOR_312.replace("gnu", "musl"), "promises glibc, where"),
        (MUSLLINUX, FOR_312, "promises musl, where"),
        (PURE, FOR_311, "promises every platform"),
        (PURE, "ext/libkernels.so.1", "promises every platform"),
        (PURE, "ext/_gemm.pyd", "promises every platform"),
    ],
)
def test_a_wheel_tag_broader_than_its_binaries_is_refused(local, tmp_path, tag, path, fault):
    wheel = wheel_with(tmp_path / "dist", {path: module("_gemm")}, tag=tag)
    assert all(fault in message and path in message for message in refusals(local, wheel))


@pytest.mark.parametrize(
    ("tag", "members", "requires_python"),
    [
        (ABI3, {FOR_311: elf(b"for torch.ops.load_library")}, None),
        (ABI3, {FOR_311: module("_gemm"), "ext/_gemm.py": "slow = True"}, None),
        (ABI3, {FOR_311: module("_gemm"), "ext/_gemm.abi3.so": module("_gemm")}, None),
        (ABI3, {FOR_311.replace("11", x): module("_gemm") for x in ("11", "12")}, ">=3.11,<3.13"),
        (MUSLLINUX, {FOR_312.replace("gnu", x): module("_gemm") for x in ("gnu", "musl")}, None),
        (PURE, {"ext/stopwords.so": "iyo\nwaa\n"}, None),
        (PURE, {"ext/attach.so": elf(), "ext/attach.dll": pe(0x8664)}, None),
        (PURE, {"ext/Runtime.dll": pe(0x14C), "ext/tests/sample.so": elf()}, None),
        (LINUX, {"ext/_c.so": elf(), "ext/cross/_c.so": elf(machine=AARCH64)}, None),
    ],
)
def test_a_wheel_whose_libraries_fit_its_tag_is_released(
    local, tmp_path, tag, members, requires_python
):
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
def test_each_cpu_in_the_wheel_tag_needs_a_matching_library(
    local, tmp_path, platform, tag, library, fault
):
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
        (["triton @ https://wheels.example/triton.whl"], "by URL, so uv refuses"),
        (["torch>=2.14,<2.13"], "which no version meets"),
        (["torch==2.13.*", "torch==2.14.0; sys_platform == 'linux'"], "which no version meets"),
    ],
)
def test_a_requirement_that_no_user_can_meet_is_refused(local, tmp_path, requires, fault):
    wheel = wheel_with(tmp_path / "dist", {}, requires=requires)
    with pytest.raises(BadInput, match=fault):
        local.stage(wheel.parent)


@pytest.mark.parametrize("brings_it_in", [True, False])
def test_wheels_that_are_installed_together_must_agree(local, tmp_path, brings_it_in):
    wheel_with(tmp_path / "dist", {}, requires=["torch==2.14.0", *["kernels"] * brings_it_in])
    wheel_with(tmp_path / "dist", {}, "kernels", requires=["torch==2.13.0"])
    if not brings_it_in:
        assert len(local.stage(tmp_path / "dist").files) == 2
        return
    with pytest.raises(BadInput, match=r"ext-1.0.* requires torch==2.13.0,==2.14.0, which no"):
        local.stage(tmp_path / "dist")


def test_a_url_requirement_is_refused_only_if_the_policy_owns_the_project(local, tmp_path):
    extras = {"gpu": ["ext-kernels @ https://wheels.example/k.whl "]}
    manifest = local.stage(wheel_with(tmp_path / "dist", {}, extras=extras).parent)
    assert not local.prepare(manifest, contents=Contents(["ext"])).problems
    [problem] = local.prepare(manifest, contents=Contents(["ext"], ["ext-*"])).problems
    assert "ext-kernels by URL" in problem.message


def test_requirements_for_different_machines_do_not_conflict(local, tmp_path):
    requires = ["numpy<2; python_version < '3.10'", "numpy>=2; python_version >= '3.10'"]
    wheel = wheel_with(tmp_path / "dist", {}, requires=requires, extras={"old": ["numpy<1.20"]})
    assert is_released(local, wheel)
