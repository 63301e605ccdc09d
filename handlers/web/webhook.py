"""POST /webhook: verify, parse, store, and only then answer."""

import re
from collections.abc import Mapping, Sequence

import gidgethub
import structlog
from aiohttp import web
from gidgethub.sansio import Event

from bot.errors import BadInput, Unavailable
from bot.files import MIB
from handlers.events.routing import route
from handlers.web.state import CONTEXT, INBOX

MAX_BODY = 25 * MIB

_TOKEN = re.compile(r"[\w.:-]{1,100}", re.ASCII)

routes = web.RouteTableDef()
log = structlog.get_logger()


@routes.post("/webhook")
async def webhook(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    if (request.content_length or 0) > MAX_BODY:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY, request.content_length or 0)
    try:
        event = _verified(request.headers, await request.read(), context.settings.webhook_secrets)
        wake = await route(event, context.config, context.app.id)
        if wake is None:
            return web.Response(status=200, text="Ignored.\n")
        await request.app[INBOX].store(wake)
    except (BadInput, web.RequestPayloadError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n".encode(errors="replace").decode()) from None
    except Unavailable as error:
        log.error("delivery not stored", delivery=event.delivery_id, error=str(error))
        raise web.HTTPServiceUnavailable(text="The delivery could not be stored.\n") from None
    return web.Response(status=202, text="Stored.\n")


def _verified(headers: Mapping[str, str], body: bytes, secrets: Sequence[str]) -> Event:
    signature = headers.get("x-hub-signature-256", "")
    # gidgethub would also take SHA-1, and fails on a signature that is not ASCII.
    for secret in secrets if signature.startswith("sha256=") and signature.isascii() else ():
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
    raise web.HTTPUnauthorized(text="X-Hub-Signature-256 is missing or does not match.\n")
