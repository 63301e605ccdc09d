"""`workflow_job`: a job was queued, started or ended. Most deliveries are these."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.gate.facts import Job
from bot.work.keys import RunKey
from handlers.events.delivery import Delivery, Id

PROGRESS_SECONDS = 10
"""Only a job's end can change a verdict. The rest is gathered for this long."""

router = Router()


class JobPayload(Job):
    run_id: Id


@router.register("workflow_job")
async def changed(event: Event, delivery: Delivery) -> None:
    job = JobPayload.model_validate(event.data.get("workflow_job"))
    message = {"job": job.model_dump(mode="json", exclude_none=True)}
    key = RunKey(delivery.repository, job.run_id)
    delivery.wake(key, message, delay=0 if job.done else PROGRESS_SECONDS)
