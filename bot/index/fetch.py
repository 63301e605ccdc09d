"""Reading from another package index, over HTTP or from a directory."""

import http.client
import time
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from bot.errors import Unavailable
from bot.files import MIB


class Fetched(NamedTuple):
    status: int
    url: str
    """After redirects."""
    data: bytes = b""
    too_large: bool = False


def fetch(url: str, limit: int, seconds: float = 600) -> Fetched:
    """At most `limit` bytes, within `seconds`. Raises Unavailable if no answer comes."""
    deadline, data = time.monotonic() + seconds, bytearray()
    try:
        request = Request(url, headers={"Accept": "text/html, */*;q=0.1"})
        with urlopen(request, timeout=min(seconds, 60)) as answer:
            size = int(answer.headers.get("Content-Length", 0))
            while max(size, len(data)) <= limit and (chunk := answer.read1(MIB)):
                data += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
            if max(size, len(data)) > limit:
                return Fetched(200, url, too_large=True)
            if len(data) < size:
                raise ConnectionError("the answer is cut short")
            return Fetched(200, answer.url, bytes(data))
    except HTTPError as error:
        return Fetched(error.code, url)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, FileNotFoundError):
            return Fetched(404, url)
        raise Unavailable(f"Cannot read {url}: {cause}. Try again.") from None
