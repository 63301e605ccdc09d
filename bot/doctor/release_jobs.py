"""Finds workflow jobs that run after the tests, and so can delay or block a release."""

import re
from collections.abc import Iterator, Mapping, Sequence

from bot.doctor.action import TESTS
from bot.doctor.definition import Definition, JobDefinition, jobs_in, reached_from
from bot.doctor.finding import Finding
from bot.doctor.mending import LEVEL
from bot.doctor.overlap import EXPRESSION, blanked
from bot.doctor.runs import MOVE_LATE_JOBS
from bot.policy.model import Channel, Workflow
from bot.stars import matches_any
from bot.toml_text import toml_line

AFTER_FAILURE = re.compile(r"\b(always|cancelled|failure)\(\)")


def release_findings(
    workflow: Workflow, channels: Sequence[Channel], reached: Mapping[str, Definition]
) -> Iterator[Finding]:
    """Report a release workflow's jobs that run after the tests, since the release waits for them.

    `reached` holds the definitions of the workflow and of those that it calls.
    """
    urls = filter(None, (channel.release_url for channel in channels))
    indexes = [url.partition("{")[0].rstrip("/") for url in urls]
    for file, definition in reached.items():
        tests = {name for name, job in definition.jobs.items() if _tests(job, reached)}
        for name, job in definition.jobs.items():
            if name in tests or not tests & definition.needed_by(name):
                continue
            steps = "\n".join(text for step in job.steps for text in step.values())
            message = f"Job '{name}' comes after the tests, and a release waits for it."
            if job.environment or any(sign in steps for sign in ("wheelgate fetch", *indexes)):
                message += " If it waits for the release or an approval, nothing ships until then."
                yield Finding("warning", "job_after_tests", file, message, MOVE_LATE_JOBS)
            elif AFTER_FAILURE.search(job.condition) and not job.uses:
                yield from _summary_job_findings(file, workflow, blanked(job.name) or name)
            else:
                yield Finding("note", "job_after_tests", file, message, "")


def _summary_job_findings(file: str, workflow: Workflow, name: str) -> Iterator[Finding]:
    whole = name if file == workflow.file else f"*{LEVEL}{name}"
    if not matches_any(workflow.ignore_jobs, whole := whole.replace(EXPRESSION, "*")):
        message = (
            f"Job '{name}' runs after a failed test. If it fails too, it blocks after a retry."
        )
        line = toml_line("ignore_jobs", [*workflow.ignore_jobs, whole])
        remedy = f"If it only reports or sums up the others, give the workflow: {line}"
        yield Finding("warning", "job_not_ignored", file, message, remedy)


def _tests(job: JobDefinition, reached: Mapping[str, Definition]) -> bool:
    """Return whether a job writes evidence, itself or in a workflow that it calls."""
    jobs = [job, *jobs_in(reached_from(job.calls, reached))]
    return any(TESTS.search(step.get("run", "")) for inner in jobs for step in inner.steps)
