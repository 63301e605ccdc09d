"""The local web pages that register the GitHub App from a manifest: a form and its callback."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import jinja2
from aiohttp import web

from bot.doctor.access import EVENTS, PERMISSIONS
from bot.errors import Refused, WheelgateError
from bot.github import registration
from bot.github.registration import Registered

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "Referrer-Policy": "strict-origin",
}
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("handlers.web"), autoescape=True)


@dataclass(frozen=True)
class AppRequest:
    """The name, owner and URLs of the GitHub App that is to be registered."""

    github_url: str
    organization: str | None
    name: str
    webhook_url: str

    def manifest(self, redirect_url: str) -> dict[str, object]:
        return {
            "name": self.name,
            "url": self.webhook_url.removesuffix("webhook"),
            "hook_attributes": {"url": self.webhook_url, "active": True},
            "redirect_url": redirect_url,
            "public": False,
            "default_permissions": {name: need.level for name, need in PERMISSIONS.items()},
            "default_events": EVENTS,
        }


class SetupPages:
    """Serves the form that registers the App, and the callback to which GitHub redirects.

    Both require a secret `state` parameter, which is only in the URL printed in the terminal.
    """

    def __init__(self, wanted: AppRequest, keep: Callable[[Registered], None]) -> None:
        self._wanted, self._keep = wanted, keep
        self._state = secrets.token_urlsafe(24)
        self._one_at_a_time = asyncio.Lock()
        self.origin = ""
        self.done: asyncio.Future[Registered] = asyncio.get_running_loop().create_future()

    @property
    def url(self) -> str:
        return f"{self.origin}/?state={self._state}"

    async def form(self, request: web.Request) -> web.Response:
        if not self._is_ours(request):
            return _forbidden()
        action = registration.form_url(self._wanted.github_url, self._wanted.organization)
        return _page(
            wanted=self._wanted,
            permissions=PERMISSIONS,
            action=f"{action}?state={self._state}",
            manifest=json.dumps(self._wanted.manifest(f"{self.origin}/registered")),
        )

    async def registered(self, request: web.Request) -> web.Response:
        if not self._is_ours(request):
            return _forbidden()
        if not (code := request.query.get("code")):
            return _page(400, error="GitHub sent no code. Start again from the terminal's address.")
        async with self._one_at_a_time:
            if not self.done.done():
                try:
                    app = await registration.convert(self._wanted.github_url, code)
                    self._keep(app)
                except WheelgateError as error:
                    return _page(502, error=f"{error} Reload this page, or start again.")
                self.done.set_result(app)
        return _page(install_url=install_url(self.done.result()))

    def _is_ours(self, request: web.Request) -> bool:
        given = request.query.get("state", "")
        return given.isascii() and secrets.compare_digest(given, self._state)


def install_url(app: Registered) -> str:
    return f"{app.html_url}/installations/new"


def _forbidden() -> web.Response:
    return _page(403, error="This is not the address that `wheelgate setup` printed. Open that.")


def _page(status: int = 200, **values: object) -> web.Response:
    html = _TEMPLATES.get_template("setup.html").render(values)
    return web.Response(status=status, text=html, content_type="text/html", headers=_HEADERS)


@asynccontextmanager
async def serving(
    wanted: AppRequest, port: int, keep: Callable[[Registered], None]
) -> AsyncIterator[SetupPages]:
    """Serve the App registration pages on 127.0.0.1, ignoring HOST.

    `keep` is called to store the new App's credentials.
    """
    pages, app = SetupPages(wanted, keep), web.Application()
    app.add_routes([web.get("/", pages.form), web.get("/registered", pages.registered)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise Refused(f"Cannot listen on port {port}: {error.strerror}. Try another.") from None
        pages.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield pages
    finally:
        await runner.cleanup()
