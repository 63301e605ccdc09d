"""The dashboard's routes. All of them only read."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import date, timedelta
from functools import cache
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.builds import policies
from bot.builds.model import verdict_of
from bot.errors import BadInput, Unavailable
from bot.status.board import Board
from bot.status.boards import read_board, run_summaries
from bot.status.family import family_view
from bot.status.summary import BuildSummary, summarise_build
from handlers.web.access import CHALLENGE, Viewer, has_token, viewer_of
from handlers.web.dashboard.render import HEADERS, page

LISTED_RUNS = 60
"""A channel's page lists whole nights until it has this many."""

_REPOSITORY = "/r/{owner}/{name}"
_ASSETS = {"dashboard.css": "text/css", "icon.svg": "image/svg+xml"}

Page = Callable[[web.Request, Viewer], Awaitable[web.Response]]

routes = web.RouteTableDef()


class _Absent(Exception):
    """It does not exist, or the viewer may not see it. The two look the same."""


def _page(route: str) -> Callable[[Page], Handler]:
    def register(show: Page) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            try:
                viewer = await viewer_of(request)
                try:
                    return await show(request, viewer)
                except _Absent:
                    return await page(viewer, "absent.html", code=404)
            except BadInput as error:
                raise web.HTTPBadRequest(text=f"{error}\n", headers=HEADERS) from None
            except Unavailable:
                raise web.HTTPServiceUnavailable(text="The database did not answer.\n") from None

        routes.get(route)(handler)
        return handler

    return register


def _repository(request: web.Request, viewer: Viewer) -> str:
    name = "{owner}/{name}".format_map(request.match_info).lower()
    if name not in viewer.repositories:
        raise _Absent
    return name


def _until(request: web.Request) -> date | None:
    if "until" not in request.query:
        return None
    try:
        night = date.fromisoformat(request.query["until"])
    except ValueError:
        night = date.min
    if not 2000 <= night.year < 3000:
        raise BadInput("`until` must be a date such as 2026-08-14.")
    return night


async def _board(request: web.Request, viewer: Viewer) -> Board:
    shown = await viewer.repository(_repository(request, viewer))
    name = request.match_info["channel"]
    if name not in shown.channels:
        raise _Absent
    return await read_board(viewer.context, shown.name, name, shown.channels[name], _until(request))


@_page("/")
async def overview(request: web.Request, viewer: Viewer) -> web.Response:
    repositories = []
    for name in viewer.repositories:
        shown = await viewer.repository(name)
        boards = [await read_board(viewer.context, name, *each) for each in shown.channels.items()]
        repositories.append((shown, sorted(boards, key=lambda board: not board.gating)))
    return await page(
        viewer, "overview.html", repositories=repositories, parked=await viewer.parked()
    )


@_page(_REPOSITORY + "/channels/{channel}")
async def channel(request: web.Request, viewer: Viewer) -> web.Response:
    board = await _board(request, viewer)
    runs = _whole_nights(board.builds)
    earlier = runs and board.first_built_at and board.first_built_at < runs[-1].created_at
    older = runs[-1].night - timedelta(days=1) if earlier else None
    shown, until = await viewer.repository(board.repository), _until(request)
    return await page(
        viewer, "channel.html", board=board, shown=shown, runs=runs, older=older, until=until
    )


def _whole_nights(builds: Sequence[BuildSummary]) -> list[BuildSummary]:
    last = builds[:LISTED_RUNS][-1].night if builds else date.min
    return [build for build in builds if build.night >= last]


@_page(_REPOSITORY + "/channels/{channel}/families/{family}")
async def family(request: web.Request, viewer: Viewer) -> web.Response:
    db, board, name = viewer.context.db, await _board(request, viewer), request.match_info["family"]
    view = await asyncio.to_thread(family_view, board, name)
    if not view.results and name not in (await viewer.repository(board.repository)).families:
        raise _Absent
    releases = []
    for each in view.releases:
        promotion = await db.promotions.get(each.id)
        terms = await policies.frozen_terms(db, await db.builds.get(each.build_id))
        releases.append((promotion.receipt, terms))
    return await page(viewer, "family.html", board=board, family=name, view=view, releases=releases)


@_page(_REPOSITORY + "/runs/{run:[0-9]{1,18}}")
async def run(request: web.Request, viewer: Viewer) -> web.Response:
    db, number = viewer.context.db, int(request.match_info["run"])
    build = await db.runs.first(repository=_repository(request, viewer), run_id=number)
    if build is None:
        raise _Absent
    return await page(
        viewer,
        "run.html",
        build=build,
        verdict=verdict_of(build),
        summary=summarise_build(build),
        terms=await policies.frozen_terms(db, build),
        follow_ups=(await run_summaries(db).find(follows=build.id))[::-1],
        promotions=(await db.promotions.find(build_id=build.id))[::-1],
    )


@_page(_REPOSITORY + "/receipts/{receipt:[0-9a-f-]{1,40}}")
async def receipt(request: web.Request, viewer: Viewer) -> web.Response:
    db, name = viewer.context.db, request.match_info["receipt"]
    promotion = await db.promotions.first(repository=_repository(request, viewer), id=name)
    if promotion is None or promotion.receipt is None:
        raise _Absent
    terms = await policies.frozen_terms(db, await db.builds.get(promotion.build_id))
    return await page(
        viewer, "receipt.html", receipt=promotion.receipt, yank=promotion.yanked, terms=terms
    )


@routes.get("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    """Has the browser ask for the token, which it then sends with every page."""
    if has_token(request):
        raise web.HTTPSeeOther("/", headers=HEADERS)
    message = "Give any user name, and WHEELGATE_DASHBOARD_TOKEN as the password.\n"
    raise web.HTTPUnauthorized(text=message, headers=HEADERS | CHALLENGE)


@routes.get("/static/{name}")
async def asset(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _ASSETS:
        raise web.HTTPNotFound
    headers = HEADERS | {"Cache-Control": "max-age=300"}
    return web.Response(text=_asset(name), content_type=_ASSETS[name], headers=headers)


@cache
def _asset(name: str) -> str:
    return (files("handlers.web.dashboard") / "static" / name).read_text("utf-8")
