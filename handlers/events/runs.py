"""Handles `workflow_run` and `workflow_job` webhooks: a run or job was queued, began or ended."""

from typing import Any

from gidgethub.routing import Router
from gidgethub.sansio import Event
from pydantic_core import SchemaValidator, ValidationError, core_schema, from_json

from bot.gate.facts import Job
from bot.model import Model
from bot.work.keys import READ, RunKey
from handlers.events.delivery import Delivery, Id

PROGRESS_SECONDS = 10
"""How long to delay events of unfinished jobs, which are many and cannot change a verdict."""

router = Router()


def _only(*names: str, **nested: core_schema.CoreSchema) -> core_schema.CoreSchema:
    """Build a pydantic schema that keeps only the named fields of a JSON object, unvalidated."""
    fields = {name: core_schema.any_schema() for name in names} | nested
    return core_schema.typed_dict_schema(
        {name: core_schema.typed_dict_field(schema) for name, schema in fields.items()}, total=False
    )


_STEPS = core_schema.list_schema(_only())
_JOB = _only(*Job.model_fields, steps=_STEPS)
_JOB_EVENT = SchemaValidator(
    _only("action", repository=_only("id", "full_name"), workflow_job=_JOB)
)


def parse_job_event(body: bytes) -> Any:
    """Parse only the fields of a job event that are used, since a full parse is costly."""
    try:
        return _JOB_EVENT.validate_json(body)
    except ValidationError:
        # Parse it whole, so that the event's handler can report what is wrong with it.
        return from_json(body)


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
    payload = event.data.get("workflow_job")
    if isinstance(payload, dict):
        # Drop the steps, which come from the API. An empty list stays: it shows the job never ran.
        payload = payload | {"steps": [] if payload.get("steps") == [] else None}
    job = JobPayload.model_validate(payload)
    message = {"job": job.model_dump(mode="json", exclude_none=True)}
    key = RunKey(delivery.repository, job.run_id)
    delivery.wake(key, message, delay=0 if job.done else PROGRESS_SECONDS)
