"""Checks of the job that runs `wheelgate gate`."""

import re
from collections.abc import Iterator, Sequence

from bot.doctor.definition import Definition, JobDefinition
from bot.doctor.finding import Finding
from bot.doctor.overlap import EXPRESSION, blanked
from bot.errors import BadInput
from bot.policy.model import Workflow
from bot.stars import matches_any
from bot.words import some

GATES = re.compile(r"(?m)^[^#\n]*\bwheelgate gate\b")
_EVEN_AFTER_FAILURE = re.compile(r"\balways\(\)|!\s*cancelled\(\)")


def gate_step(job: JobDefinition) -> int | None:
    """Return the index of the job's step that runs `wheelgate gate`, or None."""
    return next((n for n, step in enumerate(job.steps) if GATES.search(step.get("run", ""))), None)


def listed_names(name: str) -> list[str]:
    """Return globs for a job's name as GitHub shows it: plain, with matrix values, or truncated."""
    pattern = re.sub(rf" *{EXPRESSION} *", "*", blanked(name))
    return [pattern, f"{pattern} (*)", f"{pattern.partition('*')[0][:90]}*..."]


def place_in(definition: Definition, job: str, ignore_jobs: Sequence[str]) -> list[str]:
    """Check the gate job's `needs`, and return name globs for the jobs that run after it.

    Raises BadInput if a job outside `ignore_jobs` runs neither before nor after the gate. The gate
    could miss such a job, since GitHub lists a job only once the jobs that it needs have ended.
    """
    if job not in definition.jobs:
        raise BadInput(f"It has no job '{job}'. Put the gate there, not into a called workflow.")
    names = {key: other.name or key for key, other in definition.jobs.items()}
    later = [key for key in names if job in definition.needed_by(key)]
    beside = names.keys() - {job, *later, *definition.needed_by(job)}
    if loose := sorted(key for key in beside if not matches_any(ignore_jobs, names[key])):
        raise BadInput(
            f"Job '{job}' does not wait for {some(loose, 10)}. Add each to its `needs`, "
            "or have it need the gate, or list its name in ignore_jobs."
        )
    globs = [glob for key in later for glob in listed_names(names[key])]
    return [glob + called for glob in globs for called in ("", " / *")]


def gate_findings(workflow: Workflow, definition: Definition) -> Iterator[Finding]:
    """Check that a workflow runs `wheelgate gate`, with the right `needs`, `if` and permissions."""
    file = workflow.file
    gates = {name: job for name, job in definition.jobs.items() if gate_step(job) is not None}
    if not gates:
        message = "No job of it runs `wheelgate gate`, and the App does not judge its runs."
        remedy = "Add the gate job that `wheelgate init --no-server` writes, to this very file."
        yield Finding("error", "gate_missing", file, message, remedy)
    for name, job in gates.items():
        try:
            place_in(definition, name, workflow.ignore_jobs)
        except BadInput as error:
            yield Finding("error", "gate_too_early", file, str(error), "")
        if not _EVEN_AFTER_FAILURE.search(job.condition):
            message = f"After a failed or skipped job, '{name}' is skipped and says nothing."
            remedy = "Give it `if: always()`, or `if: ${{ !cancelled() }}` if it also publishes."
            yield Finding("error", "gate_skipped", file, message, remedy)
        granted = definition.permissions_of(job)
        for scope in ("actions", "contents"):
            level = granted.get(scope) if isinstance(granted, dict) else granted
            if level in (None, "none"):
                message = f"Job '{name}' reads the run with its token, which may lack {scope}."
                remedy = f"Put `{scope}: read` among the job's permissions."
                yield Finding("error", "gate_permission", file, message, remedy)
