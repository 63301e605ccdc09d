"""Removing old releases from a directory and from MinIO."""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from bot.errors import Unavailable
from bot.index import catalog
from bot.index.audit import audit
from bot.index.ledger import read_receipt, receipt_key
from bot.index.records import publication_of
from bot.index.repair import repair_links
from bot.index.staging import write_page
from bot.index.yanks import check_yank
from bot.store.directory import DirectoryStore
from bot.store.s3 import S3Store
from bot.wheels.contents import Contents
from tests.support.dated_releases import listed, release, staged, stored, yank
from tests.support.examples import assume, iam
from tests.support.releases import s3_site
from tests.support.retention_pass import PassFailed


class Stopped(Unavailable):
    pass


def stop_at(part):
    def after_write(key):
        if part in key:
            raise Stopped

    return after_write


async def test_an_old_release_leaves_and_its_receipt_says_so(site, expire):
    old = release(site, 1, "ext 1 part==1", "part 1")
    release(site, 2, "ext 2")
    release(site, 20, "ext 3")

    await expire(site, 32)

    assert stored(site) == listed(site) == ["ext 2", "ext 3"]
    assert sum(key.endswith(".metadata") for key in site.release.walk("")) == 2
    receipt = read_receipt(site.release, receipt_key(old.id))
    assert (receipt.removal.finished, receipt.removal.release_days) == (True, 30)
    assert [file.removed_at for file in receipt.files] == [receipt.removal.at] * 2
    assert audit(site.destination, deep=True) == audit(site.destination, rebuild=True) == []
    assert listed(site) == ["ext 2", "ext 3"]
    assert (await expire(site, 32)).releases == ()


@pytest.mark.parametrize("salt", ["", "other bytes"])
async def test_a_removed_name_is_never_used_again_even_without_a_catalog(local, salt, expire):
    release(local, 1, "ext 1")
    release(local, 2, "ext 2")
    await expire(local, 99)
    again = staged(local, ["ext 1"], salt)

    for _ in range(2):
        [problem] = local.prepare(again, contents=Contents(keep_released=["ext"])).problems
        assert (problem.code, "never used again" in problem.message) == ("conflict", True)
        local.release.delete(local.release.walk("_wheelgate/catalog"))


async def test_after_a_layout_change_a_shared_file_stays_linked_and_a_removed_name_is_refused(
    local, expire
):
    release(local, 1, "ext 1", "tool 1")
    local.destination = replace(local.destination, layout="by-project")
    release(local, 50, "ext 2", "tool 1")

    await expire(local, 60)

    assert (listed(local), audit(local.destination)) == (["ext 2", "tool 1"], [])
    [problem] = local.prepare(staged(local, ["ext 1"], "other"), contents=Contents()).problems
    assert "never used again" in problem.message


async def test_an_old_release_keeps_only_the_cells_that_have_no_newer_release(local, expire):
    old = release(local, 1, "ext 1", more={"dropped": ["legacy 1"]})
    release(local, 2, "ext 2")

    await expire(local, 99)

    assert stored(local) == listed(local) == ["ext 2", "legacy 1"]
    receipt = read_receipt(local.release, receipt_key(old.id))
    assert [bool(cell.removed_at) for cell in receipt.cells] == [True, False]
    written = []
    await expire(local, 100, after_write=written.append)
    assert written == []

    release(local, 101, "legacy 2", ref="dropped")
    assert (await expire(local, 102)).names == (old.files[1].name,)
    assert stored(local) == ["ext 2", "legacy 2"]


async def test_the_previous_release_is_kept_if_the_newest_is_yanked(local, expire):
    *_, last = (release(local, day, f"ext {day}") for day in (1, 2, 3))
    yank(local, last)

    await expire(local, 99)

    assert stored(local) == ["ext 2", "ext 3"]


@pytest.mark.parametrize("pin", ["kernel==1", "kernel<2", "kernel==1.*;extra=='gpu'"])
async def test_a_kept_releases_transitive_dependencies_stay_until_it_is_removed(local, pin, expire):
    release(local, 1, "base 1", "ext 1", "kernel 0.9")
    release(local, 2, "kernel 1 base==1", "ext 2")
    release(local, 50, f"ext 3 {pin}")

    await expire(local, 60)

    assert stored(local) == listed(local) == ["base 1", "ext 3", "kernel 1"]

    release(local, 61, "ext 4")
    await expire(local, 99)

    assert (stored(local), audit(local.destination)) == (["ext 4"], [])


async def test_a_shared_file_is_removed_with_the_last_release_that_holds_it(local, expire):
    release(local, 1, "ext 1", "tool 1")
    second = release(local, 50, "ext 2", "tool 1")
    release(local, 51, "ext 3")

    await expire(local, 60)

    assert stored(local) == ["ext 2", "ext 3", "tool 1"]
    assert (await expire(local, 61)).releases == ()
    assert check_yank(local.destination, [publication_of(local.destination, second.id)]) == {}

    await expire(local, 99)

    assert (stored(local), audit(local.destination)) == (["ext 3"], [])


async def test_a_shared_file_is_kept_even_if_the_catalog_omits_a_release_that_holds_it(
    local, expire
):
    old = release(local, 1, "ext 1", "tool 7")
    release(local, 50, "ext 2", "tool 7")
    local.release.delete(local.release.walk(catalog.ENTRIES))
    catalog.add(local.release, catalog.entries_of([old]))

    await expire(local, 60)

    assert stored(local) == ["ext 2", "tool 7"]


async def test_files_that_wheelgate_did_not_put_there_stay(site, expire):
    site.destination = replace(site.destination, layout="by-project")
    site.add_foreign("ext", "0.5")
    site.add_foreign("tool", "1", tag="py3-none-any", salt="theirs")
    keeping = Contents(keep_released=["tool"])
    old = release(site, 1, "ext 1", "swapped 1", "tool 1", contents=keeping)
    release(site, 2, "ext 2")
    site.release.put(f"swapped/{old.files[1].name}", b"Someone replaced it.")

    await expire(site, 99)

    assert stored(site) == listed(site) == ["ext 0.5", "ext 2", "swapped 1", "tool 1"]


async def test_on_s3_another_tools_upload_stays_even_with_the_released_bytes(s3, expire):
    name = release(s3, 1, "ext 1").files[0].name
    release(s3, 2, "ext 2")
    s3.release.put(name, s3.release.read(name).data)

    await expire(s3, 99)

    assert stored(s3) == ["ext 1", "ext 2"]


async def test_retention_works_with_an_index_for_each_family(local, expire):
    template = f"{local.destination.store}/{{family}}/"
    local.destination = replace(local.destination, store=template, layout="by-project")
    release(local, 1, "ext 1")
    release(local, 2, "ext 2")

    await expire(local, 99)

    assert stored(local) == ["ext 2"]
    assert [str(link.version) for link in local.links("gfx110X/ext")] == ["2"]
    assert audit(local.destination) == []


async def test_retention_removes_an_unfinished_promotion_only_if_it_is_yanked(local, expire):
    for day in (1, 2):
        with pytest.raises(Stopped):
            release(local, day, f"ext {day}", after_write=stop_at(".metadata"))
    [draft] = local.release.walk("_wheelgate/drafts/1-")
    yank(local, read_receipt(local.release, draft))

    await expire(local, 99)

    assert stored(local) == ["ext 2"]
    assert [each.code for each in audit(local.destination)] == ["unfinished"]


async def test_an_unreadable_receipt_stops_retention(local, expire):
    release(local, 1, "ext 1")
    local.release.put(receipt_key(release(local, 2, "ext 2").id), b"{")

    with pytest.raises(PassFailed, match="unreadable"):
        await expire(local, 99)


async def test_a_receipt_keeps_the_fields_of_a_later_wheelgate(local, expire):
    key = receipt_key(release(local, 1, "ext 1").id)
    release(local, 2, "ext 2")
    document = json.loads(local.release.read(key).data) | {"later": 1}
    local.release.put(key, json.dumps(document).encode())

    await expire(local, 99)

    assert json.loads(local.release.read(key).data)["later"] == 1


async def test_no_repair_links_a_removed_file_and_a_rebuild_drops_a_stale_link(local, expire):
    old = release(local, 1, "ext 1")
    release(local, 2, "ext 2")
    stale = local.links("ext")
    with pytest.raises(PassFailed, match="Stopped"):
        await expire(local, 99, after_write=stop_at("index.html"))

    repair_links(local.destination, {"ext/": [old.files[0].name]})

    assert [each.code for each in audit(local.destination, rebuild=True)] == ["unfinished_removal"]
    assert (stored(local), listed(local)) == (["ext 1", "ext 2"], ["ext 2"])

    await expire(local, 99)
    write_page(local.release, "ext/", stale)

    assert [(x.code, x.repaired) for x in audit(local.destination, rebuild=True)] == [
        ("removed_link", True)
    ]
    assert audit(local.destination) == []


async def test_without_pages_retention_deletes_dependants_first_and_writes_no_page(local, expire):
    release(local, 1, "app 1 host==1", "host 1 base==1", "base 1")
    release(local, 2, "app 2")
    local.destination, written = replace(local.destination, pages=False), []

    await expire(local, 99, after_write=written.append)

    touched = [key.partition("-")[0] for key in written if not key.startswith("_wheelgate/")]
    assert touched == ["app", "app", "host", "host", "base", "base"]
    assert written[written.index("app-1-py3-none-any.whl") + 1].endswith(".metadata")


async def test_the_retention_iam_statement_allows_deleting_wheels_but_not_receipts(
    tmp_path, minio, bucket, monkeypatch, expire
):
    site = s3_site(tmp_path, minio.new_bucket(), bucket)
    site.destination = replace(site.destination, store=f"{bucket.store}nightly/")
    old = release(site, 1, "ext 1")
    release(site, 2, "ext 2")
    policy = iam("bot", bucket)
    assume(monkeypatch, minio, policy)

    with pytest.raises(PassFailed, match="s3:DeleteObject"):
        await expire(site, 99)
    policy["Statement"] += iam("retention", bucket)["Statement"]
    assume(monkeypatch, minio, policy)
    await expire(site, 99)

    assert (stored(site), audit(site.destination)) == (["ext 2"], [])
    with pytest.raises(Unavailable, match="s3:DeleteObject"):
        site.release.delete([receipt_key(old.id)])


NEEDS = {"app 1": "host 1", "host 1": "part 1", "app 2": "host 1", "app 3": "tool 1"}


@pytest.mark.slow
async def test_retention_interrupted_at_any_write_never_exposes_a_partial_build(
    site, monkeypatch, expire
):
    release(site, 1, "app 1 host==1", "host 1 part==1", "part 1", "tool 1")
    release(site, 2, "app 2 host==1")
    release(site, 3, "app 3 tool==1")
    written, lock = [], threading.Lock()

    def one_write(real):
        def write(store, key, *arguments):
            if (
                "fence" in key
            ):  # Each pass claims it anew, so counting that would allow no progress.
                return real(store, key, *arguments)
            # A batch of deletions can stop anywhere, and repeating one changes nothing.
            for each in [key] if arguments else [[x] for x in key if store.stat(x)]:
                with lock:
                    if len(written) > attempt:
                        raise Stopped
                    written.append(each)
                real(store, each, *arguments)
            return None

        return write

    for kind, name in itertools.product((DirectoryStore, S3Store), ("put", "swap", "delete")):
        monkeypatch.setattr(kind, name, one_write(getattr(kind, name)))
    attempt = -1
    while len(written) > attempt:
        attempt += 1
        assert attempt < 99, written
        with suppress(PassFailed):
            await expire(site, 99)

        offered, there = listed(site), stored(site)
        assert {"app 3", "tool 1"} <= set(offered) <= set(there)
        assert all(NEEDS[each] in now for now in (offered, there) for each in NEEDS.keys() & now)

    assert stored(site) == listed(site) == ["app 3", "tool 1"]
    assert sum(key.endswith(".metadata") for key in site.release.walk("")) == 2
    assert (audit(site.destination), attempt > 15) == ([], True)
