"""From a template to a response. Everything is escaped, and a page can run and load nothing."""

import asyncio
from typing import Any
from urllib.parse import quote

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from bot import words
from bot.builds import verdicts
from bot.markdown import plain
from bot.policy.cell import Cell
from bot.releases import install
from bot.releases.explain import installed_by, tested
from bot.releases.model import PROMOTION_STATES
from bot.status.heat import heat_map
from handlers.web import status
from handlers.web.access import Viewer

HEADERS = status.HEADERS | {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}


def path(repository: str, *parts: object) -> str:
    return "/".join([f"/r/{repository}", *(quote(str(part), safe="") for part in parts)])


def _printable(value: Any) -> Any:
    return plain(value, 4000) if type(value) is str else "" if value is None else value


TEMPLATES = Environment(
    loader=PackageLoader("handlers.web.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {
    "Cell": Cell,
    "install": install,
    "words": words,
    "verdicts": verdicts,
    "PROMOTION_STATES": PROMOTION_STATES,
    "path": path,
    "heat_map": heat_map,
    "tested": tested,
    "installed_by": installed_by,
}


async def page(viewer: Viewer, template: str, *, code: int = 200, **values: Any) -> web.Response:
    context = viewer.context
    offer = context.settings.dashboard_token is not None and not viewer.has_token
    values |= {"now": context.now(), "offer_sign_in": offer}
    html = await asyncio.to_thread(lambda: TEMPLATES.get_template(template).render(values))
    return web.Response(text=html, status=code, content_type="text/html", headers=HEADERS)
