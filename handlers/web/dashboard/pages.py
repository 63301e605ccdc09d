"""The dashboard's routes, all of which are read-only."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from bot import words
from bot.builds import policies
from bot.builds.model import verdict_of
from bot.errors import BadInput, Unavailable, suggest
from bot.pulls.commits import COMMITS
from bot.status.absences import absences, recent_cells
from bot.status.board import Board
from bot.status.boards import read_board, run_summaries
from bot.status.family import family_view
from bot.status.installs import InstallRow, install_rows, mark_repeat, read_offers
from bot.status.offers import Choice, Offers, Options, options_of
from bot.status.summary import summarise_build
from bot.wheels.search import key_of, matching
from handlers.web.access import (
    RepositoryView,
    Viewer,
    has_token,
    has_wrong_token,
    is_signed_out,
    viewer_of,
)
from handlers.web.dashboard.errors import Link, PageError, UnknownRepository, is_local
from handlers.web.dashboard.render import HEADERS, address, field_of, page, until_of, with_query
from handlers.web.state import CONTEXT

LISTED_RUNS = 60
"""About how many runs a channel's page lists. The oldest night listed is shown whole."""
LISTED_RECEIPTS = 20

_REPOSITORY = "/r/{owner}/{name}"
_ASSETS = {
    "dashboard.css": "text/css",
    "icon.svg": "image/svg+xml",
    "install.css": "text/css",
    "install.js": "text/javascript",
}
_SHORT_FORMS = {"python": r"^(?:python ?)?(\d+\.\d+)(?:\.\d+(?:[abrc]+\d+)?)?", "gpu": r"^(\w+):.*"}
"""Regexes whose group 1 is the useful part of a value like `Python 3.12.3` or `gfx942:xnack-`."""

Page = Callable[[web.Request, Viewer], Awaitable[web.Response]]

routes = web.RouteTableDef()


def _page(route: str) -> Callable[[Page], Handler]:
    """Decorate a page's handler: register its route, pass it the viewer, and render its errors."""

    def register(show: Page) -> Handler:
        @routes.get(route)
        async def handler(request: web.Request) -> web.Response:
            if "until" in request.query and until_of(request) is None:
                given = request.query["until"][:80]
                today = [("Show this page as of today", request.rel_url.raw_path)]
                message = f"until must be a date such as 2026-08-14, not “{given}”."
                raise PageError(message, today, 400)
            try:
                viewer = await viewer_of(request)
                if not (viewer.repositories or request.match_info) and is_signed_out(request):
                    return await page(request, "sign_in.html", until=None)
                return await show(request, viewer)
            except web.HTTPUnauthorized:
                raise PageError("The token is wrong.", code=401) from None
            except BadInput as error:
                raise PageError(str(error), code=400) from None
            except Unavailable:
                again = [("Try again", request.raw_path)]
                raise PageError("The database did not answer.", again, 503) from None

        return handler

    return register


async def _repository(request: web.Request, viewer: Viewer) -> RepositoryView:
    """Read the repository that a URL names. A private one gets the same error as a missing one."""
    name = "{owner}/{name}".format_map(request.match_info).lower()
    if name not in viewer.repositories:
        raise UnknownRepository(f"There is no repository {name[:200]} here, or it is private.")
    return await viewer.repository(name)


def _channel_links(shown: RepositoryView) -> list[Link]:
    return [(f"Channel {name}", address(shown.name, "channels", name)) for name in shown.channels]


async def _board(request: web.Request, viewer: Viewer, shown: RepositoryView) -> Board:
    name = request.match_info["channel"]
    if shown.policy is None or name not in shown.channels:
        raise PageError(f"{shown.name} has no channel “{name[:80]}”.", _channel_links(shown))
    return await read_board(viewer.context, shown.name, name, shown.policy, until_of(request))


@_page("/")
async def overview(request: web.Request, viewer: Viewer) -> web.Response:
    repositories = []
    for name in viewer.repositories:
        boards = await viewer.boards(shown := await viewer.repository(name), until_of(request))
        repositories.append((shown, sorted(boards, key=lambda board: not board.is_active)))
    work: dict[str, Any] = {"parked": await viewer.parked(), "stuck": await viewer.stuck()}
    return await page(request, "overview.html", viewer=viewer, repositories=repositories, **work)


@_page(_REPOSITORY)
async def repository(request: web.Request, viewer: Viewer) -> web.Response:
    shown = await _repository(request, viewer)
    message = f"{shown.name} has no page of its own. Choose a channel."
    raise PageError(message, _channel_links(shown))


@_page(_REPOSITORY + "/channels/{channel}")
async def channel(request: web.Request, viewer: Viewer) -> web.Response:
    shown = await _repository(request, viewer)
    board = await _board(request, viewer, shown)
    last = board.builds[:LISTED_RUNS][-1].night if board.builds else date.min
    runs = [build for build in board.builds if build.night >= last]
    earlier = runs and board.first_built_at and board.first_built_at < runs[-1].created_at
    older = runs[-1].night - timedelta(days=1) if earlier else None
    return await page(
        request, "channel.html", viewer=viewer, board=board, shown=shown, runs=runs, older=older
    )


@_page(_REPOSITORY + "/channels/{channel}/families/{family}")
async def family(request: web.Request, viewer: Viewer) -> web.Response:
    db, name = viewer.context.db, request.match_info["family"]
    board = await _board(request, viewer, await _repository(request, viewer))
    view = await asyncio.to_thread(family_view, board, name)
    offers = await read_offers(db, board.repository, board.name, board.policy)
    rows = [row for row in await install_rows(db, offers, Choice(name)) if row.family == name]
    if not (view.results or rows or name in board.policy.families):
        hint = suggest(name[:80], board.policy.families)
        back = [(f"Channel {board.name}", address(board.repository, "channels", board.name))]
        raise PageError(f"Channel {board.name} has no family “{name[:80]}”. {hint}", back)
    return await page(request, "family.html", board=board, family=name, view=view, rows=rows)


@_page(_REPOSITORY + "/runs/{run}")
async def run(request: web.Request, viewer: Viewer) -> web.Response:
    db, given = viewer.context.db, request.match_info["run"]
    shown = await _repository(request, viewer)
    if not re.fullmatch("[0-9]{1,18}", given):
        raise PageError(f"“{given[:80]}” is not the number of a run.", _channel_links(shown))
    if (build := await db.runs.first(repository=shown.name, run_id=int(given))) is None:
        why = [other.reason for other in shown.unclaimed if other.run_id == int(given)]
        message = " ".join([f"wheelgate follows no run {given} of {shown.name}.", *why])
        raise PageError(message, _channel_links(shown))
    board = None
    if shown.policy and build.channel in shown.channels:
        board = await read_board(viewer.context, shown.name, build.channel, shown.policy)
    listed = [other for other in board.builds if other.id == build.id] if board else []
    summary = listed[0] if listed else await asyncio.to_thread(summarise_build, build)
    proposed = await db.notes.get(COMMITS, shown.name, summary.commit) if summary.commit else None
    return await page(
        request,
        "run.html",
        viewer=viewer,
        shown=shown,
        board=board,
        build=build,
        verdict=verdict_of(build),
        summary=summary,
        pulls=[summary.pull] if summary.pull else sorted(proposed.pulls if proposed else ()),
        terms=await policies.frozen_terms(db, build),
        follow_ups=(await run_summaries(db).find(follows=build.id))[::-1],
        promotions=(await db.promotions.find(build_id=build.id))[::-1],
    )


@_page(_REPOSITORY + "/receipts/{receipt}")
async def receipt(request: web.Request, viewer: Viewer) -> web.Response:
    db, name = viewer.context.db, request.match_info["receipt"]
    shown = await _repository(request, viewer)
    is_id = re.fullmatch(r"[\w.+-]{1,1000}", name, re.ASCII)
    promotion = await db.promotions.first(repository=shown.name, id=name) if is_id else None
    if promotion is None or promotion.receipt is None:
        raise PageError(f"{shown.name} has no receipt “{name[:80]}”.", _channel_links(shown))
    terms = await policies.frozen_terms(db, await db.builds.get(promotion.build_id))
    return await page(
        request, "receipt.html", receipt=promotion.receipt, yank=promotion.yanked, terms=terms
    )


@_page("/search")
async def search(request: web.Request, viewer: Viewer) -> web.Response:
    query, key, fault, found = request.query.get("q", "").strip(), "", "", []
    if query:
        try:
            key, promotions = key_of(query), viewer.context.db.promotions
            found = await promotions.search(
                [key], LISTED_RECEIPTS + 1, repository=list(viewer.repositories)
            )
        except BadInput as error:
            fault = str(error)
    return await page(
        request,
        "search.html",
        code=400 if fault else 200,
        query=query,
        fault=fault,
        promotions=found[:LISTED_RECEIPTS],
        has_more=len(found) > LISTED_RECEIPTS,
        matching=partial(matching, key),
        until=None,
    )


@_page("/install")
async def install(request: web.Request, viewer: Viewer) -> web.Response:
    db, channels = viewer.context.db, []
    for name in viewer.repositories:
        for board in await viewer.boards(await viewer.repository(name)):
            if board.channel.release or board.channel.known_good:
                channels.append((await read_offers(db, name, board.name, board.policy), board))
    built = (cell for _, board in channels for cell in recent_cells(board))
    options = await asyncio.to_thread(options_of, [offers for offers, _ in channels], built)
    choice = _choice(request, options)
    sections: list[tuple[Offers, list[InstallRow], object]] = []
    for offers, board in channels:
        above = [(other.name, row) for other, rows, _ in sections for row in rows]
        rows = [mark_repeat(row, above) for row in await install_rows(db, offers, choice)]
        sections.append((offers, rows, absences(offers, board, choice)))
    return await page(
        request, "install.html", options=options, choice=choice, sections=sections, until=None
    )


def _choice(request: web.Request, options: Options) -> Choice:
    """Parse the install form's query parameters. If only one GPU exists, it is the default."""

    def chosen(name: str, known: Sequence[str]) -> str:
        given = request.query.get(name, "").strip()
        if given in known or not given:
            return given
        short = re.sub(_SHORT_FORMS.get(name, "()"), r"\1", given.lower())
        if fitting := [value for value in known if value.lower() == short]:
            return fitting[0]
        kept = {key: value for key, value in request.query.items() if key != name}
        message = f"No policy, release or recent run here names {name} “{given[:80]}”."
        hint = f"Choose from: {words.some(known, 30)}." if known else ""
        raise PageError(f"{message} {hint}", [("Choose again", with_query("/install", kept))])

    gpus = [*options.devices, *options.families]
    only = gpus[0] if len(gpus) == 1 else ""
    values = {axis: chosen(field_of(axis), known) for axis, known in options.axes.items()}
    return Choice(chosen("gpu", gpus) or only, {a: value for a, value in values.items() if value})


@routes.get("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    """Make the browser ask for the token, which it then sends with every page."""
    asked = request.query.get("next", "/")
    back = asked if is_local(asked) else "/"
    if has_token(request):
        raise web.HTTPSeeOther(back, headers=HEADERS)
    links = [("Sign in", with_query("/sign-in", {"next": back})), ("Go on without it", back)]
    if request.app[CONTEXT].settings.dashboard_token is None:
        message = "This server has no WHEELGATE_DASHBOARD_TOKEN, so nobody can sign in."
        raise PageError(message, links[1:], 401)
    fault = "The token is wrong. " if has_wrong_token(request) else ""
    message = f"{fault}Give any user name, and WHEELGATE_DASHBOARD_TOKEN as the password."
    raise PageError(message, links, 401)


@routes.get("/static/{name}")
async def asset(request: web.Request) -> web.FileResponse:
    if (name := request.match_info["name"]) not in _ASSETS:
        raise web.HTTPNotFound
    headers = {"Cache-Control": "max-age=300", "Content-Type": f"{_ASSETS[name]}; charset=utf-8"}
    return web.FileResponse(Path(__file__).with_name("static") / name, headers=HEADERS | headers)
