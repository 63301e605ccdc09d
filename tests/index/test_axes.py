"""Stores with an index for each value of an axis."""

from datetime import UTC, datetime, timedelta

import pytest

from bot.errors import BadInput
from bot.index.audit import audit
from bot.index.pages import Pages
from bot.index.repair import repair_links
from bot.index.staging import clean_staging
from bot.index.yanks import set_yanked
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from tests.support.releases import NOW, find_receipts

CELLS = [("linux-x86_64", "126"), ("linux-x86_64", "130"), ("windows", "130")]


def test_one_promotion_covers_an_index_for_each_value(site):
    staging = site.staging.rstrip("/")
    site.staging = staging + "/cu{cuda}/{platform}"
    site.destination = Destination(site.release.url + "{platform}/cu{cuda}", "by-project")
    manifests = [site.one(platform=p, axes={"cuda": c}, salt=p + c, run_id=1) for p, c in CELLS]
    assert all(each.is_inside(site.staging) for each in manifests)
    assert not manifests[0].replace(axes={"cuda": "130"}).is_inside(site.staging)

    receipt = site.promote(*manifests, contents=Contents())

    pages, folders = Pages(site.release), [f"{p}/cu{c}/ext/" for p, c in CELLS]
    links = [link for folder in folders for link in pages.links(folder)]
    assert [link.sha256 for link in links] == [each.files[0].sha256 for each in manifests]
    assert find_receipts(site.destination, links[0].name) == [receipt]

    site.release.delete(pages.store.page_keys(folders[1]))
    assert [each.code for each in audit(site.destination)] == ["missing_link"]
    repair_links(site.destination, {folders[1]: [links[1].name]})
    assert (pages.links(folders[1]), audit(site.destination)) == (links[1:2], [])

    set_yanked(site.destination, receipt.id, True, actor="ada", reason="bad", at=NOW)
    assert [link.yanked for folder in folders for link in pages.links(folder)] == ["bad"] * 3

    tomorrow, store = datetime.now(UTC) + timedelta(days=1), open_store(staging)
    clean_staging(site.staging, "acme/wheels", tomorrow, [], keep=[manifests[2].location])
    assert {key.split("/acme")[0] for key in store.walk("")} == {"cu130/windows"}
    assert clean_staging(site.staging, "acme/wheels", tomorrow, []) == [1]
    assert store.walk("") == {}


def test_each_axis_value_gets_its_own_staging_path_and_no_axes_keeps_the_old_path(local):
    axes = [{}, {"cuda": "126"}, {"cuda": "130"}, {"rocm": "126"}]
    labels = [local.one(axes=each, run_id=1).location.split("/")[-2] for each in axes]
    assert len(set(labels)) == len(axes)
    assert labels[0] == "linux-3.12-release-2.14-gfx110X-c916da9ef96c"


@pytest.mark.parametrize("axes", [{}, {"cuda": "../x"}, {"cuda": ".."}, {"cuda": "{cuda}"}])
def test_a_path_needs_a_safe_value_for_each_placeholder(local, axes):
    local.destination = Destination(local.release.url + "{cuda}/", "flat")
    (problem,) = local.prepare(local.one(axes=axes), contents=Contents()).problems
    assert problem.code == "wrong_layout"
    local.staging += "/{cuda}/"
    with pytest.raises(BadInput, match="--axis cuda=VALUE"):
        local.one(axes=axes)


@pytest.mark.parametrize(
    ("store", "url", "path"),
    [
        ("{platform}/cu{cuda}", "{cuda}/{platform}", "/130/linux-arm64/"),
        ("{cuda}-{platform}", "whl/{cuda}-{platform}", "/whl/130-linux-arm64/"),
    ],
)
def test_the_cdn_path_has_the_values_where_the_url_has_them(store, url, path):
    where = Destination(f"s3://bucket/x/{store}/", "flat", f"http://127.0.0.1/{url}/")
    assert where.public_path(where.index({"platform": "linux-arm64", "cuda": "130"})) == path
