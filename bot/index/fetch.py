"""Reading from another package index, over HTTP or from a directory."""

import io
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from bot.errors import Unavailable
from bot.files import MIB

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager

_SILENCE_SECONDS = 60
_MAX_REDIRECTS = 10


class Fetched(NamedTuple):
    status: int
    url: str
    """The final URL, after redirects."""
    data: bytes = b""
    too_large: bool = False


class StatusError(Exception):
    """The server answered with an HTTP status other than 2xx, or a local file does not exist."""

    def __init__(self, status: int) -> None:
        self.status = status


def fetch(
    url: str, limit: int, seconds: float = 600, *, accept: str = "text/html, */*;q=0.1"
) -> Fetched:
    """Fetch at most `limit` decompressed bytes of a URL within `seconds`, or raise Unavailable."""
    from urllib3 import HTTPResponse  # Slow to load, and most commands fetch nothing.

    deadline, sent = time.monotonic() + seconds, io.BytesIO()
    try:
        with _open(url, accept, min(seconds, _SILENCE_SECONDS)) as (final_url, answer):
            size = int(answer.headers.get("Content-Length", 0))
            # Decoding comes afterwards, so that the limits also stop a stream that yields nothing.
            while max(size, sent.tell()) <= limit and sent.write(answer.read1(MIB)):
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
            if max(size, sent.tell()) <= limit:
                sent.seek(0)
                encoding = {"Content-Encoding": answer.headers.get("Content-Encoding", "")}
                data = HTTPResponse(sent, encoding, preload_content=False).read(limit + 1)
                if len(data) <= limit:
                    return Fetched(200, final_url, data)
            return Fetched(200, url, too_large=True)
    except StatusError as error:
        return Fetched(error.status, url)


def stream(url: str) -> Iterator[bytes]:
    """Stream a file of any size, without decompressing it. Raises StatusError or Unavailable."""
    with _open(url, "*/*", _SILENCE_SECONDS) as (_, answer):
        yield from answer.stream(MIB, decode_content=False)


@contextmanager
def _open(url: str, accept: str, timeout: float) -> Iterator[tuple[str, "BaseHTTPResponse"]]:
    """Yield a URL's final address and its unread response. I/O errors become Unavailable."""
    from urllib.request import url2pathname

    import urllib3

    try:
        with ExitStack() as stack:
            if (parts := urlsplit(url)).scheme == "file":
                file = stack.enter_context(Path(url2pathname(parts.path)).open("rb"))
                yield url, urllib3.HTTPResponse(file, preload_content=False)
                return
            # urllib3 would follow a redirect itself, but through the first host's proxy.
            location = url
            for _ in range(_MAX_REDIRECTS + 1):
                answer = stack.enter_context(_pool_for(location)).request(
                    "GET",
                    location,
                    headers={"Accept": accept},
                    timeout=timeout,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                )
                stack.callback(answer.close)
                if not (target := answer.get_redirect_location()):
                    break
                location = urljoin(location, target)
            if not 200 <= answer.status < 300:
                raise StatusError(answer.status)
            yield location, answer
    except FileNotFoundError:
        raise StatusError(404) from None
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(f"Cannot read {url}: {error.__cause__ or error}. Try again.") from None


def _pool_for(url: str) -> "PoolManager":
    import urllib3

    from bot.proxies import proxy_for

    if (proxy := proxy_for(url)) is None:
        return urllib3.PoolManager()
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
    return urllib3.ProxyManager(proxy, proxy_headers=headers)
