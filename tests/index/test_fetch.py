import gzip
import time
import tracemalloc
import zlib
from contextlib import suppress
from itertools import repeat

import pytest

from bot.builds.variables import _newest
from bot.errors import Unavailable
from bot.files import MIB
from bot.index.fetch import fetch, stream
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


def test_a_connection_failure_names_the_url():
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
    with serving({"/rocm/": (200, body), "/bad/": (200, PAGE)}) as server:
        send_encoding(server, encoding)

        assert _newest(Newest(newest="rocm", index=server.url)) == "7.1"
        assert fetch(f"{server.url}/rocm/", len(PAGE)).data == PAGE
        assert fetch(f"{server.url}/rocm/", len(PAGE) - 1)[2:] == (b"", True)
        with pytest.raises(Unavailable, match="Cannot read"):
            fetch(f"{server.url}/bad/", len(PAGE))


def test_a_compressed_bomb_is_refused_in_little_memory():
    with serving({"/": (200, gzip.compress(bytes(MIB)) * 900)}) as server:
        send_encoding(server, "gzip")
        tracemalloc.start()
        try:
            assert fetch(server.url, MIB).too_large
            assert tracemalloc.get_traced_memory()[1] < 16 * MIB
        finally:
            tracemalloc.stop()


def answer_with(server, headers, pieces):
    class Handler(server.RequestHandlerClass):
        def do_GET(self):
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n" + headers + b"\r\n\r\n")
                for piece in pieces:
                    self.wfile.write(piece)
                    time.sleep(0.01)

    server.RequestHandlerClass = Handler


def test_an_endless_answer_that_decodes_to_nothing_ends_at_the_deadline():
    with serving({}) as server:
        answer_with(server, b"Content-Encoding: gzip", repeat(gzip.compress(b""), 500))

        with pytest.raises(Unavailable, match="timed out"):
            fetch(server.url, MIB, seconds=0.2)


def test_an_answer_that_is_cut_short_is_not_taken_for_the_file():
    with serving({}) as server:
        answer_with(server, b"Content-Length: 10", [b"12345"])

        with pytest.raises(Unavailable, match="Cannot read"):
            fetch(server.url, MIB)
        with pytest.raises(Unavailable, match="Cannot read"):
            list(stream(server.url))


def test_a_stream_is_the_file_as_it_is_stored():
    with serving({"/a.tar.gz": (200, stored := gzip.compress(PAGE))}) as server:
        send_encoding(server, "gzip")

        assert b"".join(stream(f"{server.url}/a.tar.gz")) == stored


def test_redirects_are_followed_but_not_for_ever_and_not_to_a_local_file(tmp_path):
    (tmp_path / "own").write_text("private")
    moved = dict.fromkeys(["/old/", "/loop/", "/local/"], (302, b""))
    with serving(moved | {"/new/": (200, b"page")}) as server:
        server.locations = {
            "/old/": "../new/",
            "/loop/": "/loop/",
            "/local/": f"file://localhost{tmp_path}/own",
        }

        assert fetch(f"{server.url}/old/", 5)[:3] == (200, f"{server.url}/new/", b"page")
        assert fetch(f"{server.url}/loop/", 5).status == 302
        with pytest.raises(Unavailable, match="scheme"):
            fetch(f"{server.url}/local/", 50)
