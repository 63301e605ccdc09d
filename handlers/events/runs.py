"""`workflow_run` and `workflow_job`: a run or one of its jobs was queued, began or ended."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.builds.tracking.steps import event_steps
from bot.gate.facts import Job
from bot.model import Model
from bot.work.keys import READ, RunKey
from handlers.events.delivery import Delivery, Id

PROGRESS_SECONDS = 10
"""Most deliveries are job events. Only a job's end can change a verdict, so the rest can wait."""

router = Router()


class RunPayload(Model):
    id: Id


class JobPayload(Job):
    run_id: Id


@router.register("workflow_run")
async def run_changed(event: Event, delivery: Delivery) -> None:
    run = RunPayload.model_validate(event.data.get("workflow_run"))
    delivery.wake(RunKey(delivery.repository, run.id), READ)


@router.register("workflow_job")
async def job_changed(event: Event, delivery: Delivery) -> None:
    told = event.data.get("workflow_job")
    if isinstance(told, dict):
        told = told | {"steps": event_steps(told)}
    job = JobPayload.model_validate(told)
    message = {"job": job.model_dump(mode="json", exclude_none=True)}
    key = RunKey(delivery.repository, job.run_id)
    delivery.wake(key, message, delay=0 if job.done else PROGRESS_SECONDS)
