import hashlib
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from bot.errors import Refused
from bot.index.audit import audit
from bot.index.checks import prepare
from bot.index.records import receipts
from bot.sandbox.clients import isolated_environment
from bot.sandbox.wheels import make_wheel
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from tests.support.releases import CONTENTS, NEW, OLD, PACKAGES, TAG, find_receipts

HOST = f"torch-{NEW}-{TAG}.whl"


class Died(Exception):
    pass


def die_after(count):
    writes = itertools.count(1)

    def after_write(key):
        if next(writes) == count:
            raise Died(key)

    return after_write


@pytest.mark.parametrize("layout", ["flat", "by-project"])
def test_pip_and_uv_install_a_release_from_a_bare_bucket(s3, layout, tmp_path):
    uv = pytest.importorskip("uv").find_uv_bin()
    s3.destination = replace(s3.destination, layout=layout)
    s3.promote(s3.staged(packages=PACKAGES))

    assert set(s3.pip("torch[device-gfx1100]", target=tmp_path / "pip")) == {
        "torch",
        "triton",
        "amd-torch-device-gfx1100",
        "amd-torch-device-gfx110x",
    }
    command = [uv, "pip", "install", "--no-config", "--no-cache", "--no-python-downloads"]
    command += ["--python", sys.executable, "--python-version=3.12", "--python-platform=linux"]
    command += ["--index-url", s3.release.public_url, "--target", tmp_path / "uv"]
    subprocess.run([*command, "torch[device-gfx1100]"], env=isolated_environment(), check=True)
    for client in ("pip", "uv"):
        assert NEW in (tmp_path / client / "amd_torch_device_gfx110x/__init__.py").read_text()


@pytest.mark.slow
def test_an_interrupted_publish_never_exposes_a_partial_build_and_can_be_resumed(site):
    cell = {"packages": ["torch", "torchvision"], "families": ["gfx94X"]}
    old, new = site.staged(OLD, **cell), site.staged(NEW, **cell)
    home, seen = site.destination.home, []
    for count in itertools.count(1):
        site.destination = Destination(f"{home}{count}/", "flat")
        site.promote(old)
        try:
            site.publish(site.prepare(new), "4711-b", after_write=die_after(count), serially=True)
            break
        except Died:
            got = site.pip("torch[device-all]", "torchvision[device-all]")
        (build,) = {version.partition("+")[2] for version in got.values()}
        assert len(got) == 4
        seen.append(build)

        site.publish(site.prepare(new), "4711-b")
        assert len(receipts(site.destination)) == 2
        assert audit(site.destination) == []
    assert seen == sorted(seen)
    assert set(seen) == {"rocm10.1.0a20260820", "rocm10.1.0a20260821"}


def test_publish_writes_draft_wheels_sidecars_then_pages_with_dependencies_first(local):
    keys = []
    local.publish(local.prepare(local.staged(packages=PACKAGES)), after_write=keys.append)
    kinds = [kind for kind, _ in itertools.groupby(key.rpartition(".")[2] for key in keys)]
    assert kinds == ["json", "whl", "metadata", "html", "json"]
    place = {key.removesuffix("/index.html"): number for number, key in enumerate(keys)}
    assert max(place["triton"], place["amd-torch-device-gfx110x"]) < place["torch"]
    assert max(place["torch"], place["amd-torchvision-device-gfx1100"]) < place["torchvision"]


def test_twenty_cells_at_once_lose_no_link(site):
    def cell(minor, python):
        dist = site.build(f"2.{minor}.0+rocm10", python=python)
        make_wheel(dist, "triton", "3.3.1")
        return site.prepare(site.stage(dist, python=python))

    plans = [cell(minor, f"3.{python}") for minor in range(4) for python in range(10, 15)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(site.publish, plans))

    assert len(site.links("torch")) == len(receipts(site.destination)) == 20
    assert len(site.links("triton")) == 1
    assert audit(site.destination) == []


def test_a_crashed_promotion_resumes_after_another_has_changed_the_same_pages(site):
    first, second = site.prepare(site.staged(NEW)), site.prepare(site.staged(OLD))
    with pytest.raises(Died):
        site.publish(first, "1-a", after_write=die_after(2), serially=True)
    site.publish(second)
    assert set(site.pip("torch[device-gfx1100]").values()) == {OLD}

    site.publish(first, "1-a")
    assert set(site.pip("torch[device-gfx1100]").values()) == {NEW}
    assert len(site.links("torch")) == 2
    assert audit(site.destination, deep=True) == []


def test_a_file_overwritten_between_the_checks_and_the_copy_is_refused(site):
    manifest = site.staged()
    plan = site.prepare(manifest)
    open_store(manifest.location).put(HOST, (site.build(salt="x") / HOST).read_bytes())
    with pytest.raises(Refused, match="no longer the file"):
        site.publish(plan)
    assert site.release.stat(HOST) is None
    assert site.links("torch") == []


def test_a_file_released_between_the_checks_and_the_copy_is_never_replaced(site):
    plan = site.prepare(site.staged())
    site.release.put(HOST, b"theirs")
    with pytest.raises(Refused, match="other bytes"):
        site.publish(plan)
    assert site.release.read(HOST).data == b"theirs"


def test_a_repeat_returns_the_first_receipt_and_writes_nothing(site):
    manifest = site.staged()
    first = site.publish(site.prepare(manifest), "1-a")
    assert site.publish(site.prepare(manifest), "1-a", after_write=die_after(1)) == first


def test_odd_names_are_quoted_and_on_their_own_page_only(site):
    dist = site.build(packages=["torch", "torchaudio"])
    odd = make_wheel(dist, "AMD_Odd.Name", "1!1.0+A.b", requires_python=">=3.9,<4")
    site.promote(site.stage(dist))

    assert [link.name for link in site.links("torch")] == [HOST]
    page = site.release.read("amd-odd-name/index.html").data.decode()
    sha256 = hashlib.sha256(odd.read_bytes()).hexdigest()
    assert f'href="../AMD_Odd_Name-1%211.0%2BA.b-py3-none-any.whl#sha256={sha256}"' in page
    assert 'data-requires-python="&gt;=3.9,&lt;4"' in page
    assert site.pip("amd.odd-name") == {"amd-odd-name": "1!1.0+A.b"}


def test_links_and_a_front_page_of_other_pipelines_are_kept(site):
    site.add_foreign("torch", "1.0+cpu")
    site.release.put("index.html", b"<h1>Welcome</h1>")
    (theirs,) = site.links("torch")
    site.promote(site.staged())
    assert site.links("torch")[0] == theirs
    assert site.release.read("index.html").data == b"<h1>Welcome</h1>"


def test_a_link_that_another_pipeline_deleted_is_not_restored_from_the_pages_other_copy(s3):
    gone, kept = s3.add_foreign("torch", "1.0"), s3.add_foreign("torch", "1.1")
    s3.release.delete([f"torch/{gone.name}"])
    s3.release.put("torch/index.html", b"<html></html>")
    s3.promote(s3.staged())
    assert {link.name for link in s3.links("torch")} == {kept.name, HOST}
    assert s3.release.read("torch/").data == s3.release.read("torch/index.html").data


@pytest.mark.parametrize("layout", ["flat", "by-project"])
def test_one_index_for_each_family_ships_all_or_none(site, layout):
    public = site.release.public_url
    site.destination = Destination(site.destination.home + "v2/{family}/", layout)
    whole, other = site.staged(families=["gfx94X"]), site.staged(families=["gfx110X"])
    broken = other.replace(files=other.files[1:])
    both = site.staged(families=["gfx94X", "gfx110X"])

    assert prepare([[whole, broken]], site.destination, CONTENTS).problems[0].code == "incomplete"
    assert prepare([[both]], site.destination, CONTENTS).problems[0].code == "wrong_layout"
    receipt = site.publish(prepare([[whole, other]], site.destination, CONTENTS))

    got = site.pip("torch[device-all]", index=f"{public}v2/gfx94X/")
    assert set(got) == {"torch", "amd-torch-device-gfx942"}
    assert find_receipts(site.destination, HOST) == [receipt]
    assert audit(site.destination) == []


def test_promotion_works_from_a_directory_to_s3_and_from_s3_to_a_directory(local, s3):
    local.scratch = local.scratch / "local"
    s3.promote(local.staged())
    local.promote(s3.staged())
    assert s3.release.read(HOST).data == local.release.read(HOST).data
    assert audit(s3.destination, deep=True) == audit(local.destination, deep=True) == []
