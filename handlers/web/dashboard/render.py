"""Renders templates. Every value is escaped, and a page loads only the site's own files."""

import asyncio
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from bot import words
from bot.builds import verdicts
from bot.gate.known_failures import own_results
from bot.markdown import plain
from bot.policy.cell import Cell, short_labels
from bot.releases import install
from bot.releases.explain import installed_by, observations, removal_notes, tested
from bot.releases.model import PROMOTION_STATES
from bot.retries.report import shared_notes
from bot.status.board import DAYS
from bot.status.headline import headlines
from bot.status.heat import heat_map, level
from bot.status.summary import THE_BUILD, THE_RUN, jobs_behind
from bot.wheels.upload import ONLY_FAMILY
from handlers.web import status
from handlers.web.access import has_wrong_token, is_signed_out
from handlers.web.state import CONTEXT

HEADERS = status.HEADERS | {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}


def address(repository: str, *parts: object) -> str:
    return "/".join([f"/r/{repository}", *(quote(str(part), safe="") for part in parts)])


def with_query(path: str, query: Mapping[str, object]) -> str:
    """Append a query to a path, leaving out empty parameters."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


@pass_context
def _path(context: Context, repository: str, *parts: object) -> str:
    """Return the URL of a repository's page, keeping the current page's `until` date."""
    return with_query(address(repository, *parts), {"until": context["until"]})


def field_of(axis: str) -> str:
    """Return the install form's field name for an axis, avoiding the reserved `gpu` and `until`."""
    return f"axis:{axis}" if axis in ("gpu", "until") else axis


def _install_query(gpu: str, cell: Cell) -> dict[str, str]:
    return {"gpu": gpu} | {field_of(axis): value for axis, value in cell.values.items()}


def until_of(request: web.Request) -> date | None:
    """Parse the `until` query parameter, the last date to show. None if absent or invalid."""
    try:
        night = date.fromisoformat(request.query.get("until", ""))
    except ValueError:
        return None
    return night if 2000 <= night.year < 3000 else None


def _printable(value: Any) -> Any:
    """Strip control characters from a template's value, and limit its length."""
    if type(value) is not str:
        return "" if value is None else value
    # A template's own separators pass through here too.
    before, after = (" " * edge.isspace() for edge in (value[:1], value[1:][-1:]))
    return f"{before}{plain(value, 4000)}{after}"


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
    "DAY": timedelta(days=1),
    "DAYS": DAYS,
    "ONLY_FAMILY": ONLY_FAMILY,
    "PROMOTION_STATES": PROMOTION_STATES,
    "address": address,
    "path": _path,
    "with_query": with_query,
    "field_of": field_of,
    "install_query": _install_query,
    "headlines": headlines,
    "heat_map": heat_map,
    "level": level,
    "shared_notes": shared_notes,
    "NOT_FAMILIES": (THE_BUILD, THE_RUN),
    "jobs_behind": jobs_behind,
    "short_labels": short_labels,
    "tested": tested,
    "own_results": own_results,
    "removal_notes": removal_notes,
    "installed_by": installed_by,
    "observations": observations,
}


async def page(
    request: web.Request, template: str, *, code: int = 200, **values: Any
) -> web.Response:
    context = request.app[CONTEXT]
    back = "" if request.raw_path == "/" else request.raw_path.encode(errors="replace")
    common = {
        "now": context.now(),
        "here": request.rel_url.raw_path,
        "until": until_of(request),
        "sign_in": with_query("/sign-in", {"next": back}) if is_signed_out(request) else None,
        "wrong_token": has_wrong_token(request),
    }
    html = await asyncio.to_thread(lambda: TEMPLATES.get_template(template).render(common | values))
    return web.Response(text=html, status=code, content_type="text/html", headers=HEADERS)
