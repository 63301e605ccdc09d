"""The baseline: gidgethub and aiohttp verify and parse a delivery, and store nothing."""

import os

from aiohttp import web
from gidgethub.sansio import Event

SECRET = os.environ["WHEELGATE_WEBHOOK_SECRET"]


async def webhook(request):
    Event.from_http(request.headers, await request.read(), secret=SECRET)
    return web.Response(status=202, text="Stored.\n")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/webhook", webhook)
    web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]), access_log=None, print=None)
