"""S3 stores each page under two keys. The second copy is read only if it differs."""

from bot.index.diff import WantedPage
from bot.index.pages import Pages
from bot.index.staging import write_page
from bot.wheels.pages import Link, render_page

OLD = [Link(f"https://127.0.0.1/a-1.{number}-py3-none-any.whl") for number in range(1000)]


def test_a_link_found_in_only_one_of_a_long_pages_two_copies_is_kept(s3):
    pages, theirs, ours = Pages(s3.release), Link("/a-2.tar.gz"), Link("/a-3.tar.gz")
    write_page(pages.store, "a/", OLD)
    assert pages.links("a/") == OLD
    s3.release.put("a/", render_page("a", [*OLD, theirs]).encode())

    pages.apply({"a/": WantedPage({ours.name: ours})}, seen={"a/": pages.read("a/")})

    assert [copy.page.links() for copy in pages.read("a/").copies] == [[*OLD, theirs, ours]] * 2
