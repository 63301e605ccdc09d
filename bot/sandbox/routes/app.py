"""API routes for the App's installations, tokens, deliveries and registration."""

from bot.sandbox.access import TOKEN_SECONDS, Caller
from bot.sandbox.refusal import Refusal, found
from bot.sandbox.routes.call import REPO, Answer, ApiCall, Routes
from bot.sandbox.shapes import common
from bot.sandbox.shapes.common import Json, stamp
from bot.sandbox.webhooks import FakeDelivery

DELIVERY_SECONDS = 3 * 86_400
MANIFEST_SECONDS = 3600

routes = Routes()


@routes.on("GET", "/app", "jwt")
def get_app(call: ApiCall) -> object:
    return common.app(call.github) | {"installations_count": len(call.github.installations)}


@routes.on("GET", f"{REPO}/installation", "jwt")
def get_installation(call: ApiCall) -> object:
    found(call.repo.installation_id)
    return common.installation(call.github, call.repo.owner)


@routes.on("POST", "/app/installations/{installation_id}/access_tokens", "jwt")
def create_token(call: ApiCall) -> object:
    github, number = call.github, int(call.args["installation_id"])
    if number not in github.installations.values():
        raise Refusal(404, "Not Found")
    caller = Caller(
        "installation",
        github.bot_login,
        installation_id=number,
        permissions=dict(github.permissions),
        expires_at=github.now() + TOKEN_SECONDS,
    )
    token = github.tokens.issue(caller, f"ghs_{github.app_id}_")
    return Answer({"token": token, "expires_at": stamp(caller.expires_at)}, 201)


def _deliveries(call: ApiCall) -> list[FakeDelivery]:
    """Return the finished delivery attempts that GitHub still keeps, newest first."""
    oldest = call.github.now() - DELIVERY_SECONDS
    log = reversed(call.github.webhooks.log)
    return [sent for sent in log if sent.status is not None and sent.time >= oldest]


def _succeeded(delivery: FakeDelivery) -> bool:
    return 200 <= (delivery.status or 0) < 400


def _summary(delivery: FakeDelivery) -> Json:
    failure = f"Invalid HTTP Response: {delivery.status}" if delivery.status else "timed out"
    return {
        "id": delivery.id,
        "guid": delivery.guid,
        "delivered_at": stamp(delivery.time),
        "redelivery": delivery.redelivery,
        "duration": 0,
        "status": "OK" if _succeeded(delivery) else failure,
        "status_code": delivery.status,
        "event": delivery.event,
        "action": delivery.action,
        "installation_id": delivery.installation_id,
        "repository_id": delivery.repository_id,
    }


@routes.on("GET", "/app/hook/deliveries", "jwt")
def list_deliveries(call: ApiCall) -> object:
    deliveries, size = _deliveries(call), call.page_size
    if cursor := call.query.get("cursor"):
        last = cursor.removeprefix("v1_")
        if not last.isdecimal():
            raise Refusal(400, "Invalid cursor")
        deliveries = [delivery for delivery in deliveries if delivery.id < int(last)]
    if status := call.query.get("status"):
        deliveries = [sent for sent in deliveries if _succeeded(sent) == (status == "success")]
    answer = Answer([_summary(delivery) for delivery in deliveries[:size]])
    if len(deliveries) > size:
        answer.headers = call.next_link(cursor=f"v1_{deliveries[size - 1].id}")
    return answer


@routes.on("GET", "/app/hook/deliveries/{delivery_id}", "jwt")
def get_delivery(call: ApiCall) -> object:
    delivery = call.pick(_deliveries(call), "delivery_id")
    return _summary(delivery) | {
        "request": {"headers": call.github.webhooks.headers(delivery), "payload": delivery.payload},
        "response": {"headers": None, "payload": None},
    }


@routes.on("POST", "/app-manifests/{code}/conversions", "nothing")
def convert_manifest(call: ApiCall) -> object:
    """Exchange an App manifest's one-time code for the App's credentials.

    The App takes the manifest's permissions and events. The manifest's webhook URL is ignored.
    """
    github = call.github
    manifest, created_at = found(github.manifests.pop(call.args["code"], None))
    if github.now() - created_at >= MANIFEST_SECONDS:
        raise Refusal(404, "Not Found")
    github.permissions = {"metadata": "read", **manifest.get("default_permissions", {})}
    github.events = list(manifest.get("default_events", []))
    credentials = {
        "name": manifest.get("name", github.app_slug),
        "client_id": "Iv1.sandbox",
        "client_secret": "sandbox-client-secret",
        "webhook_secret": github.webhook_secret,
        "pem": github.private_key,
    }
    return Answer(common.app(github) | credentials, 201)
