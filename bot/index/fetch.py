"""Reading from another package index, over HTTP or from a directory."""

import gzip
import http.client
import io
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener, urlopen

from bot.errors import Unavailable
from bot.files import MIB


class Fetched(NamedTuple):
    status: int
    url: str
    """After redirects."""
    data: bytes = b""
    too_large: bool = False


def fetch(
    url: str,
    limit: int,
    seconds: float = 600,
    *,
    use_proxy: bool = True,
    accept: str = "text/html, */*;q=0.1",
) -> Fetched:
    """At most `limit` bytes once decoded, within `seconds`. Raises Unavailable if no answer comes.

    `use_proxy` says whether the environment's `http_proxy` and `https_proxy` apply.
    """
    open_url = urlopen if use_proxy else build_opener(ProxyHandler({})).open
    deadline, data = time.monotonic() + seconds, bytearray()
    try:
        request = Request(url, headers={"Accept": accept})
        with open_url(request, timeout=min(seconds, 60)) as answer:
            size = int(answer.headers.get("Content-Length", 0))
            while max(size, len(data)) <= limit and (chunk := answer.read1(MIB)):
                data += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
            if max(size, len(data)) > limit:
                return Fetched(200, url, too_large=True)
            if len(data) < size:
                raise ConnectionError("the answer is cut short")
            body = _decode(bytes(data), answer.headers.get("Content-Encoding", ""), limit + 1)
            if len(body) > limit:
                return Fetched(200, url, too_large=True)
            return Fetched(200, answer.url, body)
    except HTTPError as error:
        return Fetched(error.code, url)
    except (OSError, ValueError, EOFError, zlib.error, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, FileNotFoundError):
            return Fetched(404, url)
        raise Unavailable(f"Cannot read {url}: {cause}. Try again.") from None


def stream(url: str) -> Iterator[bytes]:
    """A file of any size, as it is stored. Raises HTTPError for an answer that is not the file."""
    try:
        with urlopen(url, timeout=60) as answer:
            while chunk := answer.read(MIB):
                yield chunk
            if answer.length:
                raise ConnectionError("the answer is cut short")
    except HTTPError:
        raise
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise Unavailable(f"Cannot read {url}: {cause}. Try again.") from None


def _decode(data: bytes, encoding: str, most: int) -> bytes:
    """Undo a Content-Encoding, up to `most` bytes. A store sends a file as it was uploaded."""
    if encoding.lower() in ("gzip", "x-gzip"):
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(most)
    if encoding.lower() == "deflate" and data:
        has_header = data[0] & 0x0F == zlib.DEFLATED
        stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        data = stream.decompress(data, most)
        if len(data) < most and not stream.eof:
            raise EOFError("the answer is cut short")
    return data
