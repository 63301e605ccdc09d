"""GET /healthz: whether this server can store deliveries and work on them."""

import asyncio

from aiohttp import web

from bot.errors import Unavailable
from handlers.web.state import ENGINE

PATIENCE_SECONDS = 3

routes = web.RouteTableDef()


@routes.get("/healthz")
async def healthz(request: web.Request) -> web.Response:
    try:
        problem = await asyncio.wait_for(request.app[ENGINE].trouble(), PATIENCE_SECONDS)
    except (Unavailable, TimeoutError):
        # The cause names the database's host, and anyone may call this route.
        problem = "The database does not answer."
    if problem:
        return web.json_response({"status": "failing", "problem": problem}, status=503)
    return web.json_response({"status": "ok"})
