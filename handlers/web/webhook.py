"""POST /webhook: verifies a delivery's signature, and stores its work before answering."""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import parse_qs

import gidgethub
from aiohttp import web
from aiohttp.http import HttpProcessingError
from gidgethub.sansio import Event, validate_event
from pydantic_core import from_json

from bot import metrics
from bot.errors import BadInput, Unavailable
from bot.files import MIB
from bot.logs import log
from handlers.events.routing import route
from handlers.events.runs import parse_job_event
from handlers.web.state import CONTEXT, INBOX

MAX_BODY = 25 * MIB

_TOKEN = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_SIGNATURE = re.compile(r"sha256=[0-9a-f]{64}")

routes = web.RouteTableDef()


@routes.post("/webhook")
async def webhook(request: web.Request) -> web.Response:
    try:
        status, text = await _receive(request)
    except web.HTTPUnauthorized:
        status, text = 401, "X-Hub-Signature-256 is missing or does not match."
    except web.HTTPRequestEntityTooLarge:
        status, text = 413, f"The body is larger than {MAX_BODY // MIB} MiB."
    except BadInput as error:
        status, text = 400, str(error).encode(errors="replace").decode()
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        status, text = 400, "The body is cut short, or is not encoded as its headers say."
    except Unavailable as error:
        log.error("database unavailable", error=str(error))
        status, text = 503, "The delivery could not be stored."
    if status >= 400:
        delivery = request.headers.get("x-github-delivery", "")[:100]
        log.warning("delivery refused", delivery=delivery, status=status, reason=text)
    metrics.WEBHOOKS.labels(status).inc()
    return web.Response(status=status, text=f"{text}\n")


async def _receive(request: web.Request) -> tuple[int, str]:
    context = request.app[CONTEXT]
    if (request.content_length or 0) > MAX_BODY:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY, request.content_length or 0)
    # gidgethub would also take SHA-1, and fails on a signature that is not ASCII.
    if not _SIGNATURE.fullmatch(signature := request.headers.get("x-hub-signature-256", "")):
        raise web.HTTPUnauthorized
    _verify(body := await request.read(), signature, context.settings.webhook_secrets)
    event = _event(request, body)
    wake = await route(event, context.config, context.app.id, context.names.served_as)
    if wake is None:
        return 200, "Ignored."
    await request.app[INBOX].store(wake)
    return 202, "Stored."


def _verify(body: bytes, signature: str, secrets: Sequence[str]) -> None:
    for secret in secrets:
        with suppress(gidgethub.ValidationFailure):
            return validate_event(body, signature=signature, secret=secret)
    raise web.HTTPUnauthorized


def _event(request: web.Request, body: bytes) -> Event:
    """Parse a webhook request into an `Event`, faster than gidgethub's `Event.from_http`."""
    name, delivery = (request.headers.get(f"x-github-{key}", "") for key in ("event", "delivery"))
    if not (_TOKEN.fullmatch(name) and _TOKEN.fullmatch(delivery)):
        raise BadInput("X-GitHub-Event or X-GitHub-Delivery is missing or malformed.")
    with suppress(ValueError, KeyError):
        if request.content_type == "application/json":
            parse = parse_job_event if name == "workflow_job" else from_json
            return Event(parse(body), event=name, delivery_id=delivery)
        if request.content_type == "application/x-www-form-urlencoded":
            payload = parse_qs(body.decode())["payload"][0]
            return Event(from_json(payload), event=name, delivery_id=delivery)
    raise BadInput("The body must be JSON, or a form with JSON in `payload`.")
