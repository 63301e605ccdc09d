import subprocess
import sys
from nturl2path import url2pathname as windows_path

import pytest

from bot.errors import BadInput, Unavailable
from bot.store.directory import local_path
from bot.store.urls import open_store
from tests.support.releases import NEW, TAG

ADD_LINKS = """
import sys
from bot.index.diff import WantedPage
from bot.index.pages import Pages
from bot.store.urls import open_store
from bot.wheels.pages import Link

pages = Pages(open_store(sys.argv[1]))
print(flush=True)
input()
for number in range(25):
    link = Link(f"torch-{sys.argv[2]}.{number}.tar.gz")
    pages.apply({"torch/": WantedPage({link.name: link})})
"""


@pytest.mark.usefixtures("preloaded_scripts")
def test_processes_that_share_a_page_lose_no_link(local):
    command = [sys.executable, "-c", ADD_LINKS, local.destination.store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([*command, str(number)], **pipes) for number in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert len({link.name for link in local.links("torch")}) == 75


@pytest.mark.parametrize(
    "url", ["file:///C:/my%20wheels/x", "file://C:/my wheels/x", "file://C:\\my wheels\\x"]
)
def test_windows_urls_name_the_same_directory(url):
    assert local_path(url, windows_path) == "C:\\my wheels\\x"


@pytest.mark.parametrize("url", ["wheels/", "file://wheels/", "ftp://127.0.0.1/"])
def test_an_invalid_store_url_is_named(url):
    with pytest.raises(BadInput, match=url):
        open_store(url)


@pytest.mark.parametrize("key", ["../x", "a/../../x", "a\\x", "C:x"])
def test_no_key_leaves_the_directory(local, key):
    with pytest.raises(BadInput, match="not a path inside"):
        local.release.put(key, b"")


def test_a_directory_that_cannot_be_written_is_unavailable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="Cannot use"):
        open_store((tmp_path / "file").as_uri()).put("torch/index.html", b"")


def test_the_partial_file_of_a_killed_copy_is_deleted(local):
    draft = f".torch-{NEW}-{TAG}.whl.0123abcd.partial"
    local.release.put(draft, b"half")
    local.promote(local.staged())
    assert not [key for key in local.release.walk("") if key.endswith(".partial")]
