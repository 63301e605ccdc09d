"""Registers a new GitHub App from a manifest."""

import re
from urllib.parse import quote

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
