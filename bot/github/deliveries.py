"""GitHub's log of the App's webhook deliveries."""

from typing import Any

from pydantic import AwareDatetime

from bot.github.client import Client
from bot.github.errors import suppress_status
from bot.model import Model


class DeliveryAttempt(Model):
    id: int
    guid: str
    """The webhook delivery's id, which stays the same when it is redelivered."""
    delivered_at: AwareDatetime
    status_code: int
    event: str
    action: str | None = None


async def failed_since(app: Client, since: float) -> list[DeliveryAttempt]:
    """List the webhook delivery attempts from `since` onwards that got no 2xx, oldest first."""
    found: list[DeliveryAttempt] = []
    async for page in app.pages("/app/hook/deliveries?per_page=100&status=failure"):
        listed = [DeliveryAttempt.model_validate(item) for item in page]
        recent = [item for item in listed if item.delivered_at.timestamp() >= since]
        # Not every release of GitHub filters by status.
        found += [item for item in recent if item.status_code // 100 != 2]
        if len(recent) < len(listed):
            break
    return sorted(found, key=lambda item: (item.delivered_at, item.id))


async def newest(app: Client) -> DeliveryAttempt | None:
    listed = await app.getitem("/app/hook/deliveries?per_page=1")
    return DeliveryAttempt.model_validate(listed[0]) if listed else None


async def newest_time(app: Client) -> float:
    """Return the time of the latest delivery attempt, by GitHub's clock. 0 if there is none."""
    return attempt.delivered_at.timestamp() if (attempt := await newest(app)) else 0


async def payload(app: Client, attempt_id: int) -> Any:
    """Fetch a webhook delivery's payload. Returns None if GitHub no longer keeps it."""
    with suppress_status(404):
        return (await app.getitem(f"/app/hook/deliveries/{attempt_id}"))["request"]["payload"]
    return None
