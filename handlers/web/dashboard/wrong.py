"""The dashboard's error pages."""

import re
from collections.abc import Sequence

from aiohttp import web
from aiohttp.typedefs import Handler

from handlers.web.access import CHALLENGE, is_signed_out
from handlers.web.dashboard.render import page

Link = tuple[str, str]
"""A link on an error page, as (text, URL)."""

_TITLES = {400: "Wrong address", 401: "Sign in", 404: "Not found", 503: "Not available"}


class Wrong(Exception):
    """An error that is shown as an HTML page, with links to pages that the user may want."""

    def __init__(self, message: str, links: Sequence[Link] = (), code: int = 404) -> None:
        super().__init__(message)
        self.links, self.code = links, code


class Private(Wrong):
    """Raised for a missing or private repository.

    Both show a signed-out visitor the sign-in page.
    """


def is_local(address: str) -> bool:
    """True for a path that no browser would read as the URL of another site."""
    return bool(re.fullmatch(r"/(?![/\\])[!-~]*", address))


async def wrong_page(request: web.Request, wrong: Wrong) -> web.Response:
    if isinstance(wrong, Private) and is_signed_out(request):
        return await page(request, "sign_in.html", code=wrong.code, until=None)
    values = {"sign_in": None} if wrong.code == 401 else {}
    response = await page(
        request,
        "wrong.html",
        code=wrong.code,
        title=_TITLES[wrong.code],
        message=str(wrong),
        links=wrong.links,
        until=None,
        **values,
    )
    response.headers.update(CHALLENGE if wrong.code == 401 else {})
    return response


@web.middleware
async def own_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Middleware that renders an error page for a `Wrong` exception or an unknown URL."""
    try:
        return await handler(request)
    except Wrong as wrong:
        return await wrong_page(request, wrong)
    except web.HTTPNotFound:
        if request.method not in ("GET", "HEAD"):
            raise
        return await wrong_page(request, await _no_route(request))


async def _no_route(request: web.Request) -> Wrong:
    message, url = f"There is no page {request.path[:200]}.", request.rel_url
    shorter = url.with_path(url.raw_path.rstrip("/"), encoded=True).with_query(url.query)
    if url.raw_path.endswith("/") and is_local(str(shorter)):
        found = await request.app.router.resolve(request.clone(rel_url=shorter))
        if found.http_exception is None:
            link = f"Go to {shorter.path[:200]}", str(shorter)
            return Wrong(f"{message} Leave out the slash at its end.", [link])
    return Wrong(message)
