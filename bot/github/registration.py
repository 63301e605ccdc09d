"""Registering the App from a manifest, and reading how it is set up."""

import re
from typing import Any
from urllib.parse import quote

from bot.github.app import App
from bot.github.client import Client
from bot.model import Model
from bot.sessions import open_session

_ENTERPRISE_ROOT = "/api/v3"


class Registered(Model):
    """The credentials of a newly registered GitHub App."""

    id: int
    html_url: str
    pem: str
    webhook_secret: str | None = None


def is_enterprise_server(api_url: str) -> bool:
    return api_url.endswith(_ENTERPRISE_ROOT)


def form_url(api_url: str, organization: str | None) -> str:
    """Return the URL to which a browser posts an App manifest."""
    if is_enterprise_server(api_url):
        site = api_url.removesuffix(_ENTERPRISE_ROOT)
    else:
        site = re.sub(r"^(https?://)api\.", r"\1", api_url)
    owner = f"/organizations/{quote(organization, safe='')}" if organization else ""
    return f"{site}{owner}/settings/apps/new"


async def convert(api_url: str, code: str) -> Registered:
    """Exchange a manifest's one-time code for the new App's id, key and webhook secret."""
    async with open_session() as session:
        path = f"/app-manifests/{quote(code, safe='')}/conversions"
        answer = await Client(session, api_url).post(path, data=b"")
    return Registered.model_validate(answer)


async def grants(app: App, repository: str) -> tuple[Any, Any]:
    """Fetch the App and its installation on a repository, each with its permissions and events."""
    return await app.api.getitem("/app"), await app.api.getitem(f"/repos/{repository}/installation")


async def latest_delivery_status(app: App) -> int | None:
    """Return the HTTP status of the newest webhook: 0 for no answer, None if none was sent."""
    deliveries = await app.api.getitem("/app/hook/deliveries?per_page=1")
    return int(deliveries[0]["status_code"] or 0) if deliveries else None
