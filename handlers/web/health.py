"""GET /healthz: reports whether this server can store webhooks and process its work queue."""

import asyncio

from aiohttp import web

from bot.errors import Unavailable
from handlers.web.state import CONTEXT, ENGINE

PATIENCE_SECONDS = 3
"""The check fails if the database takes longer than this to answer."""

routes = web.RouteTableDef()


@routes.get("/healthz")
async def healthz(request: web.Request) -> web.Response:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            problem = await request.app[ENGINE].trouble()
            stuck = await request.app[CONTEXT].db.work.stuck()
    except (Unavailable, TimeoutError):
        # The cause names the database's host, and anyone may call this route.
        problem = "The database does not answer."
    if problem:
        return web.json_response({"status": "failing", "problem": problem}, status=503)
    # A restart would not fix a store or a repository, so stuck work is reported but is no failure.
    return web.json_response({"status": "ok"} | ({"stuck": len(stuck)} if stuck else {}))
