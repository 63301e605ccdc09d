"""POST /webhook: verify, parse, store, and only then answer."""

import re
from collections.abc import Mapping, Sequence

import gidgethub
import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from gidgethub.sansio import Event

from bot import metrics
from bot.errors import BadInput, Unavailable
from bot.files import MIB
from handlers.events.routing import route
from handlers.web.state import CONTEXT, INBOX

MAX_BODY = 25 * MIB

_TOKEN = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_SIGNATURE = re.compile(r"sha256=[0-9a-f]{64}")

routes = web.RouteTableDef()
log = structlog.get_logger()


class _Unsigned(Exception):
    pass


@routes.post("/webhook")
async def webhook(request: web.Request) -> web.Response:
    try:
        status, text = await _receive(request)
    except _Unsigned:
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
    if not _SIGNATURE.fullmatch(request.headers.get("x-hub-signature-256", "")):
        raise _Unsigned
    event = _verified(request.headers, await request.read(), context.settings.webhook_secrets)
    wake = await route(event, context.config, context.app.id)
    if wake is None:
        return 200, "Ignored."
    await request.app[INBOX].store(wake)
    return 202, "Stored."


def _verified(headers: Mapping[str, str], body: bytes, secrets: Sequence[str]) -> Event:
    for secret in secrets:
        try:
            event = Event.from_http(headers, body, secret=secret)
        except gidgethub.ValidationFailure:
            continue
        except gidgethub.BadRequest:
            raise BadInput("The body must be JSON, or a form with JSON in `payload`.") from None
        except (LookupError, RecursionError):
            raise BadInput("The body or a header that GitHub always sends is malformed.") from None
        if not (_TOKEN.fullmatch(event.event) and _TOKEN.fullmatch(event.delivery_id)):
            raise BadInput("X-GitHub-Event or X-GitHub-Delivery is malformed.")
        return event
    raise _Unsigned
