"""GET /status.json: the state of every visible channel, for programs."""

import asyncio
import json
from dataclasses import asdict
from typing import Any

from aiohttp import web

from bot.errors import Unavailable
from bot.status.public_json import channel_json
from bot.words import stamp
from handlers.web.access import Viewer, viewer_of

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

routes = web.RouteTableDef()


@routes.get("/status.json")
async def status(request: web.Request) -> web.Response:
    try:
        viewer = await viewer_of(request)
        document = {
            "schema_version": 1,
            "generated_at": stamp(viewer.context.now()),
            "repositories": {name: await _repository(viewer, name) for name in viewer.repositories},
            "parked": [asdict(work) for work in await viewer.parked()],
            "stuck": [asdict(work) for work in await viewer.stuck()],
        }
    except Unavailable:
        raise web.HTTPServiceUnavailable(text="The database did not answer.\n") from None
    return web.json_response(text=await asyncio.to_thread(json.dumps, document), headers=HEADERS)


async def _repository(viewer: Viewer, name: str) -> dict[str, Any]:
    context, shown = viewer.context, await viewer.repository(name)
    channels = {
        board.name: await asyncio.to_thread(channel_json, board, context.now(), viewer.has_token)
        for board in await viewer.boards(shown)
    }
    renamed = shown.renamed
    return {
        "shadow": shown.shadow,
        "policy_error": shown.policy_error,
        "renamed": {"to": renamed.new, "message": str(renamed)} if renamed else None,
        "unclaimed_runs": [
            run.model_dump() | {"created_at": stamp(run.created_at), "reason": run.reason}
            for run in shown.unclaimed
        ],
        "channels": channels,
    }
