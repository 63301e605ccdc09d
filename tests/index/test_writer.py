"""The one writer of pages: its order, and what it leaves alone."""

import pytest

from bot.index.diff import WantedPage
from bot.index.pages import Pages
from bot.wheels.pages import SUPERSEDED, Link, render_page
from tests.support.writes import watching_writes


def link(project, version):
    return Link(f"https://127.0.0.1/{project}-{version}.tar.gz")


def page(wave, *links, **options):
    return WantedPage({each.name: each for each in links}, wave=wave, **options)


def index(version):
    return {
        "host/": page(1, link("host", version), whole=True),
        "dep/": page(0, link("dep", version), whole=True),
        "": page(2, Link("dep/"), Link("host/"), whole=True),
    }


def test_a_package_is_unlinked_before_its_dependencies_and_linked_after_them(site):
    keys = []
    pages = Pages(site.release)
    with watching_writes(keys.append):
        pages.apply(index(1))
    first = [key for key in keys if key.endswith(".html")]
    keys.clear()

    with watching_writes(keys.append):
        found, done = pages.diff(index(2)), pages.apply(index(2))

    assert first == ["dep/index.html", "host/index.html", "index.html"]
    assert [key[:-11] for key in keys if key.endswith(".html")] == ["host", "dep", "dep", "host"]
    assert set(found) == set(done)
    assert sorted(each.code for each in done) == ["missing_link"] * 2 + ["stray_link"] * 2
    assert pages.apply(index(2)) == pages.diff(index(2)) == []


def test_a_file_is_superseded_in_the_write_that_offers_its_successor(local):
    keys, old, new = [], link("a", "1+b"), link("a", "1+a")
    Pages(local.release).apply({"a/": page(0, old)})

    wanted = page(0, old.with_yank(SUPERSEDED), new, whole=True)
    with watching_writes(keys.append):
        Pages(local.release).apply({"a/": wanted})

    assert (keys, local.links("a")) == (["a/index.html"], [old.with_yank(SUPERSEDED), new])


def test_a_new_link_replaces_same_named_links_and_inherits_their_yank(local):
    theirs = [Link("a-1.tar.gz").with_yank("bad"), Link("a-2.tar.gz"), Link("x/a-1.tar.gz")]
    local.release.put("a/index.html", render_page("a", theirs).encode())

    Pages(local.release).apply({"a/": page(0, link("a", 1))})

    assert local.links("a") == [link("a", 1).with_yank("bad"), theirs[1]]


def test_a_yank_mark_is_kept_if_the_pre_write_check_fails(local):
    pages, marked = Pages(local.release), link("a", 1).with_yank("bad")
    pages.apply({"a/": page(0, marked)})

    with pytest.raises(ZeroDivisionError):
        pages.apply({"a/": WantedPage(marks={marked.name: None})}, check=lambda: 1 / 0)

    assert local.links("a") == [marked]


def test_a_page_that_changed_after_it_was_seen_is_read_again(site):
    pages = Pages(site.release)
    pages.apply({"a/": page(0, link("a", 1))})
    seen = {"a/": pages.read("a/")}
    pages.apply({"a/": page(0, link("a", 2), gone=["a-1.tar.gz"])})

    pages.apply({"a/": page(0, link("a", 1))}, seen=seen)
    pages.apply({"a/": page(0, link("a", 3))}, seen=seen)

    assert site.links("a") == [link("a", 2), link("a", 1), link("a", 3)]
