"""Posts an announcement to a webhook or Slack receiver, without exposing its URL or secret."""

import asyncio
import base64
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from standardwebhooks import Webhook
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader
from yarl import URL

from bot.config import ReceiverConfig
from bot.errors import BadInput
from bot.notify.events import ChannelEvent
from bot.notify.formats import slack_body, webhook_body
from bot.sessions import open_session
from bot.settings import Settings

DEADLINE_SECONDS = 20
MAX_RETRY_AFTER_SECONDS = 8 * 3600
"""The longest pause that a receiver's Retry-After can ask for."""
MIN_SECRET_BYTES = 24


@dataclass(frozen=True)
class Endpoint:
    url: URL = field(repr=False)
    signer: Webhook | None = field(repr=False)
    """Signs the requests. None for Slack, whose URL is its secret."""


@dataclass(frozen=True)
class SendFailure:
    cause: str
    """The HTTP status or the exception's type. An exception's text could leak the secret URL."""
    status: int | None = None
    retry_after: float = 0


def endpoint_of(settings: Settings, name: str, receiver: ReceiverConfig) -> Endpoint:
    text = settings.need(receiver.url_env, f"the URL of receiver {name}")
    try:
        url = URL(text)
        is_valid = url.scheme in ("http", "https") and url.host and not re.search(r"\s", text)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise BadInput(f"{receiver.url_env} must be an http(s) URL, that of receiver {name}.")
    if receiver.secret_env is None:
        return Endpoint(url, None)
    text = settings.need(receiver.secret_env, f"the secret of receiver {name}")
    try:
        text = text.removeprefix("whsec_").rstrip("=")
        secret = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        secret = b""
    if len(secret) < MIN_SECRET_BYTES:
        raise BadInput(
            f"{receiver.secret_env} must be whsec_ and at least {MIN_SECRET_BYTES} bytes in "
            "base64. Make one with `echo whsec_$(openssl rand -base64 32)`."
        )
    return Endpoint(url, Webhook(secret))


async def send(endpoint: Endpoint, event: ChannelEvent) -> SendFailure | None:
    headers = {"Content-Type": "application/json", "User-Agent": "wheelgate"}
    body = webhook_body(event) if endpoint.signer else slack_body(event)
    if endpoint.signer:
        now = datetime.now(UTC)
        headers["webhook-id"], headers["webhook-timestamp"] = event.id, str(int(now.timestamp()))
        headers["webhook-signature"] = endpoint.signer.sign(event.id, now, body)
    try:
        async with (
            asyncio.timeout(DEADLINE_SECONDS),
            open_session() as http,
            http.post(endpoint.url, data=body, headers=headers, allow_redirects=False) as answer,
        ):
            status, pause = answer.status, answer.headers.get("Retry-After", "")
    except Exception as error:
        return SendFailure(type(error).__name__)
    if 200 <= status < 300:
        return None
    seconds = 0.0
    with suppress(InvalidHeader, ValueError, OverflowError):
        seconds = Retry(retry_after_max=MAX_RETRY_AFTER_SECONDS).parse_retry_after(pause)
    return SendFailure(f"status {status}", status, seconds)
