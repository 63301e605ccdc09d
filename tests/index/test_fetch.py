import gzip
import zlib

import pytest

from bot.builds.variables import _newest
from bot.errors import Unavailable
from bot.index.fetch import fetch
from bot.policy.model import Newest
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


PAGE = b'<a href="rocm-7.1-py3-none-any.whl">rocm-7.1-py3-none-any.whl</a>' * 100


def send_encoding(server, encoding):
    class Handler(server.RequestHandlerClass):
        def end_headers(self):
            self.send_header("Content-Encoding", encoding)
            super().end_headers()

    server.RequestHandlerClass = Handler


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(PAGE)),
        ("GZIP", gzip.compress(PAGE[:9]) + gzip.compress(PAGE[9:])),
        ("deflate", zlib.compress(PAGE)),
        ("deflate", zlib.compress(PAGE, wbits=-15)),
    ],
    ids=["gzip", "two members", "deflate", "bare deflate"],
)
def test_an_encoded_page_is_decoded_within_the_limit(encoding, body):
    with serving({"/rocm/": (200, body), "/cut/": (200, body[:-12])}) as server:
        send_encoding(server, encoding)

        assert _newest(Newest(newest="rocm", index=server.url)) == "7.1"
        assert fetch(f"{server.url}/rocm/", len(PAGE)).data == PAGE
        assert fetch(f"{server.url}/rocm/", len(PAGE) - 1)[2:] == (b"", True)
        with pytest.raises(Unavailable, match="Cannot read"):
            fetch(f"{server.url}/cut/", len(PAGE))


def test_a_fetch_goes_through_the_proxy_unless_it_is_for_a_variable(monkeypatch):
    with serving({"/rocm/": (200, PAGE)}) as index, serving({}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setattr("urllib.request._opener", None)  # It keeps the proxies it first saw.

        assert _newest(Newest(newest="rocm", index=index.url)) == "7.1"
        assert (fetch(f"{index.url}/rocm/", len(PAGE)).status, len(proxy.bodies)) == (404, 1)
