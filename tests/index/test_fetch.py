import pytest

from bot.errors import Unavailable
from bot.index.fetch import fetch
from tests.support.http_stub import serving
from tests.support.servers import free_port


def test_a_page_is_read_within_its_limit_and_a_refusal_keeps_its_status():
    with serving({"/a/": (200, b"12345"), "/b/": (503, b"Later")}) as server:
        assert fetch(f"{server.url}/a/", 5).data == b"12345"
        assert fetch(f"{server.url}/a/", 4)[2:] == (b"", True)
        assert fetch(f"{server.url}/b/", 5).status == 503


def test_a_directory_answers_like_a_server(tmp_path):
    (tmp_path / "index.html").write_bytes(b"page")

    assert fetch((tmp_path / "index.html").as_uri(), 5).data == b"page"
    assert fetch((tmp_path / "absent.html").as_uri(), 5).status == 404


def test_no_answer_names_the_url():
    url = f"http://127.0.0.1:{free_port()}/torch/"

    with pytest.raises(Unavailable, match=f"Cannot read {url}"):
        fetch(url, 5)
