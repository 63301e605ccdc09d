import hmac
import json
import time
from dataclasses import dataclass

import aiohttp
import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.sandbox import GitHub


class Clock:
    now = 1_800_000_000.5

    def __call__(self):
        return self.now


@dataclass
class Reply:
    status: int
    headers: object
    links: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    """Calls the API with one token. A path that does not start with / is under acme/wheels."""

    def __init__(self, github, session, token=None):
        self.github, self.session, self.token = github, session, token

    def using(self, token):
        return Client(self.github, self.session, token)

    async def __call__(self, line, body=None, *, headers=None, **options):
        method, path = line.split(" ", 1)
        if not path.startswith("http"):
            path = self.github.url + (path if path[0] == "/" else f"/repos/acme/wheels/{path}")
        headers = dict(headers or {})
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        async with self.session.request(
            method, path, json=body, headers=headers, allow_redirects=False, **options
        ) as response:
            return Reply(response.status, response.headers, response.links, await response.read())

    def as_app(self, **claims):
        now = int(time.time())
        claims = {"iat": now - 60, "exp": now + 540, "iss": str(self.github.app_id)} | claims
        return self.using(_sign(self.github.private_key, claims))

    async def as_installation(self, repo):
        path = f"/app/installations/{repo.installation_id}/access_tokens"
        return self.using((await self.as_app()(f"POST {path}", {})).json["token"])


_keys = {}


def _sign(pem, claims):
    """Loading a PEM is slow, so do it once."""
    if pem not in _keys:
        _keys[pem] = jwt.get_algorithm_by_name("RS256").prepare_key(pem)
    return jwt.encode(claims, _keys[pem], "RS256")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def github(clock, request):
    async with GitHub(clock, **getattr(request, "param", {})) as github:
        yield github


@pytest.fixture
def repo(github):
    return github.add_repository("acme/wheels")


@pytest.fixture
async def anonymous(github):
    async with aiohttp.ClientSession() as session:
        yield Client(github, session)


@pytest.fixture
def app(anonymous):
    return anonymous.as_app()


@pytest.fixture
async def api(anonymous, repo):
    return await anonymous.as_installation(repo)


@pytest.fixture
async def inbox(github):
    """The (event, payload, path) of each delivery whose signature is right."""
    received, secret = [], github.webhook_secret.encode()

    async def receive(request):
        body = await request.read()
        signature = "sha256=" + hmac.digest(secret, body, "sha256").hex()
        if request.headers["X-Hub-Signature-256"] != signature:
            return web.Response(status=401)
        received.append((request.headers["X-GitHub-Event"], json.loads(body), request.path))
        return web.Response(status=202)

    application = web.Application()
    application.router.add_post("/{replica}", receive)
    async with TestServer(application, host="127.0.0.1") as server:
        github.webhook_url = str(server.make_url("/hook"))
        yield received
        await github.delivered()


@pytest.fixture
def events(github):
    """A function that names the events sent since it was last called."""
    seen = 0

    def new_events():
        nonlocal seen
        new, seen = github.webhooks.log[seen:], len(github.webhooks.log)
        return [".".join(filter(None, (sent.event, sent.action))) for sent in new]

    return new_events
