"""Creating the aiohttp sessions for all outgoing calls."""

import aiohttp
from yarl import URL

from bot.proxies import proxy_for


def open_session() -> aiohttp.ClientSession:
    """Make a session that honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY, and keeps no cookies.

    aiohttp's `trust_env` is not used, since it also sends the passwords in ~/.netrc. The number of
    connections is unlimited, so that hung calls cannot exhaust the pool.
    """
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_through_proxy],
    )


async def _through_proxy(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    if proxy := proxy_for(str(request.url)):
        request.update_proxy(URL(proxy), None, None)
    return await send(request)
