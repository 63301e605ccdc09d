"""`workflow_run`: a run began or ended."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.model import Model
from bot.work.keys import READ, RunKey
from handlers.events.delivery import Delivery, Id

router = Router()


class RunPayload(Model):
    id: Id


@router.register("workflow_run")
async def changed(event: Event, delivery: Delivery) -> None:
    run = RunPayload.model_validate(event.data.get("workflow_run"))
    delivery.wake(RunKey(delivery.repository, run.id), READ)
