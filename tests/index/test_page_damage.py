"""What the audit finds on a page, one sweep repairs."""

import re
from collections import Counter

import pytest

from bot.index.audit import audit
from bot.index.yanks import set_yanked
from tests.support.dated_releases import listed, release, yank
from tests.support.releases import NOW


def saved(site, folder):
    return {key: site.release.read(key).data for key in site.release.page_keys(folder)}


def put_back(site, pages):
    for key, data in pages.items():
        site.release.put(key, data)


def unyank(site, receipt):
    set_yanked(site.destination, receipt.id, False, actor="a", reason="Fine.", at=NOW)


async def found_and_repaired(site, expire):
    codes = {each.code for each in audit(site.destination)}
    await expire.sweep(site)
    assert audit(site.destination) == []
    return codes


async def test_a_sweep_removes_a_stale_yank_mark_from_a_page(site, expire):
    release(site, 1, "ext 1")
    yank(site, receipt := release(site, 2, "ext 2"))
    await expire.sweep(site)
    marked = saved(site, "ext/")
    unyank(site, receipt)

    for _ in range(2):
        put_back(site, marked)
        assert await found_and_repaired(site, expire) == {"wrong_yank"}
    assert site.pip("ext") == {"ext": "2"}


async def test_a_sweep_restores_a_deleted_root_page(site, expire):
    release(site, 1, "ext 1", "kernel 1")
    await expire.sweep(site)
    root = saved(site, "")
    site.release.delete(root)

    assert await found_and_repaired(site, expire) == {"missing_link"}
    assert saved(site, "") == root


async def test_a_sweep_removes_a_reappeared_link_to_a_file_that_retention_deleted(site, expire):
    release(site, 1, "ext 1")
    release(site, 2, "ext 2")
    await expire.sweep(site)
    old = saved(site, "ext/")
    await expire(site, 99)
    put_back(site, old)

    assert await found_and_repaired(site, expire) == {"removed_link"}
    assert listed(site) == ["ext 2"]


async def test_a_new_database_checks_the_hash_of_every_link(local, expire, monkeypatch):
    monkeypatch.setattr("bot.releases.reconcile.pages.NEWEST_LINKS", 1)
    for day in (1, 2, 3):
        release(local, day, f"ext {day}")
    [(key, page)] = saved(local, "ext/").items()
    local.release.put(key, re.sub(b"#sha256=....", b"#sha256=0000", page, count=1))

    assert await found_and_repaired(local, expire) == {"wrong_link"}


async def test_a_page_of_altered_links_is_repaired_a_few_at_a_time(local, expire, monkeypatch):
    monkeypatch.setattr("bot.releases.reconcile.pages.LINKS_AT_ONCE", 2)
    for day in (1, 2, 3):
        release(local, day, f"ext {day}")
    await expire.sweep(local)
    [(key, page)] = saved(local, "ext/").items()
    local.release.put(key, re.sub(b"#sha256=[0-9a-f]*", b"", page))

    left = []
    for _ in range(3):
        await expire.sweep(local)
        left.append(len(audit(local.destination)))

    assert left == [1, 0, 0]


async def test_a_mark_that_a_person_set_and_another_tools_root_page_stay(local, expire):
    release(local, 1, "ext 1")
    [(key, page)] = saved(local, "ext/").items()
    local.release.put(key, page.replace(b" data-core", b' data-yanked="Mine." data-core'))
    local.release.put("index.html", b"<h1>Welcome</h1>")

    assert await found_and_repaired(local, expire) == set()
    assert [link.yanked for link in local.links("ext")] == ["Mine."]
    assert local.release.read("index.html").data == b"<h1>Welcome</h1>"


async def test_a_yank_amid_a_sweep_keeps_its_mark(local, expire, monkeypatch):
    """The sweep has read the records, which say that the file is offered, and then the page."""
    yank(local, receipt := release(local, 1, "ext 1"))
    unyank(local, receipt)
    kind, due = type(local.release), []
    read, swap, lifted = kind.read, kind.swap, []

    def read_after_a_yank(store, key):
        due.append(key)
        if key == "ext/index.html" and due.count(key) == 2:
            yank(local, receipt)
        return read(store, key)

    def watched_swap(store, key, data, etag):
        lifted.extend([key] * (key == "ext/index.html" and b"data-yanked" not in data))
        swap(store, key, data, etag)

    monkeypatch.setattr(kind, "read", read_after_a_yank)
    monkeypatch.setattr(kind, "swap", watched_swap)
    await expire.sweep(local)

    assert ([link.yanked for link in local.links("ext")], lifted) == (["Bad."], [])


@pytest.mark.slow
async def test_sweeps_cost_the_same_calls_after_3_releases_and_after_30(local, expire, monkeypatch):
    calls, kind, costs = Counter(), type(local.release), []

    def counted(name, real):
        return lambda *arguments: calls.update([name]) or real(*arguments)

    for name in ("stat", "read", "walk", "open", "put", "swap"):
        monkeypatch.setattr(kind, name, counted(name, getattr(kind, name)))
    # The server learns of a release from an event. Here that takes a reading of every receipt.
    released = []
    monkeypatch.setattr("tests.support.retention_pass.receipts", lambda _: released)
    for days in (range(1, 4), range(10, 40)):
        for day in days:
            yank(local, receipt := release(local, day, f"ext {day}"))
            released.append(receipt)
        await expire.sweep(local)
        released.append(release(local, day + 1, f"ext {day + 1}"))
        for _ in ("after a release", "idle"):
            calls.clear()
            await expire.sweep(local)
            costs.append(dict(calls))

    assert costs[:2] == costs[2:]
    assert sum(costs[1].values()) <= 8
