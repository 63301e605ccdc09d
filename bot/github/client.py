"""The GitHub HTTP client: gidgethub plus tokens, retries, caching, rate limits and errors."""

import asyncio
import json
import re
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from cachetools import LRUCache
from gidgethub import aiohttp as gidgethub_aiohttp
from gidgethub import sansio

from bot import metrics
from bot.errors import Unavailable
from bot.files import MIB
from bot.github.errors import GitHubRefused, Unanswered
from bot.github.limits import Limits
from bot.github.silence import CircuitBreaker

API_VERSION = "2022-11-28"
TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
READ_PAUSES = (0.1, 0.5)
PAGE_SIZES = (100, 30)
_BELOW_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)/")

Answer = tuple[int, Mapping[str, str], bytes]
Authorization = Callable[[bool], Awaitable[str | None]]
"""A callback that returns the Authorization header. Its argument is True on a retry after a 401."""
RenameCheck = Callable[[str], Awaitable[None]]
"""A callback that is given a repository's name after a redirect or 404, to check for a rename."""
AnswerCache = LRUCache[tuple[int, str], Answer]


def answer_cache() -> AnswerCache:
    """Create a cache of compressed responses for ETag requests, since a 304 costs no quota."""
    return LRUCache(24 * MIB, getsizeof=lambda answer: len(answer[2]) + 1000)


class Client(gidgethub_aiohttp.GitHubAPI):
    def __init__(
        self,
        session: aiohttp.ClientSession,
        base_url: str,
        authorization: Authorization | None = None,
        *,
        clock: Callable[[], float] = time.time,
        cache: AnswerCache | None = None,
        installation: int | None = None,
        check_rename: RenameCheck | None = None,
    ) -> None:
        super().__init__(session, "wheelgate", base_url=base_url)
        self._authorization = authorization
        self.limits = Limits(clock)
        self._breaker = CircuitBreaker(clock)
        self._installation, self._check_rename = installation, check_rename
        self._answers = answer_cache() if cache is None else cache
        self.skew = 0.0
        """How many seconds GitHub's clock is ahead of ours, going by its latest response."""

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Answer:
        if method != "GET":
            return await self._send(method, url, headers, body)
        cached = self._answers.get((id(self), url))
        if cached:
            headers = {**headers, "if-none-match": cached[1]["etag"]}
        answer = await self._read(url, headers)
        if cached and answer[0] == 304:
            # A full page keeps its ETag when a next page appears, so take the new Link header.
            return 200, {**cached[1], **_kept(answer[1], "link")}, zlib.decompress(cached[2])
        if answer[0] == 200 and "etag" in answer[1] and len(answer[2]) < 4 * MIB:
            kept = _kept(answer[1], "etag", "link", "content-type")
            self._answers[id(self), url] = 200, kept, zlib.compress(answer[2], 1)
        return answer

    async def _read(self, url: str, headers: Mapping[str, str]) -> Answer:
        """Send a GET, and retry after a 5xx, a time-out or a dropped connection.

        It gets three tries, each of at most 30 s.
        """
        for pause in READ_PAUSES:
            try:
                return await self._send("GET", url, headers, b"")
            except Unanswered:
                await asyncio.sleep(pause)
        return await self._send("GET", url, headers, b"")

    async def _send(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Answer:
        call = f"{method} {urlsplit(url).path}"
        self.limits.admit(method, urlsplit(url).path)
        answer = await self._exchange(method, url, await self._signed(headers, False), body)
        if date := parsedate_tz(answer[1].get("date")):
            self.skew = mktime_tz(date) - time.time()
        if answer[0] == 401:
            answer = await self._exchange(method, url, await self._signed(headers, True), body)
        status, received, content = answer
        if self._installation and (left := received.get("x-ratelimit-remaining", "")).isdecimal():
            metrics.GITHUB_QUOTA.labels(self._installation).set(int(left))
        self.limits.note(*answer)
        if status >= 500:
            raise Unanswered(f"GitHub answered {status} to {call}.")
        if status >= 400:
            raise GitHubRefused(status, f"GitHub answered {status} to {call}: {_message(content)}")
        if status == 200 and received.get("content-type", "").startswith("text/html"):
            raise Unanswered(f"{call} gave a web page. Is {self.base_url} GitHub's API root?")
        return answer

    async def _signed(self, headers: Mapping[str, str], refused: bool) -> dict[str, str]:
        signed = {**headers, "x-github-api-version": API_VERSION}
        if self._authorization and (authorization := await self._authorization(refused)):
            signed["authorization"] = authorization
        return signed

    async def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> Answer:
        status, path = 0, urlsplit(url).path
        seconds = self._breaker.read_deadline(path) if method == "GET" else None
        try:
            async with self._session.request(
                method,
                url,
                headers=headers,
                data=body,
                timeout=aiohttp.ClientTimeout(total=seconds) if seconds else TIMEOUT,
                # A redirected POST would become a GET, and look like a success.
                allow_redirects=method == "GET" and not url.endswith("/zip"),
            ) as response:
                content, status = await response.read(), response.status
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unavailable(f"Cannot reach GitHub at {self.base_url}: {error}") from error
        except aiohttp.ClientHttpProxyError as error:
            # The error's own text holds the proxy's password.
            raise Unavailable(
                f"The proxy answered {error.status} for {self.base_url}. Check HTTPS_PROXY."
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, TimeoutError):
                self._breaker.note(path, answered=False)
            # The error's own text can hold the request's headers, and so the token.
            cause = type(error).__name__
            raise Unanswered(f"GitHub did not answer {method} {path}: {cause}.") from None
        finally:
            metrics.GITHUB_CALLS.labels(method, status).inc()
        self._breaker.note(path, answered=True)
        below = _BELOW_REPOSITORY.search(path)
        if below and self._check_rename and (response.history or status in (301, 307, 404)):
            await self._check_rename(below[1])
        return status, response.headers, content

    async def pages(self, url: str) -> AsyncIterator[Any]:
        """Yield each page of a paginated list as raw JSON, which keeps its `total_count`."""
        following: str | None = url
        while following:
            accept = sansio.accept_format()
            page, following, _ = await self._make_request("GET", following, {}, b"", accept)
            yield page

    async def all_pages(
        self, url: str, parse: Callable[[Any], Any] = lambda page: page
    ) -> list[Any]:
        """Fetch all pages of a list. If GitHub fails on large pages, retry with small ones."""
        large, small = (f"{url}{'&' if '?' in url else '?'}per_page={n}" for n in PAGE_SIZES)
        try:
            return [parse(page) async for page in self.pages(large)]
        except Unanswered:
            return [parse(page) async for page in self.pages(small)]

    async def download(self, url: str) -> AsyncGenerator[bytes, None]:
        """Stream a file that GitHub redirects to, without sending the token to the new host."""
        headers = sansio.create_headers(self.requester)
        status, answer, content = await self._read(self.base_url + url, headers)
        if status == 200:
            yield content
            return
        try:
            async with self._session.get(answer["location"], timeout=TIMEOUT) as response:
                response.raise_for_status()
                async for chunk in response.content.iter_chunked(64 * 1024):
                    yield chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text would hold the signed URL.
            raise Unanswered(f"The download of {url} failed: {type(error).__name__}.") from None


def _kept(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}


def _message(content: bytes) -> str:
    try:
        body = json.loads(content)
        return f"{body['message']} {body.get('errors') or ''}".strip()[:500]
    except (ValueError, KeyError, TypeError):
        return "no reason given"
