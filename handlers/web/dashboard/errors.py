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


class PageError(Exception):
    """An error that is shown as an HTML page, with links to pages that the user may want."""

    def __init__(self, message: str, links: Sequence[Link] = (), code: int = 404) -> None:
        super().__init__(message)
        self.links, self.code = links, code


class UnknownRepository(PageError):
    """Raised for a missing or private repository. A signed-out visitor gets the sign-in page."""


def is_local(address: str) -> bool:
    """True for a path that no browser would read as the URL of another site."""
    return bool(re.fullmatch(r"/(?![/\\])[!-~]*", address))


async def _error_page(request: web.Request, error: PageError) -> web.Response:
    if isinstance(error, UnknownRepository) and is_signed_out(request):
        return await page(request, "sign_in.html", code=error.code, until=None)
    values = {"sign_in": None} if error.code == 401 else {}
    response = await page(
        request,
        "wrong.html",
        code=error.code,
        title=_TITLES[error.code],
        message=str(error),
        links=error.links,
        until=None,
        **values,
    )
    response.headers.update(CHALLENGE if error.code == 401 else {})
    return response


@web.middleware
async def error_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Middleware that renders an error page for a `PageError` or an unknown URL."""
    try:
        return await handler(request)
    except PageError as error:
        return await _error_page(request, error)
    except web.HTTPNotFound:
        if request.method not in ("GET", "HEAD"):
            raise
        return await _error_page(request, await _no_route(request))


async def _no_route(request: web.Request) -> PageError:
    message, url = f"There is no page {request.path[:200]}.", request.rel_url
    shorter = url.with_path(url.raw_path.rstrip("/"), encoded=True).with_query(url.query)
    if url.raw_path.endswith("/") and is_local(str(shorter)):
        found = await request.app.router.resolve(request.clone(rel_url=shorter))
        if found.http_exception is None:
            link = f"Go to {shorter.path[:200]}", str(shorter)
            return PageError(f"{message} Leave out the slash at its end.", [link])
    return PageError(message)
