"""Routes outside the REST API: the form that registers an App, and artifact downloads."""

from __future__ import annotations

import json
import secrets
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web
from yarl import URL

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub

DOWNLOAD_SECONDS = 60


def add_to(app: web.Application, github: GitHub) -> None:
    app.router.add_post("/settings/apps/new", partial(_register, github))
    app.router.add_post("/organizations/{org}/settings/apps/new", partial(_register, github))
    app.router.add_get("/blobs/{signature}", partial(_download, github))


async def _register(github: GitHub, request: web.Request) -> web.Response:
    """Accept a posted App manifest as if the user approved it, and redirect with a code."""
    form = await request.post()
    try:
        manifest = json.loads(str(form["manifest"]))
        target, _homepage = URL(manifest["redirect_url"]), manifest["url"]
    except (KeyError, TypeError, ValueError) as error:
        return web.Response(status=422, text=f"Invalid GitHub App configuration: {error}")
    code = secrets.token_hex(20)
    github.manifests[code] = manifest, github.now()
    target = target.update_query(code=code)
    if state := request.query.get("state") or form.get("state"):
        target = target.update_query(state=str(state))
    return web.Response(status=302, headers={"Location": str(target)})


async def _download(github: GitHub, request: web.Request) -> web.Response:
    if "Authorization" in request.headers:
        return web.Response(status=400, text="The URL is signed; send no Authorization header.")
    artifact, signed_at = github.downloads.get(request.match_info["signature"], (None, 0))
    if artifact is None or github.now() - signed_at > DOWNLOAD_SECONDS:
        return web.Response(status=403, text="The signature is not valid at this time.")
    return web.Response(body=artifact.content, content_type="application/octet-stream")
