"""Checks of the job that runs `wheelgate gate`."""

import re
from collections.abc import Iterator

from bot.doctor.definition import Definition, JobDefinition
from bot.doctor.finding import Finding
from bot.errors import BadInput
from bot.last_job.needs import place_in
from bot.policy.model import Workflow

GATES = re.compile(r"(?m)^[^#\n]*\bwheelgate gate\b")
_EVEN_AFTER_FAILURE = re.compile(r"\balways\(\)|!\s*cancelled\(\)")


def gate_step(job: JobDefinition) -> int | None:
    """Return the number of the step that runs the gate, if the job has one."""
    return next((n for n, step in enumerate(job.steps) if GATES.search(step.get("run", ""))), None)


def gate_findings(workflow: Workflow, text: str, definition: Definition) -> Iterator[Finding]:
    """Check that a workflow has a gate job, and that it can judge the whole run."""
    file = workflow.file
    gates = {name: job for name, job in definition.jobs.items() if gate_step(job) is not None}
    if not gates:
        message = "No job of it runs `wheelgate gate`, and the App does not judge its runs."
        remedy = "Add the gate job that `wheelgate init --no-server` writes, to this very file."
        yield Finding("error", "gate_missing", file, message, remedy)
    for name, job in gates.items():
        try:
            place_in(text, name, workflow.ignore_jobs)
        except BadInput as error:
            yield Finding("error", "gate_too_early", file, str(error), "")
        if not _EVEN_AFTER_FAILURE.search(job.condition):
            message = f"After a failed or skipped job, '{name}' is skipped and says nothing."
            remedy = "Give it `if: always()`, or `if: ${{ !cancelled() }}` if it also publishes."
            yield Finding("error", "gate_skipped", file, message, remedy)
        granted = definition.permissions if job.permissions is None else job.permissions
        for scope in ("actions", "contents"):
            level = granted.get(scope) if isinstance(granted, dict) else granted
            if level in (None, "none"):
                message = f"Job '{name}' reads the run with its token, which may lack {scope}."
                remedy = f"Put `{scope}: read` among the job's permissions."
                yield Finding("error", "gate_permission", file, message, remedy)
