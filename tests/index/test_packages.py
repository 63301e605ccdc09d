"""Packages as projects really build them: platforms, sdists, pins and flawed metadata."""

import tarfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.errors import BadInput
from bot.gate.evidence import installed_files
from bot.index.audit import audit
from bot.index.yanks import set_yanked
from bot.sandbox.wheels import make_sdist, make_wheel
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.evidence import Installed
from tests.support.http_stub import serving
from tests.support.releases import NOW, Heard

EXT = Contents(["ext"])
X86, ARM = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64"


@pytest.mark.parametrize(
    ("platform", "fitting", "other"),
    [
        ("linux", X86, ARM),
        ("linux-x86_64", "manylinux2014_x86_64.manylinux_2_17_x86_64", ARM),
        ("linux-aarch64", ARM, X86),
        ("linux-arm64", "linux_aarch64", "linux_x86_64"),
        ("ubuntu-24.04-arm", ARM, X86),
        ("windows", "win_amd64", "win_arm64"),
        ("windows-x64", "win_amd64", "win32"),
        ("windows-arm64", "win_arm64", "win_amd64"),
        ("macos", "macosx_14_0_arm64", "macosx_14_0_x86_64"),
        ("macos-arm64", "macosx_11_0_universal2", "macosx_14_0_x86_64"),
        ("darwin-x86_64", "macosx_11_0_universal2", "macosx_14_0_arm64"),
        ("machine-farm", X86, "android_24_x86_64"),
    ],
)
def test_staging_refuses_and_names_a_wheel_for_another_cpu(local, platform, fitting, other):
    make_wheel(dist := local.scratch / "dist", "ext", "1", tag=f"cp39-abi3-{fitting}")
    assert local.stage(dist, platform=platform).files
    stray = make_wheel(dist, "aux", "1", tag=f"py3-none-{other}")
    with pytest.raises(BadInput, match=f"^{stray.name} cannot be installed on {platform}"):
        local.stage(dist, platform=platform)


@pytest.mark.parametrize(
    ("platform", "tag", "machine"),
    [
        ("linux", ARM, "aarch64"),
        ("gpu", "win_arm64", "ARM64"),
        ("macos", "macosx_14_0_x86_64", "x86_64"),
        ("macos-arm64", "any", "arm64"),
        ("linux-arm64", "any", "aarch64"),
    ],
)
def test_markers_take_the_cpu_from_the_platform_name_or_else_the_wheel_tags(
    local, platform, tag, machine
):
    pins = [f"ours==1; platform_machine == '{machine}'", f"x==1; platform_machine != '{machine}'"]
    manifest = local.one(tag=f"py3-none-{tag}", requires=pins, platform=platform)
    (waiting,) = local.prepare(manifest, contents=EXT).waiting
    assert "ours==1" in waiting


def test_a_promotion_checks_the_cpu_again(local):
    manifest = local.one(tag=f"py3-none-{X86}").replace(platform="linux-aarch64")
    assert [each.code for each in local.prepare(manifest, contents=EXT).problems] == ["wrong_cell"]


def test_manylinux_and_musllinux_wheels_ship_together(local):
    dist = local.scratch / "dist"
    names = {
        make_wheel(dist, "ext", "1", tag=f"py3-none-{tag}").name
        for tag in (X86, "musllinux_1_2_x86_64")
    }
    manifest = local.stage(dist)
    page = open_store(manifest.location).read("ext/index.html").data.decode()
    assert all(name in page for name in names)
    local.promote(manifest, contents=EXT)
    assert {link.name for link in local.links("ext")} == names
    make_wheel(dist, "ext", "1", tag="py3-none-linux_x86_64")  # As it was before auditwheel.
    with pytest.raises(BadInput, match="both staged"):
        local.stage(dist)


def test_wheels_of_one_version_with_different_requirements_get_a_warning(local):
    linux = local.one(tag=f"py3-none-{X86}", requires=["numpy", "triton>=3"])
    windows = local.one(tag="py3-none-win_amd64", requires=["numpy"], platform="windows")
    reordered = local.one(tag=f"py3-none-{ARM}", requires=["Triton >= 3", "numpy"])
    (together,) = local.prepare(linux, windows, contents=EXT).warnings
    assert not local.promote(linux, reordered, contents=EXT).warnings
    assert not local.promote(local.one("ext", "2.0"), contents=EXT).warnings
    (later,) = local.promote(windows, contents=EXT).warnings
    for warning in (together, later):
        assert "win_amd64.whl" in warning
        assert "differ in their requirements: triton>=3. uv" in warning.lower()


def test_a_renamed_wheel_is_a_warning_at_stage_and_in_the_receipt(local):
    wheel = make_wheel(local.scratch / "dist", "ext", "1", tag="cp312-cp312-linux_x86_64")
    wheel.rename(wheel.with_name(f"ext-1-cp39-abi3-{X86}.whl"))
    receipt = local.promote(local.stage(wheel.parent, report=(heard := Heard())), contents=EXT)
    assert list(receipt.warnings) == heard.warnings
    assert "has the tag cp312-cp312-linux_x86_64 in its WHEEL" in heard.warnings[0]


def test_a_release_waits_for_base_and_device_pins_but_not_for_dev_extras(local):
    extras = {
        "dev": ["ruff==0.11.6", "ext[docs]"],
        "docs": ["sphinx==8.0"],
        "device-a": ["driver==1", "ext[tuned]"],
        "tuned": ["tables==2"],
    }
    manifest = local.one(requires=["torch==2.8.0"], extras=extras)
    waiting = local.prepare(manifest, contents=replace(EXT, device_extra="device-{device}")).waiting
    assert [each.split()[3] for each in waiting] == ["torch==2.8.0,", "driver==1,", "tables==2,"]
    (problem,) = local.prepare(manifest, contents=replace(EXT, owns=["sphinx"])).problems
    assert "ext[docs] 1.0 needs sphinx==8.0" in problem.message


def test_a_wheel_built_once_needs_its_pins_on_each_tested_python(local):
    pins = ["legacy==1; python_version < '3.12'", "modern==1; python_version >= '3.14'"]
    manifest = local.one(tag=f"cp39-abi3-{X86}", requires=pins)
    assert not local.prepare(manifest, contents=EXT).waiting
    (waiting,) = local.prepare(manifest, contents=replace(EXT, test_pythons=["3.14"])).waiting
    assert "modern==1" in waiting
    again = local.one(tag=f"cp39-abi3-{X86}", python="3.14", salt="again")
    assert "test_python" in local.prepare(manifest, again, contents=EXT).problems[0].message


def test_pins_from_meets_a_pin_and_an_outage_only_delays(local):
    manifest = local.one(requires=["torch==2.8.0", "rocm==10.1"], axes={"cuda": "128"})
    torch = f'<a href="/x/torch-2.8.0%2Bcu128-cp312-cp312-{X86}.whl">x</a>'.encode()
    with serving({"/cu128/torch/": (200, torch), "/all/rocm/": (403, b"")}) as index:
        contents = replace(EXT, pins_from=[index.url + "/cu{cuda}/", index.url + "/all/"])
        plan = local.prepare(manifest, contents=contents)
        assert (len(plan.waiting), plan.outage) == (1, False)
        assert "rocm==10.1" in plan.waiting[0]
        assert f"{index.url}/all/" in plan.waiting[0]

        index.answers["/cu128/rocm/"] = (503, b"")
        plan = local.prepare(manifest, contents=contents)
        assert (plan.problems, plan.outage) == ((), True)
        assert "answered 503" in plan.waiting[0]

        link = b'<a href="http://127.0.0.1:1/other-bucket/rocm-10.1.tar.gz">x</a>'
        index.answers["/all/rocm/"] = (200, link)
        assert local.promote(manifest, contents=contents).files
    plan = local.prepare(manifest, contents=contents)
    assert (plan.problems, plan.outage, len(plan.waiting)) == ((), True, 2)


def with_sdist(site, tag=None, platform="linux", **options):
    dist = make_sdist(site.scratch / f"dist{next(site.numbers)}", "my-ext", "1.0", **options).parent
    if tag:
        make_wheel(dist, "my-ext", "1.0+cu128", tag=f"py3-none-{tag}")
    return site.stage(dist, sdists=True, platform=platform)


def test_an_sdist_alone_is_released_audited_and_yanked(site):
    contents = Contents(["my_ext"])
    receipt = site.promote(with_sdist(site), with_sdist(site, mtime=1), contents=contents)
    (link,) = site.links("my-ext")
    assert (link.name, link.has_sidecar, receipt.warnings) == ("my-ext-1.0.tar.gz", False, ())
    assert [(f.sha256, f.kept) for f in receipt.files] == [(link.sha256, x) for x in (False, True)]
    assert audit(site.destination, deep=True) == []
    (problem,) = site.prepare(with_sdist(site, salt="edited"), contents=contents).problems
    assert problem.code == "conflict"
    set_yanked(site.destination, receipt.id, True, actor="ada", reason="bad", at=NOW)
    assert site.links("my-ext")[0].yanked == "bad"


def test_only_one_of_several_sdists_ships_and_none_counts_as_tested(local):
    windows, linux = with_sdist(local, "win_amd64", "windows", salt="CRLF"), with_sdist(local, X86)
    installed = [
        Installed(project="my-ext", version="1.0", filename=file.name, url="", sha256=file.sha256)
        for file in linux.files
    ]
    proven = installed_files(SimpleNamespace(installed=installed), linux)
    assert [name[-4:] for name in proven] == [".whl"]
    receipt = local.promote(windows, linux, contents=Contents())
    assert "with other contents, which ships" in receipt.warnings[0]
    later = local.promote(with_sdist(local, ARM, mtime=5), contents=Contents())
    assert not later.warnings
    assert len(links := local.links("my-ext")) == 4
    assert {link.sha256 for link in links} >= {file.sha256 for file in linux.files}


def test_a_bad_sdist_is_named_before_any_upload(local):
    sdist = make_sdist(local.scratch / "dist", "ext", "1.0")
    with pytest.raises(BadInput, match="To stage an sdist, give --sdists"):
        local.stage(sdist.parent)
    make_wheel(sdist.parent, "ext", "2.0")
    with pytest.raises(BadInput, match="both staged"):
        local.stage(sdist.parent, sdists=True)
    sdist.write_bytes(sdist.read_bytes()[:200])
    with pytest.raises(BadInput, match="not a valid source distribution"):
        local.stage(sdist.parent, sdists=True)
    assert open_store(local.staging).walk("") == {}
    tarfile.open(sdist, "w:gz").close()
    assert len(local.stage(sdist.parent, sdists=True, report=(heard := Heard())).files) == 1
    assert "there is no sdist" in heard.warnings[0]
