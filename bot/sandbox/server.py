"""The sandbox's HTTP server: authentication, rate limits, faults, ETags and the call log."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aiohttp import web

from bot.sandbox.access import Caller
from bot.sandbox.faults import ApiFault
from bot.sandbox.limits import primary_refusal, secondary_refusal
from bot.sandbox.refusal import Refusal
from bot.sandbox.routes import API, pages
from bot.sandbox.routes.call import Answer, ApiCall, Route

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub


@dataclass
class Exchange:
    """One logged API call. `route` is None for an unknown path, and `status` 0 if unanswered."""

    method: str
    route: str | None
    path: str
    query: dict[str, str]
    time: float
    status: int = 0
    counted: bool = False
    faulted: bool = False
    request_body: bytes = b""
    response_body: bytes = b""


def application(github: GitHub) -> web.Application:
    app = web.Application(client_max_size=32 * 1024 * 1024)
    pages.add_to(app, github)
    for route in API:
        serve = functools.partial(_serve, github, route)
        for pattern in route.patterns:
            app.router.add_route(route.method, github.prefix + pattern, serve)
    app.router.add_route("*", "/{unknown:.*}", functools.partial(_serve_other, github))
    return app


async def _serve_other(github: GitHub, request: web.Request) -> web.Response:
    """Serve a public repository's page, or log the request as a call to an unknown route."""
    parts = request.path.split("/")[1:]
    repo = github.repositories.get("/".join(parts[:2]).lower())
    if repo and not repo.private and request.method == "GET":
        return pages.repository_page(repo, parts[2:])
    return await _serve(github, None, request)


async def _serve(github: GitHub, route: Route | None, request: web.Request) -> web.Response:
    body = await request.read()
    path = request.path.removeprefix(github.prefix)
    exchange = Exchange(
        request.method, route.path if route else None, path, dict(request.query), github.clock()
    )
    github.calls.append(exchange)
    if github.record:
        exchange.request_body = body
    fault = github.faults.take(request.method, path, exchange.query)
    if fault is None:
        response = _answer(github, route, request, body, exchange)
    else:
        exchange.faulted = True
        if fault.after:
            _answer(github, route, request, body, exchange)
        if fault.how in ("hang", "drop"):
            await asyncio.sleep(fault.seconds if fault.how == "hang" else 0)
            if request.transport:
                request.transport.abort()
            return web.Response(status=500)
        response = _failure(github, fault)
    exchange.status = response.status
    if github.record and isinstance(response.body, bytes):
        exchange.response_body = response.body
    return response


def _answer(
    github: GitHub, route: Route | None, request: web.Request, body: bytes, exchange: Exchange
) -> web.Response:
    try:
        caller = github.tokens.identify(request.headers.get("Authorization"), github.app_id)
        creates_content = route is not None and route.creates_content
        github.limits.admit(caller, writes=request.method != "GET", creates_content=creates_content)
    except Refusal as refusal:
        return _refused(refusal, github)
    try:
        if route is None:
            raise Refusal(404, "Not Found")
        call = ApiCall(github, request, caller, _parse(body))
        if (moved := call.redirect()) is None:
            call.authorise(route.need)
        response = _render(moved or route.handler(call), request, caller)
    except Refusal as refusal:
        response = _refused(refusal, github)
    if caller.kind != "app":
        exchange.counted = response.status != 304 or caller.kind == "anonymous"
        if exchange.counted:
            github.limits.count(caller)
        response.headers.update(github.limits.headers(caller))
    return response


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body) if body else None
    except ValueError as error:
        raise Refusal(400, "Problems parsing JSON") from error


def _render(result: object, request: web.Request, caller: Caller) -> web.Response:
    answer = result if isinstance(result, Answer) else Answer(result)
    if answer.body is None:
        return web.Response(status=answer.status, headers=answer.headers)
    text, headers = json.dumps(answer.body), dict(answer.headers)
    if request.method == "GET" and answer.status != 301:
        digest = hashlib.sha256((caller.token + text).encode()).hexdigest()
        headers["ETag"] = f'W/"{digest}"'
        if digest in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
    return web.json_response(text=text, status=answer.status, headers=headers)


def _refused(refusal: Refusal, github: GitHub) -> web.Response:
    if refusal.status == 502:
        # It comes from GitHub's front end, which does not speak JSON.
        return web.Response(status=502, text="<h1>Bad Gateway</h1>", content_type="text/html")
    headers = dict(refusal.headers)
    if "X-RateLimit-Remaining" in headers:
        headers["X-RateLimit-Limit"] = headers["X-RateLimit-Used"] = str(github.limits.hourly)
    return web.json_response(refusal.body, status=refusal.status, headers=headers)


def _failure(github: GitHub, fault: ApiFault) -> web.Response:
    if isinstance(fault.how, int):
        refusal = Refusal(fault.how, "Server Error" if fault.how >= 500 else "Refused")
    elif fault.how == "primary":
        refusal = primary_refusal(github.clock() + (fault.retry_after or 0), fault.limit_status)
    else:
        refusal = secondary_refusal(fault.retry_after, fault.limit_status)
    return _refused(refusal, github)
