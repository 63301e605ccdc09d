import io
import tarfile
from datetime import UTC, datetime, timedelta

import pytest

from bot.errors import BadInput, Refused, Unavailable
from bot.index.staging import clean_staging
from bot.sandbox.wheels import make_wheel
from bot.store.urls import open_store
from tests.support.http_stub import serving
from tests.support.releases import NEW, OLD

TOMORROW = datetime.now(UTC) + timedelta(days=1)


def test_each_attempt_cell_and_family_has_a_prefix_of_its_own(local):
    dist = local.build()
    changes = [{}, {"run_attempt": 2}, {"families": ["gfx94X"]}]
    changes += [{"ref": ref} for ref in ("release-2.14", "Release/2.14", "../..", "é" * 300)]
    manifests = [local.stage(dist, run_id=7, **change) for change in changes]
    assert len({manifest.location.lower() for manifest in manifests}) == len(changes)
    assert all(manifest.is_inside(local.staging) for manifest in manifests)


def test_a_test_job_gets_the_whole_build_and_its_dependencies_from_one_index(site):
    site.add_foreign("rocm-sdk-core", "10.1.dev0+abc")
    site.add_foreign("rocm", "10.1", extras={"libraries": ["rocm-sdk-core==10.1.dev0+abc"]})
    site.promote(site.staged("9.0.0+rocm1", packages=["torch", "torchaudio"]))
    dist = site.build(requires=["rocm[libraries]==10.1"])

    manifest = site.stage(dist, dependency_index=site.release.public_url)

    got = site.pip("torch[device-gfx1100]", index=manifest.index_url)
    assert (got["torch"], got["rocm-sdk-core"], len(got)) == (NEW, "10.1.dev0+abc", 5)
    with pytest.raises(Refused, match="torchaudio"):
        site.pip("torchaudio", index=manifest.index_url)


def test_a_wheel_that_the_build_lacks_is_not_taken_from_an_earlier_run(local):
    local.promote(local.staged())
    dist = local.build(salt="rebuilt")
    next(dist.glob("*gfx110x*")).unlink()
    manifest = local.stage(dist, dependency_index=local.release.public_url)
    with pytest.raises(Refused, match="gfx110x"):
        local.pip("torch[device-gfx1100]", index=manifest.index_url)


def test_the_requirements_of_a_source_distribution_are_followed(local):
    info, sdist = b"Name: rocm\nVersion: 10.1\nRequires-Dist: rocm-sdk-core==10.1\n", io.BytesIO()
    with tarfile.open(fileobj=sdist, mode="w:gz") as archive:
        entry = tarfile.TarInfo("rocm-10.1/PKG-INFO")
        entry.size = len(info)
        archive.addfile(entry, io.BytesIO(info))
    answers = {
        "/": (403, b""),
        "/rocm/": (200, b'<a href="../rocm-10.1.tar.gz">x</a>'),
        "/rocm-10.1.tar.gz": (200, sdist.getvalue()),
        "/rocm-sdk-core/": (200, b'<a href="rocm_sdk_core-10.1-py3-none-any.whl">x</a>'),
    }
    dist = local.build(requires=["rocm==10.1"])
    with serving(answers) as index:
        manifest = local.stage(dist, dependency_index=index.url)
        answers["/rocm/"] = (503, b"")
        with pytest.raises(Unavailable, match="503"):
            local.stage(dist, dependency_index=index.url)
        with pytest.raises(BadInput, match="is no package index"):
            local.stage(local.build(requires=["numpy"]), dependency_index=f"{index.url}/typo")
    page = open_store(manifest.location).read("rocm-sdk-core/index.html").data.decode()
    assert f'href="{index.url}/rocm-sdk-core/rocm_sdk_core-10.1' in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"python": "3.13"}, "cannot be installed on linux, Python 3.13"),
        ({"platform": "windows"}, "cannot be installed on windows"),
        ({"python": "latest"}, "not a Python version"),
        ({"python": "2.7"}, "'2.7' is not a Python version"),
        ({"python": "4.12"}, "'4.12' is not a Python version"),
        ({"families": []}, "No family"),
        ({"families": ["../x"]}, "not the name of a family"),
        ({"repository": "acme/.."}, "not a repository"),
        ({"dependency_index": "http://me:secret@127.0.0.1/"}, "without a password"),
    ],
)
def test_bad_arguments_upload_nothing(local, options, cause):
    with pytest.raises(BadInput, match=cause):
        local.stage(local.build(), **options)
    assert open_store(local.staging).walk("") == {}


def test_bad_wheels_are_named(local, tmp_path):
    with pytest.raises(BadInput, match="no wheel in"):
        local.stage(tmp_path / "absent")
    dist = local.build()
    stale = make_wheel(dist, "torch", OLD)
    with pytest.raises(BadInput, match="both staged"):
        local.stage(dist)
    renamed = stale.rename(dist / "apex-1.0-py3-none-any.whl")
    with pytest.raises(BadInput, match="METADATA describes torch"):
        local.stage(dist)
    renamed.write_bytes(b"half a file")
    with pytest.raises(BadInput, match=r"apex-1\.0.* is not a valid wheel"):
        local.stage(dist)


@pytest.mark.parametrize("suffix", ["", "/{family}"])
def test_cleaning_removes_only_old_builds_of_this_repository(site, suffix):
    store = open_store(site.staging)
    site.staging = site.staging.rstrip("/") + suffix
    dist, folder = site.build(), "gfx110X/" if suffix else ""
    site.stage(dist, run_id=12)
    site.stage(dist, run_id=1, repository="acme/wheels-two")
    for key in ("acme/wheels/2026/torch/index.html", "acme/wheels/1/torch/x.whl", "nightly/x.whl"):
        store.put(folder + key, b"a release")
    others = set(store.walk(""))
    assert site.stage(dist, run_id=1).is_inside(site.staging)

    assert clean_staging(site.staging, "Acme/wheels", TOMORROW - timedelta(days=2), []) == []
    assert clean_staging(site.staging, "Acme/wheels", TOMORROW, [12]) == [1]
    assert set(store.walk("")) == others


def test_a_damaged_member_is_found_before_any_upload(local):
    dist = local.build()
    wheel = make_wheel(dist, "triton", "3.0", salt="intact")
    wheel.write_bytes(wheel.read_bytes().replace(b"intact", b"broken"))
    with pytest.raises(BadInput, match=r"triton-3\.0.* is not a valid wheel: Bad CRC"):
        local.stage(dist)
    assert open_store(local.staging).walk("") == {}


def test_the_manifest_lists_the_builds_own_projects_that_each_extra_pulls_in(local, tmp_path):
    dist = tmp_path / "dist"
    extras = {
        "Device_A": ["Kernels.A==1", "triton", "numpy"],
        "device-b": ["kernels-b[Tuned_Up]"],
        "all": ["host[device-a,device-b]"],
        "loop": ["host[loop]", "kernels-b"],
        "dev": ["ruff==0.11.6", "triton"],
    }
    make_wheel(dist, "host", "1", requires=["triton"], extras=extras)
    make_wheel(dist, "triton", "1", requires=["runtime"])
    on_windows = 'tuning; sys_platform == "win32"'
    make_wheel(dist, "kernels-a", "1", requires=["host", "shared", "runtime", on_windows])
    make_wheel(dist, "kernels-b", "1", extras={"tuned-up": ["tuning"]})
    for project in ("runtime", "shared", "tuning"):
        make_wheel(dist, project, "1")

    def staged(**cell):
        return {file.name.split("-")[0]: file.extras for file in local.stage(dist, **cell).files}

    assert staged()["host"] == {
        "device-a": ("kernels-a", "shared"),
        "device-b": ("kernels-b", "tuning"),
        "all": ("kernels-a", "kernels-b", "shared", "tuning"),
        "loop": ("kernels-b",),
    }
    assert staged()["triton"] == {}
    assert staged(platform="windows")["host"]["device-a"] == ("kernels-a", "shared", "tuning")
