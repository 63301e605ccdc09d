"""Which files of the dependency index a staging index links to."""

import pytest

from bot.errors import Refused
from bot.index.pages import Pages
from bot.store.urls import open_store
from tests.support.releases import TAG, Heard


def offered(manifest, project):
    return [link.name for link in Pages(open_store(manifest.location)).links(f"{project}/")]


@pytest.mark.parametrize("wanted", ["torch==2.8.0", "torch==2.8.0+cu128", "torch", "torch<2.9"])
@pytest.mark.parametrize("version", ["1.0", "1.0+cu128"])
def test_staging_links_a_torch_dependency_that_has_a_local_version(local, wanted, version):
    torch = local.add_foreign("torch", "2.8.0+cu128", tag=TAG, requires=["triton==3+cu128"])
    triton = local.add_foreign("triton", "3+cu128", tag=TAG)
    options = {"dependency_index": local.release.public_url, "report": (heard := Heard())}
    manifest = local.one("ext", version, requires=[wanted], **options)
    assert offered(manifest, "torch") + offered(manifest, "triton") == [torch.name, triton.name]
    assert not any("lacks" in warning for warning in heard.warnings)


def test_a_wheel_built_once_gets_the_dependencies_of_each_python(local):
    tags = [TAG, "cp313-cp313-linux_x86_64", "cp313-cp313t-linux_x86_64", "cp313-cp313-win_amd64"]
    names = [local.add_foreign("torch", "2.8.0", tag=tag).name for tag in tags]
    options = {"requires": ["torch"], "dependency_index": local.release.public_url}
    assert offered(local.one(tag=TAG, **options), "torch") == names[:1]
    assert offered(local.one(tag="cp39-abi3-linux_x86_64", **options), "torch") == names[:2]
    assert offered(local.one(**options), "torch") == names[:3]


@pytest.mark.slow
def test_a_test_that_is_rerun_installs_a_pin_that_appeared_after_staging(local):
    def release_rocm(version):
        local.add_foreign("rocm", version, extras={"libraries": [f"sdk-libraries=={version}"]})
        local.add_foreign("sdk-libraries", version, tag=TAG)

    release_rocm("10.1.0a1")
    options = {"dependency_index": local.release.public_url, "report": (heard := Heard())}
    manifest = local.one(requires=["rocm[libraries]==10.1.0a2"], **options)
    assert "lacks so far. The staging index links to where it will be" in heard.warnings[-1]
    with pytest.raises(Refused, match="rocm"):
        local.pip("ext", index=manifest.index_url)

    release_rocm("10.1.0a2")

    got = local.pip("ext", index=manifest.index_url)
    assert got == {"ext": "1.0", "rocm": "10.1.0a2", "sdk-libraries": "10.1.0a2"}


@pytest.mark.parametrize("other", [None, "11.0"])
def test_a_missing_pin_with_no_earlier_version_gets_a_warning_and_no_link(local, other):
    local.add_foreign("setuptools", "80.0")
    present = [local.add_foreign("rocm", other).name] if other else []
    options = {"dependency_index": local.release.public_url, "report": (heard := Heard())}
    manifest = local.one(requires=["rocm==10.1"], **options)
    assert "re-run the build once it appears" in heard.warnings[-1]
    assert offered(manifest, "rocm") == present
