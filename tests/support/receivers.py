"""A loopback receiver of announcements, and a server that is told to use it."""

import asyncio
import json
from base64 import b64encode
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web
from standardwebhooks import Webhook

TOKEN = "T0KEN-in-the-path"
SECRET = "whsec_" + b64encode(b"a secret of thirty-two bytes, yes").decode()


class Receivers:
    """Each has a path of its own. The one named `slack` is Slack, and all others are webhooks."""

    def __init__(self):
        self.tries, self.accepted = defaultdict(list), defaultdict(list)
        """By name: the `webhook-id` of each request, and the body of each that got a 200."""
        self.answers = {}
        """By name, in place of a 200: a status with its headers, or an event to wait for."""

    async def receive(self, request):
        name, body = request.match_info["name"], await request.read()
        assert request.content_type == "application/json"
        verify = Webhook(SECRET).verify
        found = json.loads(body) if name == "slack" else verify(body, dict(request.headers))
        self.tries[name].append(request.headers.get("webhook-id"))
        if isinstance(answer := self.answers.get(name), asyncio.Event):
            await answer.wait()
        elif answer:
            return web.Response(status=answer[0], headers=answer[1], text=f"{request.url} {SECRET}")
        self.accepted[name].append(found)
        return web.Response(text="ok")

    def types(self, name="hook"):
        return [each["type"] for each in self.accepted[name]]

    def data(self, kind, name="hook"):
        return [each["data"] for each in self.accepted[name] if each["type"] == kind]

    def add_to(self, world, name="hook", more=""):
        kind = '"slack"' if name == "slack" else '"webhook"\nsecret_env = "HOOK_SECRET"'
        with (world.root / "server.toml").open("a") as config:
            config.write(
                f'[receivers.{name}]\nurl_env = "{name.upper()}_URL"\nkind = {kind}\n{more}\n'
            )
        world.environ.update({f"{name.upper()}_URL": self.url(name), "HOOK_SECRET": SECRET})

    def url(self, name):
        return f"http://127.0.0.1:{self.port}/{name}/{TOKEN}"


@asynccontextmanager
async def receiving():
    receivers, app = Receivers(), web.Application()
    app.router.add_route("*", f"/{{name}}/{TOKEN}", receivers.receive)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        receivers.port = runner.addresses[0][1]
        yield receivers
    finally:
        await runner.cleanup()
