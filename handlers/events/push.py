"""Handles `push` and `create` webhooks: a branch or tag was pushed, which may start builds."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.model import Model
from bot.work.keys import SourceKey
from handlers.events.delivery import Delivery

router = Router()


class PushPayload(Model):
    ref: str
    deleted: bool = False


@router.register("push")
@router.register("create")
async def moved(event: Event, delivery: Delivery) -> None:
    push = PushPayload.model_validate(event.data)
    name = push.ref.split("/", 2)[-1] if event.event == "push" else push.ref
    if not push.deleted:
        delivery.wake(SourceKey(delivery.repository), {"ref": name})
